"""The stages as DVC sees them. Only `report` depends on the holdout, and none depends on `workers`."""

import io

from ruamel.yaml import YAML

from aqua_kit.plugins.plugin import FILES, IN_FORMULAS, IN_MODELS, KINDS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime import history, package

_FROZEN = [at.LEDGER, at.FACTORS, at.TRAIN_LEDGER, at.MODEL, at.WEIGHTS, at.LEAP_LEDGER, at.PORTFOLIOS]
_STAGES: dict[str, dict[str, list[str]]] = {
    "seal": {
        "deps": [at.DATA],
        "params": ["splits", "label"],
        "outs": [at.DEVELOPMENT, at.HOLDOUT],
    },
    "mine": {
        "deps": [at.DEVELOPMENT, at.RESEARCH, at.REPLIES["mine"], at.PROPOSALS["mine"]],
        "params": ["seed", "mine", "llm"],
        "outs": [at.LEDGER, at.FACTORS, at.MEMORY, at.CURVES["mine"]],
        "metrics": [at.MINE_METRICS],
    },
    "train": {
        "deps": [at.DEVELOPMENT, at.FACTORS, at.REPLIES["train"], at.PROPOSALS["train"]],
        "params": ["seed", "train", "llm"],
        "outs": [at.TRAIN_LEDGER, at.MODEL, at.WEIGHTS, at.CURVES["train"]],
        "metrics": [at.TRAIN_METRICS],
    },
    "leap": {
        "deps": [at.DEVELOPMENT, at.FACTORS, at.REPLIES["leap"]],
        "params": ["seed", "book", "costs", "mine", "leap", "llm"],
        "outs": [at.LEAP_LEDGER, at.PORTFOLIOS, at.CURVES["leap"]],
        "metrics": [at.LEAP_METRICS],
    },
    "trade": {
        "deps": [at.DEVELOPMENT, at.FACTORS, at.MODEL, at.WEIGHTS, at.PORTFOLIOS],
        "params": ["seed", "book", "costs", "trade"],
        "outs": [at.STRATEGY, at.BOOK, at.CURVES["trade"]],
        "metrics": [at.TRADE_METRICS],
    },
    "report": {
        "deps": [at.DEVELOPMENT, at.HOLDOUT, *_FROZEN, at.STRATEGY, *history.FILES, history.LINK],
        "params": ["book", "costs"],
        "outs": [at.CURVES["report"]],
        "metrics": [at.REPORT_METRICS],
    },
}
STAGES = tuple(_STAGES)
PLUGINS = {"seal": (), "mine": IN_FORMULAS, "train": IN_MODELS, "leap": IN_FORMULAS, "trade": KINDS, "report": KINDS}
"""The kinds of plug-in that each stage runs."""
_CANDIDATES = {"trade": "strategy", "mine": "factors", "train": "model", "leap": "portfolios"}


def notebook(stage: str) -> str:
    return f"notebooks/{stage}.ipynb"


def executed_notebook(stage: str) -> str:
    return f"results/{notebook(stage)}"


def _plots() -> list[dict[str, object]]:
    plots: list[dict[str, object]] = []
    for key, words in {"ic": "cumulative IC", "net": "cumulative net return"}.items():
        on_test = {at.CURVES[stage]: f"{name}_{key}" for stage, name in _CANDIDATES.items()}
        on_holdout = {at.CURVES["report"]: [f"{name}_{key}" for name in _CANDIDATES.values()]}
        for split, y in {"test": on_test, "holdout": on_holdout}.items():
            plots.append({f"{split}_{key}": {"x": "bar", "y": y, "y_label": words, "title": f"On {split}"}})
    return plots


def dvc_yaml(*code: str) -> str:
    """`code` are folders of source in the study, which every stage depends on. With none, the package is installed."""
    linking = {} if code else {"package": package.STAGE}
    code = code or (package.LINK,)
    stages = {
        name: {"cmd": f"aqua-kit run {name}", **stage}
        | {"deps": [*code, notebook(name), *stage["deps"], *(FILES[kind] for kind in PLUGINS[name])]}
        | {"outs": [*stage["outs"], executed_notebook(name)]}
        for name, stage in _STAGES.items()
    }
    text = io.StringIO()
    YAML().dump({"stages": linking | {"history": history.STAGE} | stages, "plots": _plots()}, text)
    return text.getvalue()
