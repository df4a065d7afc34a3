"""The user's own formulas, scored beside the pool."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.errors import FormulaError
from aqua_kit.evidence.tables import columns, table
from aqua_kit.evidence.trials import own_desk
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import TrialRecorder
from aqua_kit.stages.candidates import read_frozen

_COLUMNS = columns(formula=str, train_ic=float, train_t=float, valid_ic=float, valid_t=float) | columns(
    gain=float, gain_t=float, valid_gain=float, nearest=str, correlation=float, coverage=float, error=str
)


def evaluate(study: at.StudyFolder, formulas: str | Iterable[str] | Mapping[str, str]) -> pd.DataFrame:
    if isinstance(formulas, pd.DataFrame) or not isinstance(formulas, Iterable):
        raise FormulaError(
            f"A study scores formulas, not a {type(formulas).__name__}. For a DataFrame, use `score` or `backtest`."
        )
    texts = [formulas] if isinstance(formulas, str) else formulas
    named = list(texts.items()) if isinstance(texts, Mapping) else [(text, text) for text in texts]
    store, settings = study.development(), study.params.mine
    frozen = read_frozen(study, at.FACTORS, Factors, store.seal.hash) if (study / at.FACTORS).exists() else None
    # They are scored as the pool's factors were, so that the two compare.
    evaluator = Evaluator(store, frozen.residual if frozen else objective_of(settings).residual)
    plain = evaluator.language
    factors = {it.name: plain.parse(it.formula) for it in (frozen.factors if frozen else [])}
    language = Language(plain.fields, plain.has_sectors, factors)

    rows = [{"formula": str(name), "nearest": "", "error": ""} for name, _ in named]
    sound = []
    for row, (_, text) in zip(rows, named, strict=True):
        try:
            sound.append((row, language.parse(text)))
        except FormulaError as error:
            row["error"] = str(error).rpartition("^\n")[2]  # without the lines that point at the place
    if sound:
        pool = evaluator.pool(factors.values(), settings.shrinkage)
        with own_desk(study, "eval", store) as (recorder, _):
            for row, formula in sound:
                row |= _scores(formula, evaluator, recorder, pool, factors)
    return table(rows, _COLUMNS)


def _scores(
    formula: Node, evaluator: Evaluator, recorder: TrialRecorder, pool: Pool, factors: Mapping[str, Node]
) -> dict[str, Any]:
    train, valid = evaluator.trial(recorder, formula, pool), evaluator.trial(recorder, formula, pool, "valid")
    row: dict[str, Any] = {"coverage": train.coverage}
    if train.coverage:
        row |= {"train_ic": train.ic, "train_t": train.t, "gain": train.gain, "gain_t": train.gain_t}
    if valid.coverage:
        row |= {"valid_ic": valid.ic, "valid_t": valid.t, "valid_gain": valid.gain}
    if train.coverage and factors:
        likeness = {name: evaluator.likeness(formula, factor) for name, factor in factors.items()}
        nearest = max(likeness, key=lambda name: abs(likeness[name]))
        row |= {"nearest": nearest, "correlation": likeness[nearest]}
    return row
