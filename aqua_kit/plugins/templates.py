"""What a new study has in plugins/: comments alone, so that it holds no code until its owner writes some."""

from aqua_kit.plugins.plugin import FILES

_EXAMPLES = {
    "operator": (
        "Your own operators. Formulas call them by name, and the search tries them.",
        '''import aqua_kit as aq

@aq.operator
def ts_range(x, n):
    """highest less lowest value"""
    return x.rolling(n).max() - x.rolling(n).min()''',
    ),
    "feature": (
        "Your own features. Each parameter names a field. The search, the network and the strategy read them.",
        '''import aqua_kit as aq

@aq.feature
def up_days(returns):
    """the share of recent bars that rose"""
    return (returns > 0).astype(float).where(returns.notna()).rolling(20).mean()''',
    ),
    "block": (
        "Your own torch blocks. The train stage tries each, and a config names one as plugin/NAME.",
        """import aqua_kit as aq
from torch import nn

@aq.block
def bottleneck(width):
    return nn.Sequential(nn.Linear(width, 4), nn.Tanh(), nn.Linear(4, width))""",
    ),
    "forecaster": (
        "Your own models, with fit and predict. The strategy refits each, and stacks it beside ridge and LightGBM.",
        """import aqua_kit as aq
from sklearn.ensemble import ExtraTreesRegressor

@aq.forecaster
def forest():
    return ExtraTreesRegressor(50, min_samples_leaf=200, max_features=0.2)""",
    ),
    "policy": (
        "Your own policies, from a signal to weights. Choose one with book.weighting: plugin/NAME.",
        """import aqua_kit as aq

@aq.policy
def slow_ranks(signal):
    ranks = signal.ewm(span=10).mean().where(signal.notna()).rank(axis=1)
    tilts = ranks.sub(ranks.mean(axis=1), axis=0)
    return tilts.div(tilts.abs().sum(axis=1), axis=0)""",
    ),
}

TEMPLATES = {
    file: "".join(f"# {line}".rstrip() + "\n" for line in [about, "For example:", "", *example.splitlines()])
    for kind, file in FILES.items()
    for about, example in [_EXAMPLES[kind]]
}
