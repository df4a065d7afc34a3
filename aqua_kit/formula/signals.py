"""A user's signal, a formula or a DataFrame, as a tree to compute on a panel."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import TypeAlias

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, some
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.facts import check_spelt_alike
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.resampling import narrow

Signal: TypeAlias = str | pd.DataFrame
_SHAPE = "It should have a row for each bar and a column for each symbol, as panel['close'] has."


def parse_signals(signals: Sequence[Signal], panel: Panel) -> tuple[list[Node], Panel]:
    """A DataFrame becomes one more field of the panel that is returned, named `signal` or `signal_2`."""
    if not isinstance(panel, Panel):
        raise DataError(f"Signals run on a Panel, not a {type(panel).__name__}. Make one with read_panel.")
    names = (name for k in count(1) if (name := "signal" if k == 1 else f"signal_{k}") not in panel)
    language, trees, grids = Language.of(panel), [], {}
    for signal in signals:
        if isinstance(signal, pd.DataFrame):
            grids[name := next(names)] = _aligned(signal, panel)
            trees.append(Language([name], has_sectors=False).parse(name))
        elif isinstance(signal, pd.Series | np.ndarray):
            raise DataError(f"A signal is a formula or a DataFrame, not a {type(signal).__name__}. {_SHAPE}")
        else:
            trees.append(language.parse(signal))
    return trees, replace(panel, grids={**panel.grids, **grids}) if grids else panel


def _aligned(signal: pd.DataFrame, panel: Panel) -> Grid:
    """By label. It may cover more or less than the panel, but not other bars or symbols in place of the panel's."""
    times, symbols = signal.index, signal.columns.map(str)
    if not isinstance(times, pd.DatetimeIndex):
        hint = " Its columns are times, so transpose it." * isinstance(signal.columns, pd.DatetimeIndex)
        raise DataError(f"The signal's index holds {times.dtype} values, not times.{hint} {_SHAPE}")
    if (times.tz is None) != (panel.times.tz is None):
        raise DataError(
            f"The signal's time zone is {times.tz}, and the panel's is {panel.times.tz}. Match them with tz_localize."
        )
    times = times.tz_convert(panel.times.tz) if times.tz else times
    for kind, labels in {"time": times, "symbol": symbols}.items():
        if labels.has_duplicates:
            raise DataError(f"The signal has the {kind} {labels[labels.duplicated()][0]} twice. Keep one.")
    check_spelt_alike("The signal", symbols, panel.symbols)
    _check_overlap("symbols", symbols, pd.Index(panel.symbols))
    inside = times[(times >= panel.times[0]) & (times <= panel.times[-1])]
    _check_overlap("bars", inside if len(inside) else times, panel.times)
    if texts := [name for name, kind in zip(symbols, signal.dtypes, strict=True) if kind.kind not in "biuf"]:
        raise DataError(f"The signal's columns should hold numbers, and these do not: {some(texts)}.")
    labelled = signal.set_axis(times).set_axis(symbols, axis=1).astype(float)
    return narrow(labelled.reindex(index=panel.times, columns=list(panel.symbols)).to_numpy())


def _check_overlap(kind: str, given: pd.Index, known: pd.Index) -> None:
    unknown, lacking = given.difference(known), known.difference(given)
    if kind == "bars" and len(unknown) < len(given):
        lacking = lacking[(lacking > given.min()) & (lacking < given.max())]
    if len(unknown) == len(given) or (len(unknown) and len(lacking)):
        raise DataError(
            f"The signal does not line up with the panel: it has the {kind} {some(unknown, 3) or 'none'}, where the "
            f"panel has {some(lacking, 3)}. Label them alike, or drop those that the panel lacks."
        )
