"""The seal stage: cut the market into development and holdout, and hash both."""

import shutil

from aqua_kit.market.calendar import moment
from aqua_kit.market.reading.reader import Market, read_market
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.runtime.params import Params
from aqua_kit.sandbox.holdout import Cut, Panels, cut
from aqua_kit.sandbox.store import BARS, SEAL, Store
from aqua_kit.stages.looks import verdict_end


def cut_study(study: at.StudyFolder) -> Cut:
    """Without the live bars, which make no claim and are no look."""
    market, params = read_market(study / at.DATA), study.params
    if (live := params.splits.live) is None and (history := History(study)).own_looks():
        times = market.outline().times
        holdout = times[times >= moment(params.splits.holdout, times)]
        end = verdict_end(history, holdout[0]) if len(holdout) else None
        later = holdout[holdout > moment(end, times)] if end else []
        live = later[0].isoformat(" ") if len(later) else None
    return cut_market(market.before(live) if live else market, params)


def cut_market(market: Market, params: Params) -> Cut:
    return cut_panels(Panels.of(market, params.splits.holdout), params)


def cut_panels(panels: Panels, params: Params) -> Cut:
    result = cut(panels, params.splits.sealed, params.label)
    # They are no part of the seal, but a slip in them should not wait for the search to end.
    result.terms.backtester(params.book, params.costs).check(result.development)
    return result


def seal(folder: str) -> Store:
    """Returns the development store. Nothing of the holdout comes back to the notebook."""
    study = at.StudyFolder(folder)
    with study.locked(at.STAGE_LOCK):
        cut = cut_study(study)
        halves = study / at.DEVELOPMENT, study / at.HOLDOUT
        # safetensors writes a draft of its own, which a kill leaves behind and which only its owner may read.
        for draft in [path for half in halves for path in half.glob(".tmp??????")]:
            draft.unlink()
        store = cut.seal(*halves)
        for half in halves:
            shutil.copymode(half / SEAL, half / BARS)
    return store
