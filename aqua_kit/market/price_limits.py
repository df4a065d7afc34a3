"""Daily price limits."""

from typing import Annotated

from pydantic import Field

Limit = Annotated[float, Field(gt=0, lt=1)]
PriceLimit = Annotated[
    Limit | dict[str, Limit] | None,
    Field(description="Daily limit such as `0.1`, or by symbol pattern, first match first: `{'SZ30*': 0.2}`"),
]
