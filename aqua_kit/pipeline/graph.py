"""The stages as DVC sees them. Only `report` depends on the holdout, and none depends on `workers`."""

import io

from ruamel.yaml import YAML

from aqua_kit.pipeline import study as at

_STAGES: dict[str, dict[str, list[str]]] = {
    "seal": {
        "deps": [at.DATA],
        "params": ["splits", "label", "book", "costs"],
        "outs": [at.DEVELOPMENT, at.HOLDOUT],
    },
    "mine": {
        "deps": [at.DEVELOPMENT, at.RESEARCH],
        "params": ["seed", "mine", "llm"],
        "outs": [at.LEDGER, at.FACTORS, at.MEMORY],
        "metrics": [at.MINE_METRICS],
    },
    "report": {
        "deps": [at.DEVELOPMENT, at.HOLDOUT, at.LEDGER, at.FACTORS, at.TRIALS],
        "outs": [],
        "metrics": [at.REPORT_METRICS],
    },
}
STAGES = tuple(_STAGES)


def notebook(stage: str) -> str:
    return f"notebooks/{stage}.ipynb"


def executed_notebook(stage: str) -> str:
    return f"results/{notebook(stage)}"


def dvc_yaml(*code: str) -> str:
    """`code` are folders of source in the study, which every stage then depends on."""
    stages = {
        name: {"cmd": f"aqua-kit run {name}", **stage}
        | {"deps": [*code, notebook(name), *stage["deps"]], "outs": [*stage["outs"], executed_notebook(name)]}
        for name, stage in _STAGES.items()
    }
    text = io.StringIO()
    YAML().dump({"stages": stages}, text)
    return text.getvalue()
