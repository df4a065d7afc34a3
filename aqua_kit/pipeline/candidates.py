"""What the three stages froze, each of which gives a signal on any panel."""

from dataclasses import dataclass
from pathlib import Path

from aqua_kit.errors import IntegrityError, SettingsError, some, suggest
from aqua_kit.leap.frozen import Portfolios
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.mining.frozen import Factors
from aqua_kit.models.frozen import FrozenModel
from aqua_kit.pipeline import study as at
from aqua_kit.storage import Record, read_record

_FILES: dict[str, tuple[str, type[Record]]] = {
    "factors": (at.FACTORS, Factors),
    "model": (at.MODEL, FrozenModel),
    "portfolios": (at.PORTFOLIOS, Portfolios),
}
CANDIDATES = tuple(_FILES)


@dataclass(frozen=True)
class Candidate:
    frozen: Factors | FrozenModel | Portfolios
    weights: Path

    @classmethod
    def read(cls, study: at.Study, name: str, seal: str) -> "Candidate":
        if name not in CANDIDATES:
            raise SettingsError(f"There is no candidate {name}.{suggest(str(name), _FILES)} There are {some(_FILES)}.")
        file, record = _FILES[name]
        frozen = read_record(study / file, record)
        assert isinstance(frozen, Factors | FrozenModel | Portfolios)
        if frozen.seal != seal:
            raise IntegrityError(f"{file} was frozen from other data. Run `dvc repro`.")
        return cls(frozen, study / at.WEIGHTS)

    @property
    def size(self) -> int:
        """Its factors, models or portfolios."""
        if isinstance(self.frozen, FrozenModel):
            return int(self.frozen.winner is not None)
        return len(self.frozen.factors if isinstance(self.frozen, Factors) else self.frozen.portfolios)

    def signal(self, panel: Panel) -> Grid:
        if isinstance(self.frozen, FrozenModel):
            return self.frozen.signal(panel, self.weights)
        return self.frozen.signal(panel)
