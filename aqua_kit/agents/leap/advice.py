"""The report agent, which looks back over many cycles where a panel sees one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Protocol

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import AlphaGuidance, MetricGuidance, aggregate
from aqua_kit.agents.leap.history import Step
from aqua_kit.agents.leap.metrics import REGISTRY
from aqua_kit.agents.leap.state import State
from aqua_kit.agents.llm.model import Role
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.metrics.figures import score
from aqua_kit.storage import Record

_REVIEWED = 16
_PRIOR_TRIES, _NEGLECTED = 10, 6


class Yield(Record):
    tried: int
    kept: int
    """Admitted, and still in the library."""


class Review(Record):
    """The last few committed steps. It holds no score from valid."""

    by_family: dict[str, Yield]
    new_formulas: Yield
    revisions: Yield
    train_sharpe_by_breadth: dict[int, float]
    promoted: list[str]
    demoted: list[str]
    active_metrics: dict[str, float]


class Advice(Record):
    alpha: AlphaGuidance
    metric: MetricGuidance


def review(trajectory: Sequence[Step], state: State) -> Review:
    steps = trajectory[-_REVIEWED:]
    candidates = [(scored.name, it) for step in steps for it, scored in step.candidates]

    def yield_of(belongs: Callable[[m.Candidate], bool]) -> Yield:
        names = [name for name, candidate in candidates if belongs(candidate)]
        return Yield(tried=len(names), kept=sum(name in state.library for name in names))

    sharpes = defaultdict(list)
    for step in steps:
        sharpes[step.read(m.Recipe)[0].breadth].append(step.state.composites["train"].sharpe_net)
    latest = [selection for step in steps[-1:] for selection in step.read(m.Selection)]
    return Review(
        by_family={family: yield_of(partial(_is_of, family)) for family in sorted({it.family for _, it in candidates})},
        new_formulas=yield_of(lambda it: not it.revised),
        revisions=yield_of(lambda it: it.revised),
        train_sharpe_by_breadth={breadth: score(fmean(sharpes[breadth][-3:])) for breadth in sorted(sharpes)},
        promoted=[name for selection in latest for name in selection.promoted],
        demoted=[name for selection in latest for name in selection.demoted],
        active_metrics=dict(state.metrics),
    )


def _is_of(family: str, candidate: m.Candidate) -> bool:
    return candidate.family == family


class Reporter(Role, Protocol):
    def advise(self, transaction: Transaction, past: Review) -> Advice: ...


class PolicyReporter:
    origin = POLICY

    def advise(self, transaction: Transaction, past: Review) -> Advice:
        usual = (past.new_formulas.kept + past.revisions.kept + 1) / (
            past.new_formulas.tried + past.revisions.tried + 2
        )

        def rate(it: Yield) -> float:
            return (it.kept + _PRIOR_TRIES * usual) / (it.tried + _PRIOR_TRIES) / usual

        rates = {family: rate(it) for family, it in past.by_family.items()}
        focus = {family: 1 if it > 1 else -1 for family, it in rates.items() if not 0.7 <= it <= 1.3}
        # A family that is hardly tried could never earn its way back.
        focus |= {family: 1 for family, it in past.by_family.items() if it.tried < _NEGLECTED}
        explore = round(rate(past.new_formulas) / (rate(past.new_formulas) + rate(past.revisions)), 2)

        edits = Counter(measure for name in past.promoted for measure in REGISTRY[name].measures)
        edits.subtract(measure for name in past.demoted for measure in REGISTRY[name].measures)
        # A breadth that has dropped out of the review is tried again.
        breadth = max((3, 2, 1), key=lambda breadth: past.train_sharpe_by_breadth.get(breadth, float("inf")))
        measures = {measure: 1 if lean > 0 else -1 for measure, lean in edits.items() if lean}
        return Advice(
            alpha=aggregate(AlphaGuidance, [{"focus": focus, "explore": explore}]),
            metric=MetricGuidance(measures=measures, breadth=breadth),
        )
