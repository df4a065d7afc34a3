"""The holdout, for results that the report has judged on it already."""

from contextlib import suppress

from aqua_kit.errors import IntegrityError, SettingsError
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.store import SEAL, Store
from aqua_kit.stages.looks import look_at
from aqua_kit.stages.strategy import Strategy


def reopen_holdout(study: at.StudyFolder, development: Store) -> Store:
    """Open the holdout only if a recorded look had the same signals, bars, book and costs, so nothing new is seen."""
    names = {look.name for look in History(study).looks()}
    if names and (study / at.HOLDOUT / SEAL).exists() and (study / at.STRATEGY).exists():
        whole = open_holdout(study / at.HOLDOUT, development)
        with suppress(IntegrityError):  # the strategy is of other results or terms
            if look_at(whole, Strategy.read(study, development.seal)).name in names:
                return whole
    raise SettingsError(
        "The holdout stays sealed until the report has judged these results with the current `book` and `costs`. Use "
        'split="test", or run the report with `study.run()`, which counts as a look at the holdout.'
    )
