"""The checks of the plug-ins that take DataFrames: operators, features and policies."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

import numpy as np

from aqua_kit.errors import PluginError
from aqua_kit.formula.units import field_power
from aqua_kit.market.lookahead import foreseeing
from aqua_kit.market.panel import Panel
from aqua_kit.market.plugin_frames import arguments, called, fields_of
from aqua_kit.plugin_checks.probe import Array, Probe
from aqua_kit.plugins.plugin import Plugin

_BARS, _OPERATOR_BARS, _OPERATOR_SYMBOLS, _LEAST_BARS = 600, 160, 32, 8
_WINDOWS = (1, 2, 3, 5, 8, 10, 15, 20, 30, 40, 60)
_OTHER_WINDOWS, _FEW_SYMBOLS = (1, 2, 3, 10, 30, 60, 120, 250), 8
_POWERS = (0, 1, -1, 2, -2, 0.5)


def check_operator(plugin: Plugin, panel: Panel) -> Plugin:
    try:
        measured, values = _operator_on(plugin, _last_bars(plugin, panel, _OPERATOR_BARS))
    except PluginError as error:
        if not (hint := _hint(plugin, panel, error.__cause__)):
            raise
        raise PluginError(f"{str(error).rstrip('.')}. {hint}") from error.__cause__
    if not _starts_early(values):
        measured, values = _operator_on(plugin, panel)
    _need_values(plugin, values)
    for window in (it for it in _OTHER_WINDOWS if plugin.window and it >= measured.least_window):
        _check_window(plugin, _last_bars(plugin, panel, 2 * window + 40), window)
    return measured


def _hint(plugin: Plugin, panel: Panel, cause: BaseException | None) -> str | None:
    """For an operator that expects what operators are not given, where pandas' complaint explains nothing."""
    if isinstance(cause, KeyError) and any(it in panel.symbols for it in map(str, cause.args)):
        return "An operator may be given only some of the symbols. To read one by name, write a feature."
    if not isinstance(cause, ValueError | TypeError):
        return None
    if others := [it for it in plugin.parameters if it in ("universe", "sector", *panel.groups)]:
        return f"An operator takes only formulas. To be given {others[0]}, write a feature."
    if plugin.window or len(plugin.parameters) < 2:
        return None
    # WorldQuant calls a window d.
    return f"{plugin.parameters[-1]} was given a DataFrame. If it is a window in bars, name it n or window."


def _check_window(plugin: Plugin, panel: Panel, window: int) -> None:
    """A brief check. Code such as `shift(21 - n)` leaks at some windows only, and a search would find them."""
    panel = _fullest(panel, _FEW_SYMBOLS)
    for series in _operands(plugin, panel):
        # pandas' skewness and kurtosis lose digits over a few prices, and which ones depends on all the bars.
        probe, inputs = replace(_probe(plugin, panel, len(series), window), tolerance=1e-3), [*series, panel.universe]
        try:
            values = probe.values(inputs)
        except PluginError:
            continue  # it need not take every window
        probe.check_start(inputs, values)
        probe.check_cut(inputs, values, len(values) - 2)


def _fullest(panel: Panel, count: int) -> Panel:
    order = np.argsort(-np.isfinite(panel.grid("close")).sum(axis=0), kind="stable")
    return panel.columns(np.sort(order[:count]))


def _operands(plugin: Plugin, panel: Panel) -> list[list[Array]]:
    """Prices, which a logarithm needs, and returns, which change sign."""
    count = len(plugin.parameters) - bool(plugin.window)
    # Further operands are the same field of other symbols, in another order of time.
    return [[np.roll(panel.grid(field), (7 * k, k), (0, 1)) for k in range(count)] for field in ("close", "returns")]


def _operator_on(plugin: Plugin, panel: Panel) -> tuple[Plugin, Array]:
    panel = _fullest(panel, _OPERATOR_SYMBOLS)
    prices, returns = _operands(plugin, panel)
    count = len(prices)
    least = _least_window(plugin, panel, prices) if plugin.window else 1
    windows = (max(least, 5), max(least, 20)) if plugin.window else (None, None)
    found = []
    for window, series in zip(windows, (returns, prices), strict=True):
        probe, inputs = _probe(plugin, panel, count, window), [*series, panel.universe]
        found.append(values := probe.check(inputs))
        probe.check_later_listing(inputs, values)
    return replace(plugin, least_window=least, power=_power(probe, inputs, values, [1] * count)), np.hstack(found)


def check_feature(plugin: Plugin, panel: Panel) -> Plugin:
    fields = fields_of(plugin)
    for bars in (_last_bars(plugin, panel, _BARS), panel):
        probe, inputs = _probe(plugin, bars, 0), [*map(bars.grid, fields), bars.universe]
        if _starts_early(probe.values(inputs)):
            break
    _need_values(plugin, values := probe.check(inputs))
    probe.check_later_listing(inputs, values)
    _check_other_sources(probe, bars, inputs)
    power = _power(probe, inputs, values, [field_power(it) for it in fields])
    return replace(plugin, warm_up=int(np.isfinite(values).any(axis=1).argmax()), power=power)


def check_policy(plugin: Plugin, panel: Panel) -> Plugin:
    """On a random signal that lasts for some bars."""
    fields = fields_of(plugin)
    for bars in (_last_bars(plugin, panel, _BARS), panel):
        shocks = np.random.default_rng(0).normal(size=bars.shape)
        lasting = sum(np.roll(shocks, k, axis=0) for k in range(4)) / 2
        signal: Array = np.where(bars.universe & bars.traded, lasting, np.nan).astype(np.float32)
        probe, inputs = _probe(plugin, bars, 1), [signal, *map(bars.grid, fields), bars.universe]
        if _starts_early(probe.values(inputs)):
            break
    _need_values(plugin, weights := probe.check(inputs))
    probe.check_later_listing(inputs, weights)
    _check_other_sources(probe, bars, inputs)
    if not panel.causal_levels and _power(probe, inputs, weights, [0, *map(field_power, fields)]) != 0:
        raise plugin.fault(
            "reads the level of a price or volume. If they are adjusted, that encodes later splits. Use ratios, "
            "returns or close * volume."
        )
    return plugin


def _check_other_sources(probe: Probe, panel: Panel, inputs: Sequence[Array]) -> None:
    """What it takes from a file or an earlier call stays when its arguments change, so it is screened as a field is.

    Its arguments are drawn from earlier bars at random, so that a feature which truly predicts is not suspected.
    """
    earlier = np.random.default_rng(0).integers(np.arange(len(panel.times)) + 1)
    values = probe.values([*(it[earlier] for it in inputs[:-1]), inputs[-1]])
    for reason in foreseeing(panel, 1, {probe.plugin.name: values}).values():
        raise probe.plugin.fault(
            f"looks ahead. It {reason}, whatever its arguments are. Keep nothing between calls. Give data from a file "
            "as a field, under the card's `extras`, with the date when each value became known."
        )


def _last_bars(plugin: Plugin, panel: Panel, count: int) -> Panel:
    if len(panel.times) < _LEAST_BARS:
        raise plugin.fault(f"can't be checked on {len(panel.times)} bars. Give at least {_LEAST_BARS}.")
    return panel.bars(max(len(panel.times) - count, 0))


def _probe(plugin: Plugin, panel: Panel, given: int, window: int | None = None) -> Probe:
    """Its inputs are `given` series, then the fields that it names, and last the universe."""
    fields = [] if plugin.kind == "operator" else fields_of(plugin)
    # The symbol that lists later joins a group, whose size must not show either.
    sectors, *groups = ((*it, next(filter(None, it), None)) for it in (panel.sectors, *panel.groups.values()))
    symbols = (*panel.symbols, f"{max(panel.symbols)} later")
    wider = replace(panel, symbols=symbols, sectors=sectors, groups=dict(zip(panel.groups, groups, strict=True)))

    def shaped(bars: int, symbols: int) -> Panel:
        return replace(panel if symbols == len(panel.symbols) else wider, times=panel.times[:bars])

    def prepare(inputs: Sequence[Array]) -> list[object]:
        grids = dict(zip(fields, inputs[given:-1], strict=True))
        bars = replace(shaped(*inputs[0].shape), grids=grids, universe=inputs[-1])
        return arguments(plugin, bars, inputs[:given], window)

    return Probe(
        plugin,
        prepare,
        lambda values, shape: called(plugin, shaped(*shape), values),
        lambda bar: panel.calendar.stamp(panel.times[bar]),
        case=f" with a window of {window}" * bool(window),
    )


def _least_window(plugin: Plugin, panel: Panel, series: list[Array]) -> int:
    """Code such as `rolling(n, min_periods=5)` fails on short windows, which formulas are then refused."""
    for window in _WINDOWS:
        try:
            called(plugin, panel, arguments(plugin, panel, series, window))
        except PluginError:
            if window == _WINDOWS[-1]:
                raise
        else:
            break
    return window


def _starts_early(values: Array) -> bool:
    """If not, its windows need all the bars that there are."""
    return bool(np.nan_to_num(values[: len(values) // 2]).any())


def _need_values(plugin: Plugin, values: Array) -> None:
    if not np.isfinite(values).any():
        raise plugin.fault(f"gives no value on {len(values):,} bars, so it can't be checked. Shorten its windows.")


def _power(probe: Probe, inputs: Sequence[Array], values: Array, powers: Sequence[int]) -> float:
    """By which its values scale when each symbol's inputs do by their `powers` of a constant, as in a split."""
    if not any(powers):
        return 0
    # Powers of two change no digit, and the tolerance allows for a logarithm or a small guard on a divisor.
    scales = (2.0 ** np.resize([4, -6, 10, -2], values.shape[1])).astype(np.float32)
    scaled = probe.values([*(it * scales**power for it, power in zip(inputs, powers, strict=False)), inputs[-1]])
    lenient = replace(probe, tolerance=1e-4)
    with np.errstate(over="ignore"):
        return next((power for power in _POWERS if not len(lenient.differing(values, scaled / scales**power))), nan)
