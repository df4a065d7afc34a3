"""The one interface of everything that forecasts returns: factor blends, ridge, trees and the network."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from pydantic import Field

from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.plugins.plugin import Pins
from aqua_kit.storage import Record


class Forecaster(ABC):
    @abstractmethod
    def formulas(self, panel: Panel) -> list[Node]:
        """The formulas that it reads."""

    @abstractmethod
    def signal(self, panel: Panel) -> Grid:
        """Bars × symbols, higher where a higher return is expected, and missing where there is no forecast."""

    def lookback(self, panel: Panel) -> int:
        """How many earlier bars the signal of one bar reads."""
        return max((formula.lookback for formula in self.formulas(panel)), default=0)


class Frozen(Record):
    """A forecaster as a stage stores it, tied to the data and the search that it came from."""

    format: int = 1
    seal: str
    ledger: str
    """The hash of the ledger's last packet."""
    plugins: Pins = Field({})
    """Those that its stage ran with."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of its factors, models or portfolios."""

    @property
    @abstractmethod
    def recipe(self) -> Any:
        """All that its signal depends on, without the names, prose and hashes that say how it was found."""

    @abstractmethod
    def forecaster(self, file: Path | None = None) -> Forecaster:
        """`file` is where this record is stored. A network needs it, since its weights lie beside that file."""

    def signal(self, panel: Panel, file: Path | None = None) -> Grid:
        return self.forecaster(file).signal(panel)
