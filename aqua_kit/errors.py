"""The errors that a user can mend, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class AquaError(Exception):
    """Base class of every error that you can fix, such as bad data, a bad formula or a bad setting.

    Its message names the cause and the remedy.

    Examples:
        >>> import aqua_kit as aq
        >>> try:
        ...     aq.open_study("nowhere")
        ... except aq.AquaError as error:
        ...     print(error)
        nowhere is not a study: it has no params.yaml. Make one with init_study.
    """


class DataError(AquaError):
    """Market data can't be read as it is."""


class FormulaError(AquaError):
    """A formula is malformed, names something unknown, or passes a limit."""


class SettingsError(AquaError):
    """A parameter, argument or card key has no such name or a bad value."""


class IntegrityError(AquaError):
    """A stored result is missing, altered, or from a later version."""


class StorageError(AquaError, OSError):
    """A disk is full. What was on it is kept, and the run can be resumed."""


class ProtocolError(AquaError):
    """A packet breaks the route or visibility table."""


class ModelError(AquaError):
    """A language model's endpoint is down or refuses, or its budget is spent. The run can be resumed."""


class PluginError(AquaError):
    """A plug-in failed, or broke a rule. The message starts with its file and line."""


class UntrustedError(AquaError):
    """Something needs a study's own Python, and the reader has not said that they trust it."""

    def __init__(self, needed: object):
        self.needed = str(needed)
        super().__init__(self.needed)

    def __str__(self) -> str:
        return (
            f"This needs {self.needed}, which is the study's own Python, and was not run. If you have read plugins/ "
            "and trust it, pass --trust to the command, or trust=True to open_study."
        )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the known name nearest to `name`, with a leading space; empty if none is near."""
    nearest = get_close_matches(name, sorted(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def some(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, for a message that must stay short."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more
