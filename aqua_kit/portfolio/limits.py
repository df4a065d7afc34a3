"""The optimiser's targets and limits."""

from typing import Literal

from pydantic import Field, StrictBool, StrictInt

from aqua_kit.errors import SettingsError
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.styles import MIN_SYMBOLS
from aqua_kit.storage import Record

Side = Literal["long_short", "long_only"]
TRACKING_ERROR = 0.02


class Limits(Record):
    leverage: float | None = Field(
        None,
        gt=0,
        le=100,
        description="Optimiser: gross exposure of a long-short book. Null: 1, or no cap if volatility is set",
    )
    volatility: float | None = Field(
        None,
        gt=0,
        le=2,
        description="Optimiser: annual volatility target of a long-short book, such as 0.1. Null: none",
    )
    tracking_error: float | None = Field(
        None,
        gt=0,
        le=2,
        description=f"Optimiser: annual tracking error target of a long-only book. Null: {TRACKING_ERROR}",
    )
    benchmark: str | None = Field(
        None, description="Data field with the index weights for a long-only book. Null: the equal-weighted universe"
    )
    max_position: float | None = Field(
        None,
        gt=0,
        le=100,
        description="Optimiser: largest weight of a symbol. Null: 5 times an equal weight, or no cap if long-only",
    )
    max_turnover: float | None = Field(
        None,
        gt=0,
        le=200,
        description="Optimiser: most buys plus sells in one bar, as a fraction of capital. Null: no cap",
    )
    max_sector: float | None = Field(
        None,
        ge=0,
        le=100,
        description="Optimiser: largest net weight of a sector, relative to the benchmark. Null: no cap",
    )
    max_style: float | None = Field(
        None,
        ge=0,
        le=100,
        description="Optimiser: largest active exposure to a style such as momentum, in z-scores. Null: no cap",
    )
    screen: StrictBool = Field(
        True, description="Optimiser: avoid symbols with stale prices or bid-ask bounce, and cap illiquid positions"
    )
    max_stale: StrictInt = Field(
        20, ge=1, description="Bars without a trade after which a halted position stops counting as exposure"
    )

    def check_limits(self, panel: Panel, side: Side) -> None:
        """Refuse settings that can't all be met on this panel."""
        count = len(panel.symbols)
        if side == "long_only":
            if self.volatility is not None:
                raise SettingsError("book.volatility is for a long-short book. Set book.tracking_error instead.")
            if self.leverage not in (None, 1):
                raise SettingsError(
                    f"book.leverage is {self.leverage:g}, but a long-only book holds exactly its capital. Remove it, "
                    "or set book.side to long_short."
                )
        elif given := [name for name in ("tracking_error", "benchmark") if getattr(self, name) is not None]:
            raise SettingsError(f"book.{given[0]} is for a long-only book. Remove it, or set book.side to long_only.")
        gross = self.leverage or 1.0
        must_fill = self.volatility is None and not is_timing(panel)
        if must_fill and self.max_position and self.max_position * count < gross * (1 - 1e-9):
            whole = "the whole capital of book.side long_only" if side == "long_only" else f"book.leverage {gross:g}"
            raise SettingsError(
                f"book.max_position {self.max_position:g} on {count:,} symbols can hold {self.max_position * count:g}, "
                f"which is less than {whole}. Raise book.max_position to at least {gross / count:.3g}."
            )
        if self.benchmark:
            panel.grid(self.benchmark)
        if self.max_sector is not None and not panel.has_sectors:
            raise SettingsError(
                "book.max_sector needs sectors, and the data has none. Give `sectors` in the data card."
            )
        if self.max_sector == 0 and all(len(it) == 1 for it in panel.sector_columns) and all(panel.sectors):
            raise SettingsError(
                "book.max_sector is 0 and each symbol is its own sector, so no position could be taken. Raise or "
                "remove book.max_sector."
            )
        if self.max_style is not None and count < MIN_SYMBOLS:
            raise SettingsError(f"book.max_style needs at least {MIN_SYMBOLS} symbols, and the panel has {count}.")


def is_timing(panel: Panel) -> bool:
    """Whether the panel is too narrow to rank, so that each symbol is timed and the book is not neutral."""
    return len(panel.symbols) < MIN_PAIRS
