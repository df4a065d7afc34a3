"""Whether a formula reads the level of an adjusted price.

Vendors adjust backwards, so an old price is low if the stock later split or paid dividends, and its volume is high.
A formula that changes when one symbol's prices are multiplied and its volumes divided by a constant reads that future.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from aqua_kit.formula.tree import Node
from aqua_kit.market.columns import counts_shares, is_price
from aqua_kit.market.grids import by_rows
from aqua_kit.market.panel import Panel

_LOGGED = math.inf
"""Stands for the logarithm of a level, which the constant shifts instead of scaling."""
_MIXED = math.nan
_GUARD = 1e-8

_KEEPS = {
    "reverse",
    "ts_delay",
    "ts_sum",
    "ts_mean",
    "ts_min",
    "ts_max",
    "ts_decay_linear",
    "ts_percentile",
    "ts_backfill",
    "ts_ema",
    "ts_decay_exp_window",
}
_DIFFERENCES = {"ts_delta", "ts_std_dev", "ts_slope", "ts_residual", "ts_mad"}
_STANDARDIZES = {"ts_zscore", "ts_rank", "ts_arg_min", "ts_arg_max", "ts_r2", "ts_corr", "is_nan"}
_STANDARDIZES |= {"ts_skewness", "ts_kurtosis", "ts_count", "ts_idx_min", "ts_idx_max"}
_ALIKE = {"add", "subtract", "min", "max", "if_else", "ts_hump"}
_COMPARES = {"less", "less_equal", "equal", "not_equal"}


def reads_price_level(formula: Node) -> bool:
    return _power(formula) != 0


def rebased(panel: Panel) -> Panel:
    """With every symbol's first close at 1, so that no level tells of a later adjustment."""
    close = panel.grid("close")
    first = close[by_rows(np.isfinite, close).argmax(axis=0), np.arange(close.shape[1])]
    grids = {
        name: by_rows(partial(np.multiply, first ** -field_power(name)), grid) if field_power(name) else grid
        for name, grid in panel.grids.items()
    }
    return replace(panel, grids=grids)


def field_power(field: str) -> int:
    return 1 if is_price(field) else -1 if counts_shares(field) else 0


def _power(node: Node) -> float:
    """The power of the constant by which the node's value scales."""
    if node.operator is None:
        return field_power(node.text)
    name, powers = node.operator.name, [_power(operand) for operand in node.operands]
    first, plugin = powers[0], node.operator.plugin
    if plugin and plugin.kind == "feature":
        return plugin.power
    if name == "divide":
        powers[1] = _guarded_power(node.operands[1], powers[1])
    if not any(powers):
        return 0
    if any(map(math.isnan, powers)):
        return _MIXED
    if plugin:  # its power was measured with every operand scaled alike
        return first * plugin.power if set(powers) == {first} and first != _LOGGED else _MIXED
    if name in _KEEPS:
        return first
    if name in _DIFFERENCES:
        return 0 if first == _LOGGED else first
    if name in _STANDARDIZES:
        return 0
    if name in ("ts_variance", "ts_beta", "ts_regression"):
        spreads = [0 if power == _LOGGED else power for power in powers]
        return {"ts_variance": 2 * spreads[0], "ts_beta": spreads[0] - spreads[-1]}.get(name, spreads[0])
    if _LOGGED in powers:
        return _MIXED
    if name in _ALIKE | _COMPARES:
        # Zero is the same in any unit, and a condition matters only as zero or not.
        sides = {p for p, operand in list(zip(powers, node.operands, strict=True))[-2:] if operand.value != 0}
        return _MIXED if len(sides) > 1 else max(sides, default=0) * (name in _ALIKE)
    if name in ("power", "signed_power") and node.operands[1].value is not None:
        return first * node.operands[1].value
    by_name = {"abs": first, "sign": 0, "sqrt": first / 2, "inverse": -first, "log": _LOGGED}
    by_name |= {"ts_bars_since": 0, "trade_when": powers[len(powers) // 2]}
    return (by_name | {"multiply": sum(powers), "ts_covariance": sum(powers), "divide": first - powers[-1]}).get(
        name, _MIXED
    )


def _guarded_power(divisor: Node, power: float) -> float:
    """Qlib's formulas add 1e-12 to a divisor. Float32 loses that, unless the rest is 0 or was scaled down to it."""
    if divisor.operator is None or divisor.operator.name != "add":
        return power
    rest, guard = divisor.operands
    unscaled = all(not node.value or 1e-3 <= abs(node.value) <= 1e3 for node in rest.walk())
    return _power(rest) if guard.value is not None and abs(guard.value) <= _GUARD and unscaled else power
