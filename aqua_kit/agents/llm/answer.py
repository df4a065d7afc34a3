"""What one try at a server or a command can come to."""

from typing import NamedTuple

MAX_CHARACTERS = 200_000
"""Of a reply."""


class Answer(NamedTuple):
    text: str
    truncated: bool = False
    tokens: int | None = None
    """None if nobody counted them."""


class Transient(Exception):
    """A fault that another try may not meet."""

    def __init__(self, reason: str, wait: float | None = None, billed: bool = False):
        """`wait` is the seconds that the server asked for. `billed` says that the model may have done its work."""
        super().__init__(reason)
        self.wait, self.billed = wait, billed


def without_reasoning(text: str) -> str:
    return text.rpartition("</think>")[2].partition("<think>")[0].strip()


def excerpt(text: str) -> str:
    """Of what a server or a command said, for a message."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300]
