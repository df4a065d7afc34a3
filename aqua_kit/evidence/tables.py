"""A study's results as DataFrames, read from its files each time that one is asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.agents.leap.history import LeapHistory
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.errors import IntegrityError, SettingsError, suggest
from aqua_kit.findings import ReportMetrics
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.scores import Trial
from aqua_kit.stages import looks
from aqua_kit.stages.candidates import CANDIDATES, Candidate, ledger_heads, read_frozen
from aqua_kit.stages.report import read_report
from aqua_kit.views.display import Table
from aqua_kit.views.variants import change

Columns = dict[str, type]


def columns(**types: type) -> Columns:
    return types


_FACTORS = columns(
    name=str, weight=float, formula=str, mechanism=str, train_ic=float, valid_ic=float, warnings=str, hypothesis=str
)
_ARTIFACTS = columns(
    name=str, parent=str, run=int, formula=str, mechanism=str, train_ic=float, valid_ic=float, reward=float
) | columns(outcome=str, in_pool=bool, vetoed=bool, origin=str, hypothesis=str)
_TRIALS = columns(trial=int, stage=str, formula=str, split=str, horizon=int, ic=float, t=float, gain=float) | columns(
    gain_t=float, sharpe=float, coverage=float, correlation=float, derived=bool
)
_VARIANTS = columns(variant=int, parent=int, change=str, reason=str, best_step=int, valid_ic=float) | columns(
    target_ic=float, seeds=int, ts_ic=float, r2=float, failure=str, frozen=bool, origin=str
)
_LEAPS = columns(step=int, cycle=int, horizon=int, confidence=float, committed=bool, gate=str, reason=str)
_VERDICT = (
    columns(candidate=str, frozen=int, predictive=bool, profitable=bool, withheld=str, rank_ic=float, timing_ic=float)
    | columns(sharpe_gross=float, sharpe_net=float, annual_return_net=float, turnover=float)
    | columns(gross_p_value=float, net_p_value=float, trials=int, leak_warning=bool)
)


def table(rows: Iterable[Mapping[str, Any]], types: Columns) -> pd.DataFrame:
    """Indexed by its first column. It has the same columns and types when it is empty."""
    return Table(list(rows), columns=list(types)).astype(dict(types)).set_index(next(iter(types)))


class Tables:
    """The part of a `Study` that the stage notebooks show, and so that `verify` draws again."""

    def __init__(self, folder: str | Path):
        self.folder = Path(folder).expanduser().resolve()

    @property
    def _study(self) -> at.StudyFolder:
        """A new one each time, since params.yaml may have been edited."""
        return at.StudyFolder(self.folder)

    @property
    def factors(self) -> pd.DataFrame:
        """The frozen pool by name, largest weight first. The weights' sizes add up to 1.

        `warnings` names the reviewer's audits that a factor failed. Valid admitted each, so `valid_ic` flatters it.

        >>> best = study.factors.sort_values("valid_ic", ascending=False)
        >>> best.columns.tolist()
        ['weight', 'formula', 'mechanism', 'train_ic', 'valid_ic', 'warnings', 'hypothesis']
        """
        study = self._study
        pool = read_frozen(study, at.FACTORS, Factors, study.seal().hash).factors if self._has(at.FACTORS) else []
        rows = (dict(it) | {"warnings": ", ".join(dict.fromkeys(one.audit for one in it.warnings))} for it in pool)
        return table(rows, _FACTORS)

    @property
    def artifacts(self) -> pd.DataFrame:
        """Every proposal of the search by name, with its best formula, the `parent` that it built on and its `outcome`.

        `reward`, from 0 to 10, is what the scheduler was told. A proposal that gave no formula has no ICs.
        `origin` is "policy", "model:NAME", "outside:NAME" for `propose`, or "rule" for the study's own files.
        What was proposed since `mine` ran is here already, and reaches `factors` at the next run.

        >>> sorted(study.artifacts.query("in_pool").index) == sorted(study.factors.index)
        True
        """
        return _artifacts(self._lineages().rows.values() if self._has(at.LEDGER) else [])

    def lineage(self, name: str) -> pd.DataFrame:
        """The rows of `artifacts` that led to this one, such as "f12", from its first ancestor down to itself.

        >>> name = study.factors.index[0]
        >>> study.lineage(name).index[-1] == name
        True
        """
        self._need("mine", at.LEDGER)
        lineages = self._lineages()
        nodes = {factor_name(node): node for node in lineages.rows}
        if not isinstance(name, str) or name not in nodes:
            raise SettingsError(
                f"There is no artifact {name!r}.{suggest(str(name), nodes)} The names are study.artifacts.index."
            )
        return _artifacts(lineages.lineage(nodes[name]))

    @property
    def trials(self) -> pd.DataFrame:
        """Every score of a formula by these results' `mine` and `leap` stages, and by you (`stage` is "user").

        `horizon` is in bars. `gain` is the partial IC over the pool as it then was, `correlation` is with the nearest
        factor, and `sharpe` is annualised and before costs. A `derived` trial is another with its sign flipped.

        >>> sorted(study.trials.query("stage == 'mine'")["split"].unique())
        ['train', 'valid']
        """
        ledgers = {"mine": self._ledger(at.LEDGER) + self._unreplayed(), "leap": self._ledger(at.LEAP_LEDGER)}
        ledgers["user"] = History(self._study).own_trials()
        found = ((stage, it) for stage, packets in ledgers.items() for it in packets if it.kind == Trial.kind)
        rows = (dict(it.read(Trial), stage=stage, trial=number) for number, (stage, it) in enumerate(found, 1))
        return table(rows, _TRIALS)

    @property
    def variants(self) -> pd.DataFrame:
        """Every model that `train` tried, by number, as a `change` to its `parent`. Parent 0 is `train.start`.

        They are ranked by `target_ic`, the mean IC of their `seeds` with the return target on valid. `valid_ic` is the
        factors' IC, and `ts_ic` and `r2` are AQuA's per-stock IC and R². One that gave no signal has a `failure`.

        >>> int(study.variants["frozen"].sum()) <= 1
        True
        """
        knowledge = Knowledge(self._ledger(at.TRAIN_LEDGER))
        winner = knowledge.winner
        rows = (
            {
                **(dict(it.score) if it.score else {}),
                "variant": it.number,
                "parent": it.hypothesis.parent,
                "change": change(it.hypothesis.diff),
                "reason": it.hypothesis.reason,
                "best_step": (it.result and it.result.course.best_step) or 0,
                "valid_ic": it.ic,
                "target_ic": it.target_ic if it.score and it.score.target_ics else None,
                "seeds": len(it.seed_ics),
                "failure": it.failure or "",
                "frozen": it is winner,
                "origin": it.origin,
            }
            for it in knowledge.variants.values()
        )
        return table(rows, _VARIANTS)

    @property
    def leaps(self) -> pd.DataFrame:
        """Every leap that was tried, by step: the `cycle` that it left from, and its `horizon` in cycles.

        `confidence` is the predictor's, from 0 to 1. One that was rolled back has the `gate` that stopped it.

        >>> study.leaps.columns.tolist()
        ['cycle', 'horizon', 'confidence', 'committed', 'gate', 'reason']
        """
        rows = (
            {"step": number, "cycle": step.parent.cycle, "committed": step.committed, **dict(step.outcome.leap)}
            | dict(step.outcome.fault or {"gate": "", "reason": ""})
            for number, step in enumerate(LeapHistory(self._ledger(at.LEAP_LEDGER)).steps, 1)
            if step.outcome.leap
        )
        return table(rows, _LEAPS)

    @property
    def verdict(self) -> pd.DataFrame:
        """The report's claims and holdout figures, by candidate.

        `predictive` claims that the book earned before costs, and `profitable` after them. The claims allow for every
        look and search on record, even those since the report. `withheld` says why one that the figures would support
        is not made. Sharpe ratios and returns are annual, `turnover` is a bar's, and p-values are one-sided.
        `frozen` counts a candidate's factors, models or portfolios, and is 0 where its stage was skipped.

        >>> bool(study.verdict.loc["factors", "predictive"])
        True
        """
        if not self._has(at.REPORT_METRICS):
            return table([], _VERDICT)
        stored, rows = read_report(self._study).verdicts, []
        for name, it in self._standing_report().verdicts.items():
            lapsed = (it.predictive, it.profitable) != (stored[name].predictive, stored[name].profitable)
            withheld = ", ".join(it.withheld) or "later looks" * lapsed
            rows.append(dict(it, candidate=name, withheld=withheld))
        return table(rows, _VERDICT)

    def _standing_report(self) -> ReportMetrics:
        """The stored report, with only the claims that the history still supports."""
        study = self._study
        stored, seal = read_report(study), study.seal().hash
        frozen = (name for name in CANDIDATES if self._has(CANDIDATES[name].file))
        if stored.ledgers != ledger_heads(Candidate.read(study, name, seal) for name in frozen):
            raise IntegrityError("The report is of other results than the stages now have. Run `study.run()`.")
        history = History(study)
        return stored.allowing_for(looks.tally(history, stored.look)) if looks.lapsed(history, stored) else stored

    def _unreplayed(self) -> list[Packet]:
        """The packets of outside proposals that have been answered since `mine` ran."""
        return []

    def _has(self, file: str) -> bool:
        return (self.folder / file).exists()

    def _need(self, stage: str, file: str) -> None:
        if not self._has(file):
            raise SettingsError(f'The {stage} stage has not run. Run `study.run("{stage}")`, or in a clone `dvc pull`.')

    def _ledger(self, file: str) -> list[Packet]:
        packets = read_ledger(self.folder / file) if self._has(file) else []
        if packets:
            self._check_seal(file, packets[0].body["seal"])
        return packets

    def _lineages(self) -> Lineages:
        lineages = Lineages(self.folder / at.LEDGER, self._unreplayed())
        self._check_seal(at.LEDGER, lineages.charter.seal)
        return lineages

    def _check_seal(self, file: str, seal: str) -> None:
        if seal != self._study.seal().hash:
            raise IntegrityError(f"{file} is of other data or terms than are now sealed. Run `study.run()`.")


def _artifacts(rows: Iterable[Row]) -> pd.DataFrame:
    def named(row: Row) -> dict[str, Any]:
        parent = "" if row.parent == ROOT else factor_name(row.parent)
        outcome = row.reason if row.evicted_by is None else f"admitted, then evicted by {factor_name(row.evicted_by)}"
        return dict(asdict(row), name=factor_name(row.node), parent=parent, outcome=outcome, in_pool=row.pooled)

    return table(map(named, rows), _ARTIFACTS)
