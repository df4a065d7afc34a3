"""When the network is fitted again for the strategy. It loads no torch."""

from collections.abc import Iterator

import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from aqua_kit.forecast.network.config import Config
from aqua_kit.market.calendar import moment
from aqua_kit.storage import Record, digest

FROZEN = "frozen"
"""The name of the winner's own networks among the stored weights."""


class Refit(Record):
    name: str
    """Of its networks among the stored weights."""
    until: str
    """The time of the last bar that it read. It forecasts the bars after that."""
    config: Config
    steps: PositiveInt


class Schedule(Record):
    refits: list[Refit] = Field(min_length=1)
    """Those of development, whose weights are stored."""
    period_seconds: PositiveFloat | None
    """After the last of them, the network is fitted afresh once in this long. Null for never."""
    horizons: list[PositiveInt]
    """Of the target, in bars."""
    seed: int
    seeds: PositiveInt

    def later(self, times: pd.DatetimeIndex) -> Iterator[Refit]:
        """The refits after development that some of these bars follow."""
        if self.period_seconds is None:
            return
        last, period = self.refits[-1], pd.Timedelta(seconds=self.period_seconds)
        until = moment(last.until, times)
        while (until := until + period) < times[-1]:
            yield last.model_copy(update={"name": f"later-{until:%Y%m%d%H%M%S}", "until": until.isoformat(" ")})


def seed_of(seed: int, *address: object) -> int:
    return int(digest([seed, "train", *address])[:15], 16)
