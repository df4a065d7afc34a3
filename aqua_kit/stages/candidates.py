"""What the three stages froze, each of which gives a signal on any panel."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from aqua_kit.agents.factors import messages as mine_messages
from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.leap import messages as leap_messages
from aqua_kit.agents.leap.frozen import Portfolios
from aqua_kit.agents.models import messages as model_messages
from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.errors import IntegrityError
from aqua_kit.forecast.forecaster import Forecaster, Frozen
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import bodies, read_ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.ledger.routes import Protocol
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.plugins.plugin import IN_FORMULAS, IN_MODELS, Kind
from aqua_kit.runtime import folder as at
from aqua_kit.storage import digest, read_record


class Source(NamedTuple):
    stage: str
    file: str
    record: Any
    ledger: str
    charter: Any
    protocol: Protocol
    plugins: tuple[Kind, ...] = IN_FORMULAS


CANDIDATES = {
    "factors": Source("mine", at.FACTORS, Factors, at.LEDGER, mine_messages.Charter, mine_messages.PROTOCOL),
    "model": Source(
        "train", at.MODEL, FrozenModel, at.TRAIN_LEDGER, model_messages.Charter, model_messages.PROTOCOL, IN_MODELS
    ),
    "portfolios": Source(
        "leap", at.PORTFOLIOS, Portfolios, at.LEAP_LEDGER, leap_messages.Charter, leap_messages.PROTOCOL
    ),
}
F = TypeVar("F", bound=Frozen)


def read_frozen(study: at.StudyFolder, file: str, record: type[F], seal: str) -> F:
    frozen = read_record(study / file, record)
    if frozen.seal != seal:
        raise IntegrityError(f"{file} was frozen from other data. Run `dvc repro`.")
    return frozen


@dataclass(frozen=True)
class Candidate:
    study: at.StudyFolder
    source: Source
    frozen: Frozen

    @classmethod
    def read(cls, study: at.StudyFolder, name: str, seal: str) -> "Candidate":
        source = CANDIDATES[name]
        return cls(study, source, read_frozen(study, source.file, source.record, seal))

    @property
    def size(self) -> int:
        return self.frozen.size

    @property
    def recipe(self) -> Any:
        return [self.frozen.recipe, self.frozen.plugins] if self.frozen.plugins else self.frozen.recipe

    @property
    def forecaster(self) -> Forecaster:
        self.study.check_pins(self.source.file, self.frozen.plugins)
        return self.frozen.forecaster(self.study / self.source.file)

    def formulas(self, panel: Panel) -> list[Node]:
        return self.forecaster.formulas(panel)

    def ledger(self) -> list[Packet]:
        """The packets that it was frozen from, if they were made with the parameters that the study now has."""
        source, params = self.source, self.study.params
        packets = read_ledger(self.study / source.ledger)
        if [self.frozen.ledger] != [packet.hash for packet in packets[-1:]]:
            raise IntegrityError(
                f"{source.ledger} does not end where {source.file} says. Packets were removed, added or rewritten."
            )
        # A goal is on record without its dates and symbols.
        opened = [(it.seed, it.settings.model_dump(exclude={"goal"})) for it in bodies(packets, source.charter)]
        if opened != [(params.seed, getattr(params, source.stage).model_dump(exclude={"goal"}))]:
            raise IntegrityError(
                f"{source.ledger} was made with another seed or other settings than params.yaml has. Run `dvc repro`."
            )
        self.study.check_pins(source.file, self.frozen.plugins, source.plugins)
        if packets[0].body.get("plugins", self.frozen.plugins) != self.frozen.plugins:
            raise IntegrityError(f"{source.file} names other plug-ins than {source.ledger} does. Run `dvc repro`.")
        return packets

    def signal(self, panel: Panel) -> Grid:
        return self.forecaster.signal(panel)


def ledger_heads(candidates: Iterable[Candidate]) -> str:
    """A hash that ties the strategy and the report to the ledgers that these were frozen from."""
    return digest([it.frozen.ledger for it in candidates])
