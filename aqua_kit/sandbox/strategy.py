"""A frozen model's strategy on test or the holdout: AQuA's Tables 3 and 4."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid
from aqua_kit.metrics.figures import figure
from aqua_kit.portfolio.result import Result
from aqua_kit.portfolio.thresholds import Rule, Strategies, buy_and_hold
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import Record

_REFITS = 4
"""Times that the walk-forward chooses again in a span as long as valid."""


class StrategyFigures(Record):
    """Sharpe ratios after costs."""

    rule: Rule
    """Chosen on the bars from valid up to this split."""
    sector_neutral: bool
    threshold_book: float | None
    volatility_targeted: float | None
    walk_forward: float | None
    by_year: dict[int, float | None]
    """The net Sharpe ratio of the volatility-targeted book in each year."""


@dataclass(frozen=True)
class Strategy:
    figures: StrategyFigures
    curves: dict[str, pd.Series]
    """Compounded returns."""


def judge_strategy(signal: Grid, store: Store, split: Split) -> Strategy:
    """Train chooses no parameter, since the model was fitted there."""
    (panel, start), terms = store.through(split), store.seal.terms
    origin, end_of_valid = terms.splits.span("valid", panel.times)
    grid = Strategies(signal[: len(panel.times)], panel, store.backtester, origin)
    past = start - origin
    plain = grid.best(past, [rule for rule in grid.books if rule.volatility_days is None])
    overlays = [
        it for it in grid.books if it.volatility_days and it.model_copy(update={"volatility_days": None}) == plain
    ]
    targeted = grid.best(past, overlays)
    walked = grid.walk_forward(end_of_valid - origin, max((end_of_valid - origin) // _REFITS, 1)).book

    def net(book: Result) -> pd.Series:
        return pd.Series(book.net, book.times)[past:]

    def sharpe(returns: pd.Series) -> float | None:
        return figure(walked.sharpe(returns.to_numpy()))

    earned = net(grid.books[targeted])
    figures = StrategyFigures(
        rule=targeted,
        sector_neutral=panel.has_sectors and terms.method == "rank_ic",
        threshold_book=sharpe(net(grid.books[plain])),
        volatility_targeted=sharpe(earned),
        walk_forward=sharpe(net(walked)),
        by_year={int(year): sharpe(part) for year, part in earned.groupby(np.asarray(earned.index.year))},
    )
    curves = {"volatility-targeted": earned, "walk-forward": net(walked)}
    curves = {name: (1 + returns).cumprod() - 1 for name, returns in curves.items()}
    # Holding one symbol would trace its price, and notebooks are published.
    if (panel.universe[start] & np.isfinite(panel.grid("close")[start])).sum() > 1:
        curves["buy and hold"] = buy_and_hold(panel, start)
    return Strategy(figures, curves)
