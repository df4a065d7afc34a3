"""The leap stage's history, replayed from its ledger. It rebuilds any past state without running an agent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import Channels
from aqua_kit.agents.leap.state import Quality, State
from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.chain import read_all
from aqua_kit.ledger.packets import B, Packet
from aqua_kit.sandbox.scores import Composite, Profile, Trial

# The report agent and the predictor each write to both miners in one call.
_CALLS = (m.AlphaAdvice, m.Outlook, m.Candidates, m.Recipe, m.AlphaReport, m.MetricReport)
_PACE_CYCLES = 12


class Cost(NamedTuple):
    agent_calls: int = 0
    """Turns of a miner, an evaluator, the report agent or the predictor."""
    evaluations: int = 0
    """Trials, profiles and backtests by the sandbox."""

    @classmethod
    def of(cls, packets: Iterable[Packet]) -> "Cost":
        kinds = Counter(packet.kind for packet in packets)
        return cls(sum(kinds[body.kind] for body in _CALLS), sum(kinds[it.kind] for it in (Trial, Profile, Composite)))

    @classmethod
    def total(cls, steps: Iterable["Step"]) -> "Cost":
        return cls(*map(sum, zip(*(step.cost for step in steps), strict=True)))


@dataclass(frozen=True)
class Step:
    """One transaction after the opening: an ordinary cycle, a committed leap or a rolled-back one."""

    packets: Sequence[Packet]
    outcome: m.Outcome
    parent: State
    state: State
    """The parent itself, after a rollback."""
    cost: Cost
    channels: Channels
    """What the miners were told. In a leap, the advice is the forecast's and the briefs are the panels' own."""

    @property
    def address(self) -> str:
        return self.packets[0].transaction

    @property
    def committed(self) -> bool:
        return self.packets[0].status == "committed"

    @property
    def ordinary(self) -> bool:
        return self.outcome.leap is None

    @property
    def rise(self) -> Quality:
        return Quality(*(new - old for new, old in zip(self.state.quality, self.parent.quality, strict=True)))

    @property
    def admitted(self) -> int:
        return len(self.state.library.keys() - self.parent.library.keys())

    @cached_property
    def candidates(self) -> list[tuple[m.Candidate, m.Scored]]:
        """Each as it was proposed and as it was scored. For a committed step."""
        dossier = next(packet for packet in self.packets if packet.kind == m.AlphaDossier.kind).read(m.AlphaDossier)
        return list(zip(self.read(m.Candidates)[0].formulas, dossier.candidates, strict=True))

    def read(self, contract: type[B]) -> list[B]:
        return read_all(self.packets, contract)


def pace(steps: Sequence[Step]) -> Quality:
    """The mean rise of the last few ordinary cycles among them, or 0 if that is a fall."""
    rises = [step.rise for step in steps if step.ordinary][-_PACE_CYCLES:] or [Quality(0, 0)]
    return Quality(*(max(fmean(each), 0) for each in zip(*rises, strict=True)))


class LeapHistory:
    """`LeapHistory(packets, stop=n)` is the loop as it stood after its first n steps."""

    charter: m.Charter

    def __init__(self, packets: Iterable[Packet] = (), stop: int | None = None):
        self.opening = self.state = State()
        self.steps: list[Step] = []
        self.opened = False
        self.trials = 0
        """Rolled-back ones included, as in `backtested`."""
        self.backtested: set[tuple[str, ...]] = set()
        self.tried: set[str] = set()
        """The formulas of committed trials."""
        for _, transaction in groupby(packets, lambda packet: packet.transaction):
            if self.opened and len(self.steps) == stop:
                break
            self.apply(list(transaction))

    def apply(self, packets: Sequence[Packet]) -> None:
        """Add one whole transaction."""
        parent, committed = self.state, packets[0].status == "committed"
        formulas = [packet.body["formula"] for packet in packets if packet.kind == Trial.kind]
        self.trials += len(formulas)
        self.backtested |= {tuple(composite.factors) for composite in read_all(packets, Composite)}
        if committed:
            self.state = parent.after(packets)
            self.tried.update(formulas)
        if not self.opened:
            self.charter, self.opening, self.opened = packets[0].read(m.Charter), self.state, True
            return
        outcome = packets[-1].read(m.Outcome)
        if (outcome.parent, outcome.state) != (parent.hash, self.state.hash):
            raise IntegrityError(
                f"Replaying {packets[0].transaction} does not give the state on record. Run `dvc repro leap`."
            )
        self.steps.append(Step(packets, outcome, parent, self.state, Cost.of(packets), _channels(packets)))

    @property
    def trajectory(self) -> list[Step]:
        return [step for step in self.steps if step.committed]

    @property
    def leaps(self) -> list[Step]:
        """Every one that was tried."""
        return [step for step in self.steps if not step.ordinary]

    @property
    def portfolios(self) -> list[State]:
        """The first committed state to hold each distinct portfolio."""
        first: dict[tuple[str, ...], State] = {}
        for state in [self.opening, *(step.state for step in self.trajectory)]:
            first.setdefault(state.holdings, state)
        return [state for holdings, state in first.items() if holdings]

    @property
    def cost(self) -> Cost:
        return Cost.total(self.steps)

    @property
    def cycles_earned(self) -> float:
        """The ordinary cycles that would have admitted as many factors as the leaps did, at this run's rate.

        It counts factors, since one run's rises in Sharpe ratio are too few and uneven to give a rate.
        """
        ordinary = [step.admitted for step in self.steps if step.ordinary]
        # Dividing by a small count overstates the result, and one more corrects that.
        return sum(step.admitted for step in self.leaps) * len(ordinary) / (sum(ordinary) + 1)

    @property
    def saved(self) -> Cost:
        """What `cycles_earned` would have cost, less the leaps and the predictor's calls. It may be negative."""
        ordinary = [step for step in self.steps if step.ordinary]
        spent = Cost.of(packet for step in ordinary for packet in step.packets if packet.sender != m.PREDICTOR)
        scale = 1 + self.cycles_earned / (len(ordinary) or 1)
        return Cost(*(round(part * scale) - total for part, total in zip(spent, self.cost, strict=True)))

    @property
    def new_factors(self) -> dict[str, str]:
        """The formulas that the last portfolio holds beside the pool's, by name."""
        state = self.state
        return {name: state.library[name].trial.formula for name in state.holdings if name not in self.opening.library}


def _channels(packets: Sequence[Packet]) -> Channels:
    told = {}
    for packet in packets:
        if packet.kind in Channels.model_fields:
            told[packet.kind] = packet.body["guidance"]
        elif packet.kind in (m.AlphaForecast.kind, m.MetricForecast.kind):
            told[packet.kind.replace("forecast", "advice")] = packet.body["advice"]
    return Channels.model_validate(told)
