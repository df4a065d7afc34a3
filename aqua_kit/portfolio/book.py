"""How a signal is held: the `book` block of `params.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt

from aqua_kit.errors import SettingsError
from aqua_kit.market.panel import Panel
from aqua_kit.plugins.plugin import OR_A_PLUGIN, PREFIX
from aqua_kit.portfolio.limits import Limits
from aqua_kit.portfolio.topk import TopK
from aqua_kit.storage import Record

_OPTIMISER_KEYS = (
    "leverage",
    "volatility",
    "tracking_error",
    "max_position",
    "max_turnover",
    "max_sector",
    "max_style",
)


class Treatment(Record):
    """WorldQuant BRAIN's settings that turn a formula's values into weights."""

    neutralization: Literal["NONE", "MARKET", "SECTOR", "INDUSTRY", "SUBINDUSTRY"] = Field(
        "MARKET", description="Group to demean the signal within: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY"
    )
    decay: StrictInt = Field(
        0, ge=0, le=512, description="Window of a linearly weighted average of the signal, in bars. 0 for none"
    )
    truncation: float = Field(
        0.08, ge=0, le=1, description="Largest weight of one symbol, as a fraction of the book. 0 for no cap"
    )

    @property
    def by_group(self) -> bool:
        return self.neutralization not in ("NONE", "MARKET")

    def check(self, panel: Panel) -> None:
        if self.by_group and not panel.has_sectors:
            raise SettingsError(
                f"The neutralization is {self.neutralization}, and the data has no sectors. Give them with the card "
                "key `sectors`, or use MARKET."
            )


class _Policy(Record):
    weighting: Annotated[Literal["optimal", "rank", "quantile", "threshold", "topk", "brain"], OR_A_PLUGIN] = Field(
        "rank", description="Portfolio construction: optimal, rank, quantile, threshold, topk, brain or plugin/NAME"
    )
    side: Literal["long_short", "long_only"] = Field(
        "long_short", description="long_short, or long_only, whose returns are reported in excess of the benchmark"
    )
    holding: StrictInt | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Holding period of a rank, quantile or threshold book, in bars. Null: label.horizon",
    )
    quantile: float = Field(
        0.2,
        gt=0,
        le=0.5,
        description="Quantile book: fraction of the symbols on each side. 0.2 is the top and bottom quintiles",
    )
    threshold: float = Field(
        1.0, gt=0, le=3, description="Threshold book: z-score that a symbol's signal must pass to be held"
    )


class Book(TopK, Limits, _Policy):
    brain: Treatment = Field(
        Treatment(), description="For `weighting: brain`, which builds positions as WorldQuant BRAIN does"
    )

    @property
    def long_only(self) -> bool:
        return self.side == "long_only"

    @property
    def is_plugin(self) -> bool:
        return self.weighting.startswith(PREFIX)

    @property
    def follows_holdings(self) -> bool:
        """Whether each bar's book depends on the last one's, so that it must be run from its first bar."""
        return self.weighting in ("optimal", "topk") or self.is_plugin

    def check(self, panel: Panel) -> None:
        if self.weighting == "optimal":
            self.check_limits(panel, self.side)
        elif ignored := [key for key in _OPTIMISER_KEYS if getattr(self, key) is not None]:
            raise SettingsError(
                f"book.{ignored[0]} applies only to the optimiser, and book.weighting is {self.weighting}. Remove it, "
                "or set book.weighting to optimal."
            )
        if self.weighting == "topk":
            self.check_top_k(panel, self.side)
        if self.weighting == "brain":
            self.brain.check(panel)

    def plain(self) -> Self:
        """The book of the factors, model and portfolios: `rank` in place of `optimal`, `topk` or a plug-in."""
        changes = dict.fromkeys(_OPTIMISER_KEYS) | {"weighting": "rank"}
        return self.model_copy(update=changes) if self.follows_holdings else self
