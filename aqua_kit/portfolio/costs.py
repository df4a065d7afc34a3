"""What trading and holding cost: the `costs` block of `params.yaml`."""

from pydantic import Field

from aqua_kit.storage import Record


class Costs(Record):
    buy_bps: float = Field(5.0, ge=0, le=1_000, description="Cost of buying, in basis points of the value")
    sell_bps: float = Field(5.0, ge=0, le=1_000, description="Cost of selling")
    borrow_bps: float = Field(0.0, ge=0, le=100_000, description="Yearly fee on short positions")
    funding: str | None = Field(None, description="Field holding the rate that longs pay shorts at each bar")
