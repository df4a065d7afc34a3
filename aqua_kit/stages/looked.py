"""The holdout, for a candidate that the report has judged on it already."""

from aqua_kit.errors import SettingsError
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.store import SEAL, Store
from aqua_kit.stages.candidates import Candidate
from aqua_kit.stages.looks import look_at


def reopen_holdout(development: Store, candidate: Candidate) -> Store:
    """Only if a look on record had this very signal, these bars and these trading terms, so that it shows no more."""
    study = candidate.study
    judged = {it for look in History(study).looks() for it in look.candidates}
    if judged and (study / at.HOLDOUT / SEAL).exists():
        whole = open_holdout(study / at.HOLDOUT, development)
        if judged.intersection(look_at(whole, [candidate]).candidates):
            return whole
    raise SettingsError(
        "The holdout stays sealed until the report has judged this candidate with the present `book` and `costs`. "
        'Use split="test", or run the report with `study.run()`, which counts as a look.'
    )
