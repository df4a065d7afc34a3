"""Corporate actions: splits, dividends and delistings, turned into the prices that a holder's return follows."""

from aqua_kit.storage import Record


class Adjustments(Record):
    """The card's word on corporate actions, where the data leaves them open."""


def action_column(name: str) -> str | None:
    """The column of `Rows` that a header's field name fills, if it tells of a corporate action. None is a field."""
    return None
