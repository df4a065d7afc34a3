"""Studies and searches small enough for tests."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.messages import PROTOCOL, Idea
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.team import Team
from aqua_kit.evidence.trials import start_trials
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.params import Params, merged
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.splits import Splits
from aqua_kit.stages.leap import leap
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import report
from aqua_kit.stages.seal import cut_market, seal
from aqua_kit.stages.trade import trade
from aqua_kit.stages.train import train
from aqua_kit.study.door.door import Door

ROOT = Path(__file__).parents[1]
SMALL = {"runs": 2, "pipelines": 6, "in_flight": 3}
OFF = {"enabled": False}
TINY_MODEL = {"sampler": {"history": 8, "batch": 512, "symbols": 8}, "arch": {"width": 16}}
TINY_MLP = {"base": "mlp", "start": {"sampler.batch": 512, "arch.width": 16}}
SMALL_TRAINING = TINY_MLP | {"variants": 2, "seeds": 2, "refits": 2, "steps": 40, "baselines": ["ridge"]}
SMALL_LEAPING = {"cycles": 10, "warmup": 3, "candidates": 4, "holdings": 6, "min_confidence": 0, "max_uncertainty": 1}


def params_for(market, **settings):
    return Params.model_validate(
        {"splits": Splits.by_share(market.panel()), "mine": SMALL, "train": OFF, "leap": OFF, "trade": OFF} | settings
    )


def sealed(folder, source, card=None, **settings):
    market = read_market(source, **(card or {}))
    return cut_market(market, params_for(market, **settings)).seal(folder / "development", folder / "holdout")


def synthetic(folder, horizon=1, **market):
    return sealed(
        folder, "synthetic", {"synthetic": {"symbols": 30, "bars": 1200} | market}, label={"horizon": horizon}
    )


def given(*formulas):
    return Inheritance([Idea(formula=formula) for formula in formulas])


def search(store, seed=0, workers=1, journal=None, client=None, inheritance=None, on_outcome=id, **settings):
    """The research and the packets of one search."""
    mining = Mining.model_validate(SMALL | settings)
    team = Team.assemble(Evaluator(store, objective_of(mining).aim), mining, seed, client)
    with closing(Ledger(PROTOCOL, journal)) as ledger:
        manager = Manager(team, ledger, seed, inheritance or Inheritance())
        manager.run(workers, on_outcome)
    return manager.research, ledger.packets


def bare_study(folder, frame, **settings):
    """What the stage functions read, without git, DVC or notebooks."""
    (folder / "data").mkdir(parents=True)
    (folder / "research").mkdir()
    frame.to_parquet(folder / "data" / "bars.parquet")
    (folder / "params.yaml").write_text(params_for(read_market(frame), **settings).text(), encoding="utf-8")
    (folder / "dvc.yaml").touch()
    start_trials(folder / "trials.jsonl")
    return folder


def finish(study):
    for stage in (seal, mine, train, leap, trade):
        stage(study)
    return report(study)


def try_formula(study, text):
    """As `aqua-kit eval` does. Returns the count of the user's trials."""
    door = Door(study.folder)
    [scored] = door.score(text, book=True)
    if scored.error:
        raise scored.error
    return door.own_trials


def set_params(study, **changes):
    params = Params.model_validate(merged(StudyFolder(study / "").params.model_dump(mode="json"), changes))
    (study / "params.yaml").write_text(params.text(), encoding="utf-8")


def edit(path, *keys, to):
    """Change one value of a JSON file."""
    content = json.loads(path.read_bytes())
    inner = content
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = to(inner[keys[-1]])
    path.write_text(json.dumps(content))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def environment(**variables):
    """This interpreter's commands on PATH, and no git identity."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "DVC_NO_ANALYTICS": "1"} | variables


def run(*command, cwd, check=True, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done
