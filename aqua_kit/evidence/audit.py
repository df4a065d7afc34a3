"""Recompute a study's results for `verify`, and tell tampering from a corrected bug or another CPU's rounding."""

from functools import cached_property
from pathlib import Path
from typing import Any

from aqua_kit.errors import IntegrityError
from aqua_kit.evidence.differences import Difference, in_records
from aqua_kit.runtime import folder as at
from aqua_kit.stages import leap, mine, report, trade, train
from aqua_kit.storage import Record, read_record

_FIXED_FLAGS = ("enabled", "synthetic", "sealed")
_CHOSEN_BY_SCORES = {"libraries", "strategy", "points"}
_REFIT_SHARPE = 0.5
"""The most by which another CPU's refits may move a Sharpe ratio."""


class Audit:
    """A study, with each stage's results recomputed once."""

    def __init__(self, study: at.StudyFolder):
        self.study = study
        self.exact = True
        """Whether every figure so far has come out to its last digit, as on the CPU that made them."""

    @cached_property
    def format_1(self) -> bool:
        """Whether the study dates from before corrections to prices, labels and claims, and so may differ by them.

        A forger can say so too. So a difference is then stated with both figures, and is never called ok.
        """
        path = self.study / at.REPORT_METRICS
        return self.study.seal().format == 1 and not (path.exists() and report.read_report(self.study).format > 1)

    @cached_property
    def mined(self) -> mine.Mined:
        return mine.refreeze(self.study)

    @cached_property
    def trained(self) -> train.Trained:
        return train.refreeze(self.study)

    @cached_property
    def leapt(self) -> leap.Leapt:
        return leap.refreeze(self.study)

    @cached_property
    def traded(self) -> trade.Traded:
        return trade.recompute(self.study)

    @cached_property
    def reported(self) -> report.Report:
        return report.recompute(self.study)

    def refits_differ(self, stage: str) -> bool:
        """Whether the strategy's forecast or book has other bits here, as on another CPU.

        A last digit can change a tree's split, and so every later figure by a little. A forger can say so too, so
        such a difference is stated with both figures, and is never called ok.
        """
        if stage not in ("trade", "report") or self.study.seal().format == 1:
            return False
        if stage == "trade":
            stored = read_record(self.study / at.TRADE_METRICS, trade.TradeMetrics)
            return stored.fingerprint != self.traded.metrics.fingerprint
        one, other = report.read_report(self.study).strategy, self.reported.metrics.strategy
        return bool(one and other and one.fingerprint != other.fingerprint)

    def compare(self, file: str, stored: Any, fresh: Any) -> list[str]:
        """Returns the differences that a correction or other refits explain, and raises at any other."""
        corrections, refitted = [], self.refits_differ(Path(file).parent.name)
        self.exact &= stored == fresh
        for difference in in_records(stored, fresh):
            if refitted and difference.keys[-1:] == ("fingerprint",):
                continue
            if not ((self.format_1 and _correctable(file, difference)) or (refitted and _refitted(file, difference))):
                raise IntegrityError(f"{file}: {difference}.")
            corrections.append(f"{file}: {difference}")
        return corrections

    def compare_files(self, records: dict[str, Record]) -> list[str]:
        corrections = []
        # The figures go first, since only the first few corrections are shown.
        for file, fresh in sorted(records.items(), key=lambda item: not item[0].endswith("metrics.json")):
            stored, again = read_record(self.study / file, type(fresh)), fresh.model_dump(mode="json")
            figures = file.endswith("metrics.json")  # one that a later version added is no claim of this study's
            claims = stored.model_dump(mode="json", exclude_unset=figures, exclude={"format"})
            del again["format"]
            if self.format_1:
                claims, again = _unordered(file, claims), _unordered(file, again)
            corrections += self.compare(file, claims, _only(again, claims) if figures else again)
        return corrections


def _unordered(file: str, content: dict[str, Any]) -> dict[str, Any]:
    """The pool and the memory list factors in order of weight, which a correction can change. It kept no lineages."""
    if file == at.FACTORS:
        return content | {"factors": {it["name"]: it for it in content["factors"]}}
    return content | {"formulas": sorted(content["formulas"]), "lineages": None} if file == at.MEMORY else content


def _correctable(file: str, difference: Difference) -> bool:
    """Whether it is of a figure, a claim, or a choice that figures made. Formulas, counts and hashes can't change."""
    keys, stored = difference.keys, difference.stored
    if file in (at.MODEL, at.MEMORY) or not keys:
        return False
    if _CHOSEN_BY_SCORES & {*keys} or (file == at.PORTFOLIOS and keys[0] in ("portfolios", "formulas")):
        return True
    if file == at.LEAP_METRICS and keys[-1].endswith("_saved"):
        return True
    if file == at.FACTORS:
        return keys[-1] == "weight"
    return keys[-1] not in _FIXED_FLAGS and (
        stored is None or difference.fresh is None or type(stored) in (float, bool)
    )


def _refitted(file: str, difference: Difference) -> bool:
    """Whether it is of the strategy's own figures, and small. Its recipe, counts and claims must still agree."""
    keys, stored, fresh = difference
    if file == at.STRATEGY:
        return keys == ("declined",) and None not in (stored, fresh)
    if file == at.REPORT_METRICS and keys[:1] == ("strategy",):
        keys = keys[1:]
    elif file != at.TRADE_METRICS:
        return bool(keys) and keys[-1].startswith("strategy_")
    if keys[:1] in (("retests",), ("largest_moves",), ("largest_symbols",)):
        return True
    is_sharpe = any(key.startswith("sharpe") for key in keys)
    return type(stored) is type(fresh) is float and (not is_sharpe or abs(stored - fresh) <= _REFIT_SHARPE)


def _only(fresh: Any, stored: Any) -> Any:
    """`fresh` without the keys that `stored` lacks."""
    if isinstance(fresh, dict) and isinstance(stored, dict):
        return {key: _only(value, stored[key]) for key, value in fresh.items() if key in stored}
    if isinstance(fresh, list) and isinstance(stored, list) and len(fresh) == len(stored):
        return list(map(_only, fresh, stored))
    return fresh
