"""A batch of formulas, scored beside the pool. Train's figures are exact, and valid's are coarse."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from aqua_kit.agents.factors.objectives import CLEAR_T, only_hedges
from aqua_kit.errors import FormulaError, SettingsError, some
from aqua_kit.evidence.tables import columns
from aqua_kit.formula.files import MAX_FORMULAS
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.ledger.packets import Packet
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Simulation, Trial, TrialRecorder

Formulas = str | Iterable[str] | Mapping[str, str]

COLUMNS = (
    columns(formula=str, train_ic=float, train_t=float, valid_ic=float, valid_t=float, gain=float, gain_t=float)
    | columns(valid_gain=float, valid_gain_t=float, nearest=str, correlation=float, coverage=float)
    | columns(alone_t=float, persistence=float, warning=str, error=str)
)
COMMAND = "evaluate"
"""Starts the address of a batch in trials.jsonl."""
_LEVEL = "It reads the level of a price or volume, which on adjusted data can leak later splits."
HEDGE = "Its gain has the sign opposite to its effect alone, so it only hedges the pool, and is not admitted."
_EMPTY = "It is constant, or missing wherever there is a label."
_SPENT = (
    "The budget of scores on valid is spent, so this is scored on train only. The study's owner can raise "
    "door.valid_scores in params.yaml."
)


@dataclass(frozen=True)
class Scored:
    name: str
    error: FormulaError | None = None
    formula: Node | None = None
    train: Trial | None = None
    valid: Trial | None = None
    book: Simulation | None = None
    nearest: tuple[str, float] | None = None
    """The factor that it correlates with most, either way, and that correlation."""
    warnings: tuple[str, ...] = ()

    def train_alone(self) -> "Scored":
        return replace(self, valid=None, warnings=(*self.warnings, _SPENT))

    @property
    def row(self) -> dict[str, Any]:
        """All that may be told of it."""
        row = dict.fromkeys(COLUMNS) | {"formula": self.name, "nearest": "", "warning": " ".join(self.warnings)}
        row["error"] = in_one_line(self.error) if self.error else ""
        if train := self.train:
            row["coverage"] = train.coverage
            if train.coverage:
                row |= {"train_ic": train.ic, "train_t": train.t, "gain": train.gain, "gain_t": train.gain_t}
                row |= {"alone_t": train.alone[1], "persistence": train.persistence}
        if (valid := self.valid) and valid.coverage:
            row["valid_ic"], row["valid_t"] = coarse(valid.ic, valid.t)
            row["valid_gain"], row["valid_gain_t"] = coarse(valid.gain, valid.gain_t)
        if self.nearest:
            row["nearest"], row["correlation"] = self.nearest
        return row


def coarse(mean: float, t: float) -> tuple[float, float]:
    """To a whole number of standard errors, and then the mean to one digit, so that a small edit shows no change."""
    steps = round(t)
    return (float(f"{steps * mean / t:.0e}"), float(steps)) if steps else (0.0, 0.0)


def valid_scores(own_trials: Iterable[Packet]) -> int:
    """How many the door has given."""
    asked = (it for it in own_trials if it.kind == Trial.kind and it.address.startswith(f"{COMMAND}-"))
    return sum(it.body["split"] == "valid" for it in asked)


def named(formulas: Formulas) -> list[tuple[str, str]]:
    if isinstance(formulas, pd.DataFrame) or not isinstance(formulas, Iterable):
        raise FormulaError(
            f"A study scores formulas, not a {type(formulas).__name__}. For a DataFrame, use `score` or `backtest`."
        )
    texts = [formulas] if isinstance(formulas, str) else formulas
    pairs = list(texts.items()) if isinstance(texts, Mapping) else [(text, text) for text in texts]
    check_batch(len(pairs))
    return [(str(name), text) for name, text in pairs]


def check_batch(size: int) -> None:
    if size > MAX_FORMULAS:
        raise SettingsError(f"A batch has at most {MAX_FORMULAS:,} formulas, and this one has {size:,}. Split it.")


def in_one_line(error: Exception) -> str:
    """A formula's error quotes the place that it would point at."""
    lines = str(error).split("\n")
    if len(lines) == 3 and set(lines[1].strip()) == {"^"}:
        start, stop = lines[1].index("^"), len(lines[1])
        start = min(start, max(stop - 12, 0))
        while start and re.fullmatch(r"[\w$]\w", lines[0][start - 1 : start + 1]):  # back to the start of the word
            start -= 1
        return f"At `{lines[0][start:stop].strip()}`: {lines[2]}"
    return " ".join(lines)


class Scorer:
    def __init__(self, evaluator: Evaluator, pool: Pool, names: Iterable[str], causal_levels: bool):
        """`names` are those of the pool's formulas, by which a formula may call them."""
        self._evaluator, self._pool, self._causal_levels = evaluator, pool, causal_levels
        self._factors = dict(zip(names, pool.formulas, strict=True))

    def parse(self, text: str) -> Node:
        evaluator = self._evaluator
        formula = evaluator.language.naming(self._factors).parse(text)
        if leaks := sorted(formula.fields & evaluator.leaking_fields):
            raise FormulaError(
                f"{some(leaks)} seems to contain future data (look-ahead), so no formula may read it. Use other fields."
            )
        if formula.lookback >= evaluator.train_bars:
            raise FormulaError(
                f"It looks back {formula.lookback:,} bars, and train has {evaluator.train_bars:,}. Use shorter windows."
            )
        return formula

    def score(self, recorder: TrialRecorder, name: str, text: str, valid: bool, book: bool) -> Scored:
        try:
            formula = self.parse(text)
        except FormulaError as error:
            return Scored(name, error)
        evaluator = self._evaluator
        train = evaluator.trial(recorder, formula, self._pool)
        warnings = {_LEVEL: reads_price_level(formula) and not self._causal_levels, _EMPTY: not train.ic}
        warnings |= {HEDGE: only_hedges(train) and abs(train.gain_t) >= CLEAR_T}
        return Scored(
            name,
            formula=formula,
            train=train,
            valid=evaluator.trial(recorder, formula, self._pool, "valid") if valid else None,
            book=evaluator.simulate(recorder, formula) if book else None,
            nearest=self._nearest(formula) if train.ic else None,
            warnings=tuple(text for text, holds in warnings.items() if holds),
        )

    def _nearest(self, formula: Node) -> tuple[str, float] | None:
        likeness = zip(self._factors, self._evaluator.correlations(formula, self._pool), strict=True)
        return max(likeness, key=lambda item: abs(item[1]), default=None)
