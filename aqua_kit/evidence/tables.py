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
) | columns(origin=str)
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

    def __init__(self, folder: str | Path, trusted: bool = False):
        self.folder, self._trusted = Path(folder).expanduser().resolve(), trusted

    @property
    def _study(self) -> at.StudyFolder:
        """A new one each time, since params.yaml may have been edited."""
        return at.StudyFolder(self.folder, self._trusted)

    @property
    def factors(self) -> pd.DataFrame:
        """The pool: the factors that the search kept, indexed by name, with the largest weight first.

        - `weight`: the factor's weight in the combined signal. The absolute weights add up to 1.
        - `formula`, `mechanism`, `hypothesis`: what it computes, the kind of effect, and why it should work.
        - `train_ic`, `valid_ic`: its own IC. Both splits helped to select it, so both are biased upward.
        - `warnings`: the reviewer's checks that it failed.
        - `origin`: who proposed it, as in `artifacts`.

        Examples:
            >>> best = study.factors.sort_values("valid_ic", ascending=False)
            >>> best.columns.tolist()
            ['weight', 'formula', 'mechanism', 'train_ic', 'valid_ic', 'warnings', 'hypothesis', 'origin']
        """
        study = self._study
        pool = read_frozen(study, at.FACTORS, Factors, study.seal().hash).factors if self._has(at.FACTORS) else []
        rows = (dict(it) | {"warnings": ", ".join(dict.fromkeys(one.audit for one in it.warnings))} for it in pool)
        nodes = Lineages(study / at.LEDGER).rows if pool and self._has(at.LEDGER) else {}
        origins = {factor_name(node): row.origin for node, row in nodes.items()}
        return table((row | {"origin": origins.get(row["name"], "")} for row in rows), _FACTORS)

    @property
    def artifacts(self) -> pd.DataFrame:
        """Every hypothesis that the search tested, accepted or not, indexed by a name such as `"f12"`.

        Ideas from `propose` appear here at once, and in `factors` after the next run.

        - `formula`, `train_ic`, `valid_ic`: its best formula and that formula's ICs, if it had one. A formula of yours
          that was refused before its test, such as a duplicate, has no ICs.
        - `parent`: the earlier proposal that it built on.
        - `outcome`, `in_pool`, `vetoed`: why it was admitted or rejected, and whether it is in the pool now.
        - `reward`: its score from 0 to 10, which steers what the search builds on next.
        - `origin`: `"policy"` for the built-in search, `"model:NAME"` for a language model, `"outside:NAME"` for
          `propose`, or `"rule"` for the study's own files.

        Examples:
            >>> sorted(study.artifacts.query("in_pool").index) == sorted(study.factors.index)
            True
        """
        return _artifacts(self._lineages().rows.values() if self._has(at.LEDGER) else [])

    def lineage(self, name: str) -> pd.DataFrame:
        """Trace how a factor was found.

        Args:
            name: A name from `factors` or `artifacts`, such as `"f12"`.

        Returns:
            The rows of `artifacts` that led to it, from its first ancestor down to itself.

        Examples:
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
        """Every score of a formula behind the current results, in the order that they were made.

        - `stage`: `"mine"`, `"leap"`, or `"user"` for your own.
        - `ic`, `t`: the IC at `horizon` bars, and its t-statistic.
        - `gain`, `gain_t`: the partial IC, given the pool at that time.
        - `sharpe`: the annualised Sharpe ratio before costs.
        - `coverage`: the fraction of labels for which the formula has a value.
        - `correlation`: the highest absolute correlation with a factor of the pool.
        - `derived`: true for a trial that only flips another's sign.

        Examples:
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
        """Every network config that `train` tried, indexed by number.

        - `parent`, `change`, `reason`: the variant that it built on (0 is `train.start`), what changed, and why.
        - `target_ic`: its correlation with the return target on valid, averaged over its `seeds`. This ranks them.
        - `valid_ic`: its IC on valid, comparable with the factors'.
        - `ts_ic`, `r2`: the time-series IC and R², averaged over symbols.
        - `frozen`: true for the winner.
        - `failure`: why it gave no signal, if so.

        Examples:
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
        """Every leap that the `leap` stage tried, indexed by step. A leap does several cycles' work in one step.

        - `cycle`, `horizon`: the cycle that it started from, and the number of cycles that it covered.
        - `confidence`: the predicted probability that it would be accepted.
        - `committed`: whether it was accepted. If not, `gate` and `reason` say which check it failed.

        Examples:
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
        """The report's conclusions and holdout performance, with a row for each candidate.

        The conclusions allow for every holdout look and search on record, even those made since the report.

        - `predictive`, `profitable`: whether the mean return is significantly above 0, before and after costs.
        - `withheld`: why a significant result is not claimed, such as bid-ask bounce.
        - `sharpe_gross`, `sharpe_net`, `annual_return_net`: annualised. `turnover` is per bar.
        - `gross_p_value`, `net_p_value`: one-sided.
        - `frozen`: the number of factors, models or portfolios in it. It is 0 if the stage was skipped or found none.

        Examples:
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
            raise IntegrityError(
                "The report is out of date: it describes other results than the stages now have. Run `study.run()`."
            )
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
            raise IntegrityError(
                f"{file} comes from other data, splits or label than the study now has. Run `study.run()`."
            )


def _artifacts(rows: Iterable[Row]) -> pd.DataFrame:
    def named(row: Row) -> dict[str, Any]:
        parent = "" if row.parent == ROOT else factor_name(row.parent)
        outcome = row.reason if row.evicted_by is None else f"admitted, then evicted by {factor_name(row.evicted_by)}"
        name = factor_name(row.node)
        return dict(asdict(row), name=name, formula=row.shown, parent=parent, outcome=outcome, in_pool=row.pooled)

    return table(map(named, rows), _ARTIFACTS)
