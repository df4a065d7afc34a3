"""Coarser bars from finer ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.columns import is_flow
from aqua_kit.market.panel import Grid

_RULES = {"open": "first", "pre_close": "first", "prev_close": "first", "high": "max", "low": "min"}
_RULES |= {"vwap": "weighted mean", "returns": "compounded"}


def rule_for(field: str) -> str:
    return _RULES.get(field, "sum" if is_flow(field) else "last")


def resampled(grids: Mapping[str, Grid], groups: NDArray[np.intp]) -> dict[str, Grid]:
    """`groups` numbers the coarse bar of each fine one. A coarse bar is missing only if all of its fine ones are."""

    def over(values: NDArray[np.floating], rule: str) -> NDArray[np.float64]:
        options = {"min_count": 1} if rule in ("sum", "prod") else {}
        return pd.DataFrame(values, dtype=np.float64).groupby(groups).agg(rule, **options).to_numpy()

    coarse = {}
    for name, grid in grids.items():
        rule = rule_for(name)
        if rule == "compounded":
            values = over(1 + grid.astype(np.float64), "prod") - 1
        elif rule == "weighted mean":
            weights = np.where(np.isnan(grid), np.nan, grids.get("volume", np.float32(1))).astype(np.float64)
            total = over(weights, "sum")
            values = over(weights * grid, "sum") / np.where(total > 0, total, np.nan)
        else:
            values = over(grid, rule)
        coarse[name] = narrow(values)
    return coarse


def resampled_trading(
    trading: Mapping[str, NDArray[Any]], close: Grid, groups: NDArray[np.intp]
) -> dict[str, NDArray[Any]]:
    """A coarse bar is traded if any of its fine ones is. Its scale and limits are those of its close."""
    at_close = {name: np.where(np.isnan(close), np.nan, grid) for name, grid in trading.items() if name != "traded"}
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return {"traded": np.logical_or.reduceat(trading["traded"], starts)} | resampled(at_close, groups)


def narrow(values: NDArray[np.float64]) -> Grid:
    """As float32, with what that can't hold missing."""
    with np.errstate(over="ignore"):
        grid = values.astype(np.float32, order="C")
    grid[~np.isfinite(grid)] = np.nan
    return grid
