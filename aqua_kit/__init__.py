"""Sealed, reproducible factor research. The names in `__all__` are public; every other module is internal."""

from aqua_kit.calculator import compute, score
from aqua_kit.errors import AquaError
from aqua_kit.market.panel import Panel
from aqua_kit.market.reader import read_panel

__all__ = ["AquaError", "Panel", "compute", "read_panel", "score"]
