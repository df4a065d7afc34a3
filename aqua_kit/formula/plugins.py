"""Plug-in operators and features as nodes of the one tree. A feature's operands are the fields that it reads."""

from functools import partial

import numpy as np
import pandas as pd

from aqua_kit.formula.registry import SERIES, Operator
from aqua_kit.formula.tree import Node, apply, column
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.plugin_frames import arguments, called, fields_of
from aqua_kit.plugins.plugin import Plugin


def operator_of(plugin: Plugin) -> Operator:
    plugin.runnable()
    meaning, kernel = plugin.meaning or "the study's own", partial(_run, plugin)
    if plugin.kind == "feature":
        return Operator(plugin.name, "feature", (), kernel, meaning, plugin=plugin)
    operands = SERIES[: len(plugin.parameters) - bool(plugin.window)]
    if plugin.window:
        return Operator(plugin.name, "time series", (*operands, "n"), kernel, meaning, plugin=plugin)
    return Operator(plugin.name, "cross-section", operands, kernel, meaning, plugin=plugin)


def feature_node(plugin: Plugin) -> Node:
    return apply(operator_of(plugin), *map(column, fields_of(plugin)))


def plugins_in(formula: Node) -> set[Plugin]:
    return {node.operator.plugin for node in formula.walk() if node.operator and node.operator.plugin}


def has_too_short_a_window(formula: Node) -> bool:
    """The parser refuses such a formula, but a search may make one from a tree."""
    calls = ((it.operator.plugin, it.literals) for it in formula.walk() if it.operator and it.operator.plugin)
    return any(literals and literals[0] < plugin.least_window for plugin, literals in calls)


def _run(plugin: Plugin, out: Grid, panel: Panel, grids: list[Grid], window: int | None = None) -> None:
    """`panel` and `grids` run from the first bar, since nothing says how far back the code reads."""
    if plugin.kind == "feature":
        whole = panel.wider.bars(0, len(panel.times)) if panel.wider else panel
        out[:] = called(plugin, whole, arguments(plugin, whole))[:, pd.Index(whole.symbols).get_indexer(panel.symbols)]
        return
    if not plugin.window:
        grids = [np.where(panel.universe, grid, np.float32(np.nan)) for grid in grids]
    out[:] = called(plugin, panel, arguments(plugin, panel, grids, window))
