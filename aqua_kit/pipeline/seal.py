"""The seal stage: cut the market into development and holdout, and hash both."""

from aqua_kit.market.reader import Market, read_market
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.params import Params
from aqua_kit.sandbox.holdout import Cut, Panels, cut
from aqua_kit.sandbox.store import Store


def cut_market(market: Market, params: Params) -> Cut:
    return cut_panels(Panels.of(market, params.splits.holdout), params)


def cut_panels(panels: Panels, params: Params) -> Cut:
    return cut(panels, params.splits, params.label, params.book, params.costs)


def seal(folder: str) -> Store:
    """Returns the development store. Nothing of the holdout comes back to the notebook."""
    study = at.Study(folder)
    params = study.params
    return cut_market(read_market(study / at.DATA), params).seal(study / at.DEVELOPMENT, study / at.HOLDOUT)
