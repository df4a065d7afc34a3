"""How much of a search's best result is explained by its number of trials, measured on development bars."""

from collections.abc import Sequence
from random import Random

import numpy as np

from aqua_kit.forecast.blend import Scaling
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.market.grids import by_rows
from aqua_kit.metrics.figures import figure
from aqua_kit.metrics.labels import forward_returns
from aqua_kit.metrics.overfitting import deflate, expected_best_sharpe, overfitting_probability
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.scores import Trial
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import Record

SAMPLED = 100
"""Trials whose returns are computed again for the probability of overfitting."""


class Overfitting(Record):
    chance_sharpe: float | None
    """The annual Sharpe that the best of so many trials would show on train with no skill."""
    best_factor_sharpe: float | None
    """Gross, on train."""
    deflated_sharpe: float | None
    """The probability that this factor truly beats `chance_sharpe`."""
    overfitting_probability: float | None


def measure_overfitting(
    development: Store, trials: Sequence[Trial], count: int, pooled: Sequence[str], residual: bool
) -> Overfitting:
    """`trials` are the search's own, and `count` adds those of the user, the leaps and earlier studies.

    With `residual`, the styles are regressed out of each formula, as they were in the search.
    """
    terms, train = development.seal.terms, development.through("train")[0]
    scaling = Scaling(terms.method, residual)
    on_train = [trial for trial in trials if trial.split == "train"]
    # With no skill, an annual Sharpe ratio has a variance of 1 over the years. Either sign of a trial would have done.
    years = len(train.times) / train.calendar.bars_per_year
    chance = expected_best_sharpe(2 * count, 1 / years) if on_train else np.nan
    sharpes = {trial.formula: trial.sharpe for trial in on_train if trial.horizon == terms.label.horizon}
    best, deflated = None, np.nan
    if pooled:
        formula = Language.of(train).parse(max(pooled, key=lambda text: sharpes.get(text, -np.inf)))
        signal = scaling.on(train)(Engine(train).compute(formula))
        judgement = judge(signal, development, "train")
        best = judgement.performance.sharpe_gross
        deflated = deflate(judgement.book.gross, chance / np.sqrt(train.calendar.bars_per_year))
    sample = Random(0).sample(sorted(sharpes), min(SAMPLED, len(sharpes)))
    return Overfitting(
        chance_sharpe=figure(chance),
        best_factor_sharpe=best,
        deflated_sharpe=figure(deflated),
        overfitting_probability=figure(_probability(development, sample, scaling)),
    )


def _probability(development: Store, formulas: Sequence[str], scaling: Scaling) -> float:
    terms, panel = development.seal.terms, development.through("valid")[0]
    engine, language, labels = Engine(panel), Language.of(panel), forward_returns(panel, terms.label)
    earned, expose = np.zeros((len(labels), len(formulas))), scaling.on(panel)
    for k, text in enumerate(formulas):
        signal = engine.compute(language.parse(text))
        earned[:, k] = by_rows(lambda held, moves: np.nansum(held * moves, axis=1), expose(signal), labels)
    return overfitting_probability(earned[by_rows(np.isfinite, labels).any(axis=1)])
