"""The knowledge store: a fold over the train stage's ledger, and nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass

from aqua_kit.agents.models import messages as m
from aqua_kit.forecast.network.config import Config
from aqua_kit.ledger.packets import Packet
from aqua_kit.sandbox.scores import ModelScore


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
    def failure(self) -> str | None:
        if self.result is None or self.ic is not None:
            return None
        return self.result.course.failure or "Its scores on valid never vary."


class Knowledge:
    def __init__(self, packets: Iterable[Packet] = ()):
        self.variants: dict[int, Variant] = {}
        self.baselines: list[m.Baseline] = []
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

    @property
    def ranking(self) -> list[Variant]:
        """The variants that gave a signal, by falling IC on valid. The earlier wins a tie."""
        return sorted((it for it in self.variants.values() if it.ic is not None), key=lambda it: -(it.ic or 0))

    @property
    def winner(self) -> Variant | None:
        return next(iter(self.ranking), None)

    def config(self, variant: int) -> Config:
        return self.variants[variant].config if variant else self.charter.settings.first

    def has_tried(self, config: Config) -> bool:
        return any(it.config == config for it in self.variants.values())
