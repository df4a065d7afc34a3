"""The six evaluators, and how a panel's reports become one brief.

An evaluator is a function of its dossier, which holds actual outputs on train and its own skills. It sees no other
report, no guidance, no cycle number and no envelope.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from random import Random
from statistics import fmean, median_low
from typing import Any, Protocol

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import AlphaGuidance, G, MetricGuidance, slots
from aqua_kit.agents.leap.metrics import DEMOTE, PROMOTE
from aqua_kit.agents.leap.settings import Severity
from aqua_kit.agents.leap.state import learnt
from aqua_kit.agents.leap.yields import merit
from aqua_kit.agents.llm.model import Role
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.market.lookahead import LEAK_IC
from aqua_kit.metrics.figures import score

_MIN_T = 2.0
_DUPLICATE = 0.85
_SIMPLE = 12
_BANDS = (0.5, 0.7, 0.9)
_CURIOSITY = 0.15
_MIN_OBSERVATIONS = 2
"""Observations that a skill needs before it is acted on."""

Dossier = m.AlphaDossier | m.MetricDossier
AnyReport = m.AlphaReport | m.MetricReport


class Panellist(Role, Protocol):
    def report(self, transaction: Transaction, role: str, dossier: Dossier, rng: Random) -> AnyReport: ...


class PolicyPanellist:
    origin = POLICY

    def report(self, transaction: Transaction, role: str, dossier: Dossier, rng: Random) -> AnyReport:
        return _RUBRICS[role](dossier, rng)


def _worst(*findings: tuple[object, Severity, str]) -> dict[str, Any]:
    """The first finding that holds. They are listed worst first."""
    return next(
        ({"severity": severity, "finding": text} for holds, severity, text in findings if holds),
        {"severity": "none", "finding": ""},
    )


def _means(figures: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups = defaultdict(list)
    for name, value in figures:
        groups[name].append(value)
    return {name: score(fmean(values)) for name, values in groups.items()}


def _standards(dossier: Dossier, lessons: Mapping[str, float]) -> dict[str, float]:
    grown = learnt(dossier.skills, lessons)
    return {name: grown[name].mean for name in sorted(grown) if grown[name].seen >= _MIN_OBSERVATIONS}


def useful_merit(candidate: m.Scored) -> float:
    """It is 0 for one that repeats a factor of the library."""
    return merit(candidate.trial) * (candidate.trial.correlation <= _DUPLICATE)


def _evidence(dossier: m.AlphaDossier, rng: Random) -> m.AlphaReport:
    lessons = _means((it.family, useful_merit(it)) for it in dossier.candidates)
    standards = _standards(dossier, lessons)
    # Among the families of this batch, since one not tried of late keeps the standard of an easier time.
    usual = fmean([standards[family] for family in lessons if family in standards] or [0])
    focus = {
        family: 1 if standards[family] > usual else -1
        for family in lessons
        if family in standards and abs(standards[family] - usual) > 0.2 * usual
    }
    leaks = [name for name, it in dossier.finalists.items() if it.measures["ic"] > LEAK_IC]
    unsteady = [name for name, it in dossier.finalists.items() if it.measures["stability"] <= 0.5]
    return m.AlphaReport(
        **_worst(
            (leaks, "critical", "A finalist predicts too well to be honest."),
            (all(it.trial.alone[1] < _MIN_T for it in dossier.candidates), "major", "No candidate predicts on train."),
            (unsteady, "minor", "A finalist's IC is positive in half the periods or fewer."),
        ),
        lessons=lessons,
        vetoes=sorted({*leaks, *unsteady}),
        guidance=AlphaGuidance.model_validate({"focus": focus}),
    )


def _novelty(dossier: m.AlphaDossier, rng: Random) -> m.AlphaReport:
    lessons = _means(
        ("simple" if it.complexity <= _SIMPLE else "complex", useful_merit(it)) for it in dossier.candidates
    )
    standards = _standards(dossier, lessons)
    terms = (18 if standards["simple"] > 1.2 * standards["complex"] else 32) if len(standards) == 2 else None
    repeats = [it for it in dossier.candidates if it.trial.correlation > _DUPLICATE]
    share = len(repeats) / (len(dossier.candidates) or 1)
    by_family = _means((it.family, it in repeats) for it in dossier.candidates)
    twins = [name for name, it in dossier.finalists.items() if max(it.likeness.values(), default=0) > _DUPLICATE]
    return m.AlphaReport(
        **_worst(
            (share == 1, "critical", "Every candidate repeats a factor of the library."),
            (share > 0.5, "major", "Most candidates repeat a factor of the library."),
            (twins, "minor", "A finalist repeats another factor."),
        ),
        lessons=lessons,
        vetoes=twins,
        guidance=AlphaGuidance.model_validate(
            {"focus": {family: -1 for family, part in by_family.items() if part > 0.5}, "complexity": terms}
        ),
    )


def _cost(dossier: m.AlphaDossier, rng: Random) -> m.AlphaReport:
    books = [it for it in dossier.finalists.values() if it.sharpe_gross > 0]
    lessons = _means(("lost_to_costs", min(1 - it.sharpe_net / it.sharpe_gross, 2)) for it in books)
    lost = _standards(dossier, lessons).get("lost_to_costs")
    losers = [it for it in dossier.finalists.values() if it.sharpe_net < 0]
    return m.AlphaReport(
        **_worst(
            (losers and len(losers) == len(dossier.finalists), "major", "Every finalist loses money after costs."),
            (losers, "minor", "A finalist loses money after costs."),
        ),
        lessons=lessons,
        vetoes=[],
        guidance=AlphaGuidance(windows=None if lost is None else 1 if lost > 0.3 else -1 if lost < 0.05 else 0),
    )


def _validity(dossier: m.MetricDossier, rng: Random) -> m.MetricReport:
    selection = dossier.selection
    lessons: dict[str, float] = {name: abs(value) for name, value in selection.measures.items()}
    standards = _standards(dossier, lessons)
    edits = {name: 1 if it >= PROMOTE else -1 for name, it in standards.items() if not DEMOTE <= it < PROMOTE}
    best = max(map(abs, selection.metrics.values()))
    return m.MetricReport(
        **_worst(
            (lessons and best < DEMOTE, "major", "No active metric tracks training Sharpe."),
            (selection.demoted, "minor", "A metric was demoted."),
        ),
        lessons=lessons,
        guidance=MetricGuidance.model_validate({"measures": edits}),
    )


def _diversity(dossier: m.MetricDossier, rng: Random) -> m.MetricReport:
    band = next((band for band in _BANDS if dossier.closest_pair <= band), _BANDS[-1])
    lessons = {str(band): dossier.composite.sharpe_net}
    standards = _standards(dossier, lessons)
    curious = not standards or rng.random() < _CURIOSITY
    held, before = len(dossier.composite.factors), len(dossier.previous.factors)
    return m.MetricReport(
        **_worst(
            (held == 1 and before > 3, "critical", "The portfolio has shrunk to one factor."),
            (held < before / 2, "major", "The portfolio has lost over half of its factors."),
            (dossier.closest_pair > _DUPLICATE, "minor", "Two holdings are nearly the same."),
        ),
        lessons=lessons,
        guidance=MetricGuidance(
            max_correlation=rng.choice(_BANDS) if curious else float(max(standards, key=standards.__getitem__))
        ),
    )


def _performance(dossier: m.MetricDossier, rng: Random) -> m.MetricReport:
    now = dossier.composite
    usual = _standards(dossier, {}).get("sharpe_net", dossier.previous.sharpe_net)
    fall = (usual - now.sharpe_net) / max(abs(usual), 1)
    costly = now.sharpe_gross - now.sharpe_net > 0.25 * abs(now.sharpe_gross)
    return m.MetricReport(
        **_worst(
            (fall > 0.2, "critical", "Net Sharpe on train is far below what it has been."),
            (fall > 0.1, "major", "Net Sharpe on train is well below what it has been."),
            (costly, "minor", "Costs take over a quarter of the Sharpe ratio."),
        ),
        lessons={"sharpe_net": now.sharpe_net},
        guidance=MetricGuidance(measures={"turnover": 1} if costly else {}),
    )


_RUBRICS: dict[str, Callable[[Any, Random], AnyReport]] = dict(
    zip(m.EVALUATORS, (_evidence, _novelty, _cost, _validity, _diversity, _performance), strict=True)
)


def merged(shape: type[G], reports: Mapping[str, AnyReport]) -> dict[str, Any]:
    """A brief's contents. Severity is the worst and never a mean, and each conflict is named with who said what."""
    guidance: dict[str, Any] = {}
    disagreements = []

    def settle(subject: str, views: dict[str, Any]) -> list[Any]:
        if len(set(views.values())) > 1:
            disagreements.append(f"{subject}: " + ", ".join(f"{role} {view}" for role, view in views.items()))
        return list(views.values())

    for slot in slots(shape):
        said = {role: view for role, it in reports.items() if (view := getattr(it.guidance, slot.name)) is not None}
        if slot.kind == "set":
            guidance[slot.name] = {}
            for tag in slot.tags:
                votes = {role: 1 if edits[tag] > 0 else -1 for role, edits in said.items() if edits.get(tag)}
                if lean := sum(settle(f"{slot.name} {tag}", votes)):
                    guidance[slot.name][tag] = 1 if lean > 0 else -1
        elif slot.kind == "text":
            guidance[slot.name] = " ".join(filter(None, (said[role] or it.finding for role, it in reports.items())))[
                :400
            ]
        elif said:
            guidance[slot.name] = median_low(settle(slot.name, said))
    severities = {role: it.severity for role, it in reports.items()}
    return {
        "severity": max(severities.values(), key=m.SEVERITIES.index),
        "severities": severities,
        "disagreements": disagreements,
        "guidance": shape.model_validate(guidance),
    }
