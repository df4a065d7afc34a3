"""What the model search knows so far: its variants and their scores, replayed from the train stage's ledger."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from statistics import fmean

from aqua_kit.agents.models import messages as m
from aqua_kit.forecast.network.config import Config
from aqua_kit.ledger.packets import Packet
from aqua_kit.sandbox.scores import ModelScore

_STANDARD_ERRORS = 2
"""The lead that a variant needs over the leader."""


@dataclass
class Variant:
    number: int
    hypothesis: m.Hypothesis
    config: Config
    origin: str
    result: m.Result | None = None
    """None while it trains."""
    score: ModelScore | None = None

    @property
    def ic(self) -> float | None:
        return self.score.ic if self.score else None

    @property
    def seed_ics(self) -> list[float]:
        """Each seed's IC with the return target on valid. Format 1 had one seed, and ranked it by `ic`."""
        return [] if self.score is None or self.score.ic is None else [*self.score.target_ics] or [self.score.ic]

    @property
    def target_ic(self) -> float:
        return fmean(self.seed_ics)

    @property
    def failure(self) -> str | None:
        if self.result is None or self.ic is not None:
            return None
        return self.result.course.failure or "Its scores on valid never vary."


class Knowledge:
    def __init__(self, packets: Iterable[Packet] = ()):
        self.variants: dict[int, Variant] = {}
        self.baselines: list[m.Baseline] = []
        self.freeze: m.Freeze | None = None
        self.refusals = 0
        """Turns at which the proposer gave nothing usable."""
        self.apply(packets)

    def apply(self, packets: Iterable[Packet]) -> None:
        for packet in packets:
            match packet.kind:
                case m.Charter.kind:
                    self.charter = packet.read(m.Charter)
                case m.Proposal.kind:
                    it = packet.read(m.Proposal)
                    if it.hypothesis and it.config:
                        self.variants[it.variant] = Variant(it.variant, it.hypothesis, it.config, packet.origin)
                    else:
                        self.refusals += 1
                case m.Result.kind:
                    self.variants[packet.body["variant"]].result = packet.read(m.Result)
                case ModelScore.kind:
                    self.variants[packet.body["variant"]].score = packet.read(ModelScore)
                case m.Baseline.kind:
                    self.baselines.append(packet.read(m.Baseline))
                case m.Freeze.kind:
                    self.freeze = packet.read(m.Freeze)

    @property
    def ranking(self) -> list[Variant]:
        """The variants that gave a signal: the winner, and then by falling IC on valid. The earlier wins a tie."""
        winner = self.winner
        return sorted(self._scored, key=lambda it: (it is not winner, -it.target_ic))

    @property
    def winner(self) -> Variant | None:
        """Each variant in turn takes the lead only if it is ahead by more than the noise between seeds."""
        leader, squares, freedom = None, 0.0, 0
        for it in self._scored:
            # The variance between seeds is pooled over the variants so far.
            squares += sum((ic - it.target_ic) ** 2 for ic in it.seed_ics)
            freedom += len(it.seed_ics) - 1
            leader = leader or it
            error = sqrt(squares / max(freedom, 1) * (1 / len(it.seed_ics) + 1 / len(leader.seed_ics)))
            if it.target_ic > leader.target_ic + _STANDARD_ERRORS * error:
                leader = it
        return leader

    @property
    def _scored(self) -> list[Variant]:
        return [it for it in self.variants.values() if it.seed_ics]

    def config(self, variant: int) -> Config:
        return self.variants[variant].config if variant else self.charter.settings.first

    def has_tried(self, config: Config) -> bool:
        return any(it.config == config for it in self.variants.values())
