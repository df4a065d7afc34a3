"""The `mine.brain` block of `params.yaml`."""

from typing import Annotated, Any

from pydantic import Field

from aqua_kit.errors import SettingsError
from aqua_kit.portfolio.book import Treatment

_Word = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,99}$")]


class Brain(Treatment):
    region: _Word = Field("USA", description="BRAIN's region, for simulations on BRAIN itself")
    universe: _Word = Field("TOP3000", description="BRAIN's universe, for simulations on BRAIN itself")
    fields: dict[str, _Word] = Field(
        {}, description="BRAIN's name for each of your data fields other than prices and volume, as {yours: theirs}"
    )

    def request(self, delay: int) -> dict[str, Any]:
        """A simulation's `settings`, under BRAIN's own names."""
        if delay > 1:
            raise SettingsError(f"BRAIN simulates with a delay of 0 or 1, and label.delay is {delay}.")
        return self.model_dump(exclude={"fields"}) | {
            "instrumentType": "EQUITY",
            "delay": delay,
            "pasteurization": "ON",
            "unitHandling": "VERIFY",
            "nanHandling": "OFF",
            "language": "FASTEXPR",
            "visualization": False,
        }
