"""Train, valid, test and holdout: consecutive spans of bars, fixed by dates."""

from typing import Literal, Self

import pandas as pd
from pydantic import Field, StrictInt, field_validator, model_validator

from aqua_kit.errors import DataError
from aqua_kit.market.calendar import moment
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.storage import Record

Split = Literal["train", "valid", "test", "holdout"]
DEVELOPMENT: tuple[Split, ...] = ("train", "valid", "test")
STARTS = (0.5, 0.65, 0.8)
"""The default shares of the bars at which valid, test and holdout start."""


class Splits(Record):
    valid: str = Field(description="First date or time of the validation split. Everything earlier is train")
    test: str = Field(description="First date or time of the test split, on which you compare experiments")
    holdout: str = Field(description="First date or time of the holdout, which only the report scores")
    live: str | None = Field(
        None, description="First date or time after the holdout. Null: bars appended after the verdict are live"
    )
    embargo: StrictInt = Field(
        0, ge=0, description="Bars left unscored at the start of valid, test and holdout, as a gap between splits"
    )

    @field_validator("valid", "test", "holdout", "live", mode="before")
    @classmethod
    def _is_a_date(cls, text: object) -> object:
        if text is None:
            return text
        if not isinstance(text, str):
            raise ValueError('Put it in quotes, as in "2020-01-31": DVC fails on a bare date')
        if not text[:4].isdigit() or pd.isna(pd.to_datetime(text, format="ISO8601", errors="coerce")):
            raise ValueError('It should be a date such as "2020-01-31", or a time such as "2020-01-31 09:30"')
        return text

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        valid, test, holdout = (pd.to_datetime(text, utc=True) for text in (self.valid, self.test, self.holdout))
        if not valid < test < holdout:
            raise ValueError("valid, test and holdout must start in that order")
        if self.live and pd.to_datetime(self.live, utc=True) <= holdout:
            raise ValueError("live must start after the holdout")
        return self

    @property
    def sealed(self) -> Self:
        """Development does not depend on where the holdout ends."""
        return self.model_copy(update={"live": None})

    @classmethod
    def by_share(cls, panel: Panel) -> "Splits":
        if len(panel.times) < 10:
            raise DataError(f"Too little history: the data has {len(panel.times)} bars, and a study needs hundreds.")
        starts = [panel.times[int(share * len(panel.times))] for share in STARTS]
        valid, test, holdout = (t.isoformat(" ") if panel.calendar.intraday else str(t.date()) for t in starts)
        return cls(valid=valid, test=test, holdout=holdout)

    def span(self, split: Split, times: pd.DatetimeIndex) -> tuple[int, int]:
        """The first bar that a split scores, and the bar after its last."""
        edges = [0, *(int(times.searchsorted(moment(text, times))) for text in (self.valid, self.test, self.holdout))]
        index = (*DEVELOPMENT, "holdout").index(split)
        start, stop = [*edges, len(times)][index : index + 2]
        return min(start + self.embargo * (split != "train"), stop), stop

    def check_length(self, split: Split, times: pd.DatetimeIndex, label: Label) -> None:
        start, stop = self.span(split, times)
        least = max(20, 4 * label.horizon) * (3 if split == "train" else 1) + label.reach
        if stop - start < least:
            raise DataError(
                f"Too little history: {split} has {stop - start:,} bars, and needs {least:,} at a horizon of "
                f"{label.horizon}. Give more data, move the dates under `splits`, or shorten label.horizon."
            )
