"""A study's plug-ins. Each file leaves a mark when it is run, if the variable MARKS names a folder."""

from tests.markets import ohlcv
from tests.studies import SMALL_LEAPING, SMALL_TRAINING, bare_study

MARKET = ohlcv(620, 12, reversal=0.4)
BARS = MARKET[: 12 * 520]
_HEAD = """\
import os, pathlib
import aqua_kit as aq
if "MARKS" in os.environ:
    pathlib.Path(os.environ["MARKS"], "{}").touch()
"""
CODE = {
    "operators": '''
@aq.operator
def smooth(x, n):
    """an exponential mean, as S0003 showed on 2015-03-02"""
    return x.ewm(span=n).mean()
''',
    "features": '''
@aq.feature
def last_fall(returns):
    """the loss of the last bar"""
    return -returns.clip(upper=0)
''',
    "forecasters": """
from sklearn.ensemble import ExtraTreesRegressor
@aq.forecaster(rows=1_000)
def forest():
    return ExtraTreesRegressor(4, min_samples_leaf=40, max_features=0.3)
""",
    "blocks": """
from torch import nn
@aq.block
class Narrow(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(width, 4), nn.Tanh(), nn.Linear(4, width))
""",
    "policies": """
@aq.policy
def by_rank(signal):
    tilts = signal.rank(axis=1).sub(signal.rank(axis=1).mean(axis=1), axis=0)
    return tilts.div(tilts.abs().sum(axis=1), axis=0)
""",
}
SETTINGS = {
    "workers": 2,
    "label": {"horizon": 1},
    "mine": {"runs": 1, "pipelines": 6, "in_flight": 2, "candidates": 4, "min_train_t": 1},
    "train": SMALL_TRAINING
    | {"variants": 1, "seeds": 1, "steps": 10, "refits": 2, "baselines": []}
    | {"start": SMALL_TRAINING["start"] | {"arch.multi_resolution.fine.block": ["plugin/Narrow"]}},
    "leap": SMALL_LEAPING | {"cycles": 3},
    "trade": {"min_t": None},
    "book": {"weighting": "plugin/by_rank"},
}


def make(folder, **settings):
    bare_study(folder, BARS, **SETTINGS | settings)
    (folder / "research" / "formulas.txt").write_text("smooth(last_fall, 2)\n")
    return folder


def write(folder, **code):
    """All five files, or only those that are given."""
    (folder / "plugins").mkdir(exist_ok=True)
    for name, text in (code or CODE).items():
        (folder / "plugins" / f"{name}.py").write_text(_HEAD.format(name) + text)
    return folder
