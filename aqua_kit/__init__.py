"""Sealed, reproducible factor research. The names in `__all__` are public; every other module is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aqua_kit.errors import AquaError
from aqua_kit.imports import collector_paused, defer_iri_checker

if TYPE_CHECKING:
    from aqua_kit.calculator import compute, score
    from aqua_kit.market.panel import Panel
    from aqua_kit.market.reading.reader import read_panel
    from aqua_kit.plugin_checks import with_plugins
    from aqua_kit.plugins.decorators import block, feature, forecaster, operator, policy
    from aqua_kit.study.study import Study, init_study, open_study
    from aqua_kit.views.backtest import Backtest, backtest
    from aqua_kit.views.tearsheet import tear_sheet

__all__ = [
    "AquaError",
    "Backtest",
    "Panel",
    "Study",
    "backtest",
    "block",
    "compute",
    "feature",
    "forecaster",
    "init_study",
    "open_study",
    "operator",
    "policy",
    "read_panel",
    "score",
    "tear_sheet",
    "with_plugins",
]

_SLOW_TO_IMPORT = {
    "Backtest": "aqua_kit.views.backtest",
    "backtest": "aqua_kit.views.backtest",
    "Panel": "aqua_kit.market.panel",
    "compute": "aqua_kit.calculator",
    "Study": "aqua_kit.study.study",
    "init_study": "aqua_kit.study.study",
    "open_study": "aqua_kit.study.study",
    "read_panel": "aqua_kit.market.reading.reader",
    "score": "aqua_kit.calculator",
    "tear_sheet": "aqua_kit.views.tearsheet",
    "with_plugins": "aqua_kit.plugin_checks",
    **dict.fromkeys(["block", "feature", "forecaster", "operator", "policy"], "aqua_kit.plugins.decorators"),
}

defer_iri_checker()


def __getattr__(name: str) -> Any:
    if name not in _SLOW_TO_IMPORT:
        raise AttributeError(f"module 'aqua_kit' has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(_SLOW_TO_IMPORT[name]), name)


def __dir__() -> list[str]:
    return __all__
