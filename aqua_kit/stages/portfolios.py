"""The leap stage's portfolios on the holdout, for the report."""

import numpy as np

from aqua_kit.agents.leap.frozen import OnHoldout, PortfolioFigures, Portfolios, Spread
from aqua_kit.forecast.blend import Blends
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import read_all
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.figures import figure
from aqua_kit.metrics.overfitting import expected_best_sharpe
from aqua_kit.sandbox.scores import Composite
from aqua_kit.sandbox.store import Store


def portfolio_figures(frozen: Portfolios, packets: list[Packet], whole: Store) -> PortfolioFigures:
    """`packets` are the leap stage's, and `whole` is the holdout with the development bars before it."""
    language, blends = Language.of(whole.panel), Blends(whole.panel, frozen.scaling)
    formulas = {name: language.parse(text) for name, text in frozen.formulas.items()}
    signals = (blends.signal((formulas[name], share) for name, share in it.shares.items()) for it in frozen.portfolios)
    each = [_on_holdout(signal, whole) for signal in signals]
    holdout = {key: Spread.of([getattr(it, key) for it in each]) for key in OnHoldout.model_fields}
    gross, net, on_test = (
        Spread.of([getattr(it, key) for it in frozen.portfolios])
        for key in ("valid_sharpe_gross", "valid_sharpe_net", "test_sharpe_net")
    )
    backtested = len({tuple(composite.factors) for composite in read_all(packets, Composite)})
    panel, start = whole.through("test")
    # With no skill, an annual Sharpe ratio has a variance of one over the years that it was measured on.
    chance = expected_best_sharpe(backtested, panel.calendar.bars_per_year / (len(panel.times) - start))
    return PortfolioFigures(
        enabled=frozen.enabled,
        backtested=backtested,
        chance_sharpe=figure(chance) if backtested else None,
        valid_sharpe_gross=gross,
        valid_sharpe_net=net,
        test_sharpe_net=on_test,
        holdout=holdout,
        decline_gross=_decline(gross, holdout["sharpe_gross"]),
        decline_net=_decline(net, holdout["sharpe_net"]),
        each=each,
    )


def _on_holdout(signal: Grid, whole: Store) -> OnHoldout:
    (panel, start), backtester = whole.through("holdout"), whole.backtester
    book, excess_gross, excess_net = backtester.backtest(signal, panel, start), np.nan, np.nan
    if backtester.method == "rank_ic":
        longs = backtester.with_book(side="long_only").backtest(signal, panel, start)
        excess_gross, excess_net = longs.annual(longs.gross), longs.annual(longs.net)
    return OnHoldout(
        sharpe_gross=figure(book.sharpe_gross),
        sharpe_net=figure(book.sharpe_net),
        return_gross=figure(book.annual(book.gross)),
        return_net=figure(book.annual(book.net)),
        excess_gross=figure(excess_gross),
        excess_net=figure(excess_net),
    )


def _decline(valid: Spread | None, holdout: Spread | None) -> float | None:
    return figure(valid.median - holdout.median) if valid and holdout else None
