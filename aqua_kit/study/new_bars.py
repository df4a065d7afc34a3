"""A frozen candidate on bars that the user brings: what they must have for it to give the signal that was tested."""

import warnings
from dataclasses import replace

import numpy as np

from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.errors import DataError, FormulaError, some
from aqua_kit.forecast.blend import Blend
from aqua_kit.formula.parser import Language
from aqua_kit.formula.plugins import plugins_in
from aqua_kit.formula.tree import Node
from aqua_kit.market.calendar import moment
from aqua_kit.market.grids import by_rows
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics import styles
from aqua_kit.metrics.target import method_for
from aqua_kit.metrics.timing import MIN_HISTORY
from aqua_kit.plugins.plugin import KINDS
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.store import Seal, open_store
from aqua_kit.stages.candidates import Candidate
from aqua_kit.stages.strategy import Strategy
from aqua_kit.study.revisions import revisions


def book_on(panel: Panel, chosen: Candidate | Strategy) -> tuple[Grid, Grid]:
    """The signal, and the whole book that it leads to."""
    panel = _with_plugins(panel, chosen)
    if isinstance(chosen, Strategy):
        signal = signal_on(panel, chosen)
        return signal, chosen.weights(signal, panel)
    terms, params = chosen.study.seal().terms, chosen.study.params
    backtester = terms.backtester(params.book.plain(), params.costs)
    signal = signal_on(panel, chosen, backtester)
    return signal, backtester.tested_weights(signal, panel)


def signal_on(panel: Panel, candidate: Candidate | Strategy, held: Backtester | None = None) -> Grid:
    """With `held`, the panel must also be long enough for the whole of that book."""
    seal = candidate.seal if isinstance(candidate, Strategy) else candidate.study.seal()
    check_market(panel, seal)
    panel = _with_plugins(panel, candidate)
    try:
        formulas = candidate.formulas(panel)
    except FormulaError as error:
        raise DataError(f"The panel lacks something that the study's formulas read:\n{error}") from None
    if isinstance(candidate, Strategy):
        candidate.check_history(panel)
        _check_last_bars(panel, formulas, candidate.lookback(panel) + 1)
        _check_revisions(panel, candidate)
        return candidate.signal(panel)
    if not formulas:
        return candidate.signal(panel)
    warm_up, book_bars = _warm_up(candidate, panel), _book_bars(held) if held else 1
    _check_length(panel, warm_up, book_bars)
    _check_last_bars(panel, formulas, warm_up + book_bars)
    signal = candidate.signal(panel)
    if _starts_with_the_study(panel, candidate.study, seal):
        return signal
    if used := sorted({it.name for formula in formulas for it in plugins_in(formula)}):
        warnings.warn(
            f"The panel starts on another bar than the study, and nothing says how far back the plug-ins {some(used)} "
            "read. Give it the study's history too, for the very signal that was tested.",
            stacklevel=3,
        )
    if seal.terms.method == "timing_ic":
        warnings.warn(
            "With so few symbols, each signal is scaled by its whole history, and this panel starts on another bar "
            "than the study. To get exactly the signal that was tested, start the panel at the study's first bar.",
            stacklevel=3,
        )
    # The study had every factor on these bars, and a blend would count those that are still missing as zero.
    signal = by_rows(np.copy, signal)
    signal[:warm_up] = np.nan
    return signal


def _with_plugins(panel: Panel, candidate: Candidate | Strategy) -> Panel:
    """The study's own, in place of any that the panel has under the same names."""
    study = candidate.candidates["factors"].study if isinstance(candidate, Strategy) else candidate.study
    if not (study.plugins and isinstance(panel, Panel)):
        return panel
    kinds = KINDS if isinstance(candidate, Strategy) else candidate.source.plugins
    return replace(panel, plugins=study.development(kinds).panel.plugins)


def check_market(panel: Panel, seal: Seal) -> None:
    if not isinstance(panel, Panel):
        raise DataError(f"A study's signal runs on a Panel, not a {type(panel).__name__}. Make one with read_panel.")
    if panel.calendar.bar_seconds != seal.calendar.bar_seconds:
        raise DataError(
            f"The study has {seal.calendar.bar_size} bars, and this panel has {panel.calendar.bar_size} bars."
        )
    if seal.terms.method == "rank_ic" != method_for(len(panel.symbols)):
        raise DataError(f"The study ranks symbols against each other, and {len(panel.symbols)} are too few to rank.")


def _warm_up(candidate: Candidate, panel: Panel) -> int:
    """The bars before the first on which every window is full."""
    forecaster, frozen = candidate.forecaster, candidate.frozen
    bars = forecaster.lookback(panel)
    if isinstance(frozen, FrozenModel) and frozen.winner:
        return bars + frozen.winner.config.sampler.span - 1  # a bar may be the last that its window predicts
    if not isinstance(forecaster, Blend):
        return bars
    scaling = forecaster.scaling
    if scaling.treatment:
        return bars + max(scaling.treatment.decay - 1, 0)
    if scaling.residual:
        return max(bars, *(Language.of(panel).parse(it).lookback for it in styles.formulas(panel).values()))
    return bars + (MIN_HISTORY - 1) * (scaling.method == "timing_ic")


def _book_bars(terms: Backtester) -> int:
    """How many bars of signal go into one row of weights."""
    book = terms.book
    if book.weighting == "brain":
        return (book.holding or 1) + max(book.brain.decay - 1, 0)
    return (book.holding or terms.label.horizon) + (MIN_HISTORY - 1) * (terms.method == "timing_ic")


def _own_bars(panel: Panel) -> np.ndarray:
    return np.asarray(np.isfinite(panel.grid("close")).sum(axis=0))


def _check_length(panel: Panel, warm_up: int, book_bars: int) -> None:
    if (longest := _own_bars(panel).max()) < (needed := warm_up + book_bars):
        book = f", and the whole book takes {book_bars:,} bars of signal" * (book_bars > 1)
        raise DataError(
            f"The panel is too short: at least {needed:,} bars are needed, and it has {longest:,}. The "
            f"study's windows reach back {warm_up:,} bars{book}. Give more history."
        )


def _check_last_bars(panel: Panel, formulas: list[Node], needed: int) -> None:
    """Refuse a field that they lack, and warn of symbols that have fewer."""
    fields = sorted({field for formula in formulas for field in formula.fields})
    if empty := [field for field in fields if np.isnan(panel.grid(field)[-needed:]).all()]:
        raise DataError(
            f"The study's formulas read {some(empty)}, which has no value in the panel's last {needed:,} bars. Fill it "
            "in, or end the panel where it ends."
        )
    lacking = panel.universe[-1] & panel.traded[-1] & (_own_bars(panel) < needed)
    if short := [symbol for symbol, it in zip(panel.symbols, lacking, strict=True) if it]:
        warnings.warn(
            f"These symbols have fewer than the {needed:,} bars that the study's windows need: {some(short)}. As with "
            "a new listing in the backtest, a factor has no view on them until its window is full.",
            stacklevel=4,
        )


def _check_revisions(panel: Panel, strategy: Strategy) -> None:
    """A vendor may well correct its past, so this is no error."""
    development = strategy.candidates["factors"].study / at.DEVELOPMENT
    if strategy.frozen.recipe and (found := "; ".join(revisions(panel, open_store(development).panel))):
        warnings.warn(
            f"The panel's history differs from the study's: {found}. The strategy is refitted on this history, so its "
            "book may differ from the one that was tested. For that book, give the study's own bars with the new ones "
            "appended, and read them with the same card.",
            stacklevel=4,
        )


def _starts_with_the_study(panel: Panel, study: at.StudyFolder, seal: Seal) -> bool:
    if panel.times[0] >= moment(seal.terms.splits.valid, panel.times):  # which spares opening the store
        return False
    return bool(panel.times[0] == open_store(study / at.DEVELOPMENT).panel.times[0])
