"""How a signal is held: the `book` block of `params.yaml`."""

from typing import Literal

from pydantic import Field, StrictInt

from aqua_kit.errors import SettingsError
from aqua_kit.market.panel import Panel
from aqua_kit.storage import Record


class Treatment(Record):
    """WorldQuant BRAIN's settings that turn a formula's values into weights."""

    neutralization: Literal["NONE", "MARKET", "SECTOR", "INDUSTRY", "SUBINDUSTRY"] = Field(
        "MARKET", description="Whose mean is taken off: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY"
    )
    decay: StrictInt = Field(0, ge=0, le=512, description="Bars of linear decay; 0 for none")
    truncation: float = Field(0.08, ge=0, le=1, description="Largest share of the book in one symbol; 0 for no cap")

    @property
    def by_group(self) -> bool:
        return self.neutralization not in ("NONE", "MARKET")

    def check(self, panel: Panel) -> None:
        if self.by_group and not panel.has_sectors:
            raise SettingsError(
                f"The neutralization is {self.neutralization}, and the data has no sectors. Give them with the card "
                "key `sectors`, or use MARKET."
            )


class Book(Record):
    weighting: Literal["rank", "quantile", "threshold", "brain"] = Field(
        "rank", description="The policy: rank, quantile, threshold or brain"
    )
    side: Literal["long_short", "long_only"] = Field("long_short", description="Long-only is judged against the market")
    holding: StrictInt | None = Field(None, ge=1, le=10_000, description="Bars held; null for the label's horizon")
    quantile: float = Field(0.2, gt=0, le=0.5, description="Share of the symbols on each side of a quantile book")
    threshold: float = Field(1.0, gt=0, le=3, description="Z-score beyond which a threshold book holds a symbol")
    max_stale: StrictInt = Field(20, ge=1, description="Bars with no trade until a position counts as written off")
    brain: Treatment = Treatment()

    @property
    def long_only(self) -> bool:
        return self.side == "long_only"
