"""The state of a study's research: a fold over its committed packets, and nothing else."""

from collections import Counter
from collections.abc import Iterable

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.scheduler import ROOT, Scheduler
from aqua_kit.ledger.packets import Packet
from aqua_kit.sandbox.scores import EventStudy, Trial


class Research:
    def __init__(self, packets: Iterable[Packet] = ()):
        self.scheduler = Scheduler()
        self.beliefs: dict[str, Belief] = {}
        self.plans: list[m.Plan] = []
        self.studies: dict[str, EventStudy] = {}
        self.observations: dict[str, m.Observation] = {}
        self.assignments: dict[int, m.Assignment] = {}
        self.artifacts: dict[int, m.Artifact] = {}
        self.reviews: dict[int, m.Review] = {}
        self.outcomes: dict[int, m.Outcome] = {}
        self.records: list[m.RunRecord] = []
        self.pool: list[int] = []
        self.failures: Counter[str | None] = Counter()
        """Proposals of this run that were not admitted, by mechanism."""
        self.trials = 0
        self.apply(packets)

    def apply(self, packets: Iterable[Packet]) -> None:
        for packet in packets:
            self.trials += packet.kind == Trial.kind
            if packet.status == "committed":
                self._apply(packet)

    def ancestors(self, node: int) -> list[m.Artifact]:
        """The sound artifacts of a lineage, from this node up."""
        lineage = (index for index in self.scheduler.lineage(node) if index != ROOT and index in self.artifacts)
        return [self.artifacts[index] for index in lineage if not self.reviews[index].fabrication]

    def _apply(self, packet: Packet) -> None:
        match packet.kind:
            case m.Charter.kind:
                self.charter = packet.read(m.Charter)
                self.beliefs = dict(self.charter.beliefs)
                self.scheduler = Scheduler(self.charter.settings.widening)
            case m.Survey.kind:
                self.survey = packet.read(m.Survey)
            case m.Plan.kind:
                self.plans.append(packet.read(m.Plan))
                self.failures = Counter()
            case EventStudy.kind:
                self.studies[packet.body["name"]] = packet.read(EventStudy)
            case m.Observations.kind:
                self.observations |= {seen.event: seen for seen in packet.read(m.Observations).events}
            case m.Assignment.kind:
                assignment = packet.read(m.Assignment)
                self.assignments[self.scheduler.dispatch(assignment.parent)] = assignment
            case m.Artifact.kind:
                self.artifacts[packet.body["node"]] = packet.read(m.Artifact)
            case m.Review.kind:
                self.reviews[packet.body["node"]] = packet.read(m.Review)
            case m.Outcome.kind:
                self._conclude(packet.read(m.Outcome))
            case m.RunRecord.kind:
                self.records.append(packet.read(m.RunRecord))

    def _conclude(self, outcome: m.Outcome) -> None:
        self.outcomes[outcome.node] = outcome
        self.scheduler.finish(outcome.node, outcome.reward, outcome.promising, outcome.admitted)
        self.pool = [node for node in self.pool + [outcome.node] * outcome.admitted if node not in outcome.evicted]
        self.failures[outcome.mechanism] += not outcome.admitted
        if outcome.mechanism:
            belief = self.beliefs.get(outcome.mechanism, Belief())
            self.beliefs[outcome.mechanism] = belief.updated(outcome.finding, outcome.admitted, outcome.reward)
