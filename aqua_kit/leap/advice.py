"""The report agent, which looks back over many cycles where a panel sees one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Protocol

from aqua_kit.leap import messages as m
from aqua_kit.leap.course import Step
from aqua_kit.leap.guidance import AlphaGuidance, MetricGuidance, aggregate
from aqua_kit.leap.metrics import REGISTRY
from aqua_kit.leap.state import State
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.llm.settings import POLICY
from aqua_kit.sandbox.figures import score
from aqua_kit.storage import Record

_REVIEWED = 16
_PRIOR_TRIES = 10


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
    # A candidate may have been turned over on its way in.
    alive = {member.trial.formula.strip("-()") for member in state.library.values()}
    candidates = [it for step in steps for batch in step.read(m.Candidates) for it in batch.formulas]

    def yield_of(some: list[m.Candidate]) -> Yield:
        return Yield(tried=len(some), kept=sum(it.formula.strip("-()") in alive for it in some))

    sharpes = defaultdict(list)
    for step in steps:
        sharpes[step.read(m.Recipe)[0].breadth].append(step.state.composites["train"].sharpe_net)
    latest = [selection for step in steps[-1:] for selection in step.read(m.Selection)]
    return Review(
        by_family={
            family: yield_of([it for it in candidates if it.family == family])
            for family in sorted({it.family for it in candidates})
        },
        new_formulas=yield_of([it for it in candidates if not it.revised]),
        revisions=yield_of([it for it in candidates if it.revised]),
        train_sharpe_by_breadth={breadth: score(fmean(sharpes[breadth][-3:])) for breadth in sorted(sharpes)},
        promoted=[name for selection in latest for name in selection.promoted],
        demoted=[name for selection in latest for name in selection.demoted],
        active_metrics=dict(state.metrics),
    )


class Reporter(Protocol):
    @property
    def origin(self) -> str: ...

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
