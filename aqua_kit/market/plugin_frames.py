"""A panel's grids as the DataFrames that a plug-in takes, and what it returns as a grid again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid, Panel
from aqua_kit.plugins.plugin import Plugin

_NOT_FIELDS = ("universe", "sector")


def fields_of(plugin: Plugin) -> list[str]:
    """Those that a feature or a policy reads."""
    names = plugin.parameters[plugin.kind == "policy" :]
    return [it.casefold() for it in names if it not in (*_NOT_FIELDS, *plugin.groupings)]


def arguments(plugin: Plugin, panel: Panel, given: Sequence[Grid] = (), window: int | None = None) -> list[Any]:
    """Copies, in float64. Its first parameters are `given`, and the rest are found by their names."""

    def found(name: str) -> Any:
        if name == plugin.window:
            return window
        if name in ("sector", *plugin.groupings):
            labels = panel.sectors if name == "sector" else panel.groups.get(name.casefold(), ())
            if all(it is None for it in labels):
                raise plugin.fault(
                    f"takes {name}, and the data has none. Add that column to the bars, or to the table that the card "
                    "key `sectors` names."
                )
            return pd.Series(labels, pd.Index(panel.symbols, name="symbol"), dtype="str")
        return panel.frame(panel.universe.copy() if name == "universe" else panel.grid(name).astype(float))

    return [*(panel.frame(grid.astype(float)) for grid in given), *map(found, plugin.parameters[len(given) :])]


def called(plugin: Plugin, panel: Panel, values: Sequence[Any]) -> Grid:
    """What it returns for these arguments. Anything infinite is missing, as in every operator."""
    with plugin.running() as code, np.errstate(all="ignore"):
        result = code(**dict(zip(plugin.parameters, values, strict=True)))
    needed = "It should return a DataFrame with the rows and columns that it was given."
    if not isinstance(result, pd.DataFrame | np.ndarray):
        raise plugin.fault(f"returned {'nothing' if result is None else f'a {type(result).__name__}'}. {needed}")
    if result.shape != panel.shape:
        shapes = (" × ".join(f"{size:,}" for size in shape) for shape in (result.shape, panel.shape))
        raise plugin.fault("returned {} values for {}. ".format(*shapes) + f"{needed} Use reindex_like.")
    if isinstance(result, pd.DataFrame):
        # A groupby may give the same labels in another order.
        if not (panel.times.isin(result.index).all() and set(result.columns) == set(panel.symbols)):
            raise plugin.fault(f"returned other labels than its bars' times and symbols. {needed}")
        result = result.reindex(index=panel.times, columns=list(panel.symbols))
    try:
        with np.errstate(over="ignore"):
            grid = pd.DataFrame(result).astype(np.float32).to_numpy()
    except (TypeError, ValueError):
        raise plugin.fault("returned values that are not numbers.") from None
    return np.ascontiguousarray(np.where(np.isfinite(grid), grid, np.float32(np.nan)))
