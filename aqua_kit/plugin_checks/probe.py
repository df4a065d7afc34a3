"""The test that every kind of plug-in takes: its earlier values must stay when later bars are cut off or changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import PluginError
from aqua_kit.forecast.plugins import ROW_BY_ROW
from aqua_kit.plugins.plugin import Plugin

Array = NDArray[Any]
_CUTS, _GAPS = 6, 3
_USUAL_CAUSES = {
    "forecaster": ROW_BY_ROW,
    "block": "Pad convolutions on the left, mask attention, and use no bidirectional layer or batch norm.",
}
_IN_PANDAS = (
    "The usual causes are a negative shift, a centred window, bfill or interpolate, and a mean, deviation, quantile or "
    "rank over all bars. Use rolling or expanding windows."
)
_RANDOM = {
    "forecaster": "Seed whatever it draws from a `seed` parameter, and use one thread, as with n_jobs=1.",
    "block": "Draw random numbers only in __init__, and from torch. Dropout draws them in forward.",
}


@dataclass(frozen=True)
class Probe:
    """Inputs and results have bars on their first axis, and symbols on their second."""

    plugin: Plugin
    prepare: Callable[[Sequence[Array]], list[Any]]
    """Makes new arguments from some inputs."""
    call: Callable[[list[Any], tuple[int, ...]], Array]
    """From those, and the numbers of bars and symbols."""
    bar_name: Callable[[int], str]
    tolerance: float = 1e-6
    """Relative. Sums of other lengths may be added in another order."""
    case: str = ""
    """How it was called, for a message."""

    def values(self, inputs: Sequence[Array]) -> Array:
        arguments = self.prepare(inputs)
        result = self.call(arguments, inputs[0].shape[:2])
        if not all(map(_same, arguments, self.prepare(inputs))):
            raise self.plugin.fault("changes its input. Work on a copy, as in x = x.copy().")
        return result

    def check(self, inputs: Sequence[Array], gaps: bool = True) -> Array:
        """Returns its values. With `gaps` it is given missing ones too, which show a fill from later bars."""
        whole, rng = self.values(inputs), np.random.default_rng(0)
        self.check_repeats(whole, self.values(inputs))
        cuts = _cuts(whole, rng)
        for cut in cuts:
            self._compare(whole, self.values([it[: cut + 1] for it in inputs]), cut, "cut off")
            self._compare(whole, self.values([_changed_after(cut, it, rng) for it in inputs]), cut, "changed")
        self.check_start(inputs, whole)
        if gaps:
            gapped = [_with_gaps(cuts[:_GAPS], it) for it in inputs]
            with_gaps = self.values(gapped)
            for cut in cuts[:_GAPS]:
                self._compare(with_gaps, self.values([it[: cut + 1] for it in gapped]), cut, "cut off at a gap")
        return whole

    def check_start(self, inputs: Sequence[Array], whole: Array) -> None:
        """At its first values, which show a scale taken from the first year, or a test of how long a symbol lasts."""
        cut = int(np.isfinite(whole).reshape(len(whole), -1).any(axis=1).argmax()) + 1
        if cut < len(whole) - 1:
            changed = [_changed_after(cut, it, np.random.default_rng(0)) for it in inputs]
            self._compare(whole, self.values(changed), cut, "changed")
            self.check_cut(inputs, whole, cut)
            # A calm future tightens a clip at so many deviations of all bars, which may bind on no real value.
            held = np.minimum(np.arange(len(whole)), cut)
            self._compare_if_it_runs(whole, [it[held] for it in inputs], cut, "held level")

    def check_cut(self, inputs: Sequence[Array], whole: Array, cut: int) -> None:
        self._compare_if_it_runs(whole, [it[: cut + 1] for it in inputs], cut, "cut off")

    def check_repeats(self, first: Array, second: Array) -> None:
        if not np.array_equal(first, second, equal_nan=True):
            remedy = _RANDOM.get(self.plugin.kind, "Use no clock or unseeded draw, and keep nothing between calls.")
            raise self.plugin.fault(f"is not deterministic: the same input gave other values the second time. {remedy}")

    def check_later_listing(self, inputs: Sequence[Array], whole: Array) -> None:
        """The holdout may have symbols that development lacks, and their number must not show in earlier values."""
        wider = [np.concatenate([it, np.full_like(it[:, :1], it.dtype != bool and np.nan)], axis=1) for it in inputs]
        if len(bars := self.differing(whole, self.values(wider)[:, :-1])):
            raise self.plugin.fault(
                f"looks ahead{self.case}. Its value at {self.bar_name(bars[0])} changes when a symbol that lists later "
                "is added. Count and rank the symbols that have a value at each bar, and fill in none of the others."
            )

    def differing(self, one: Array, other: Array) -> Array:
        """The bars at which they are not alike."""
        sizes = np.abs(one[np.isfinite(one)])
        slack = self.tolerance * np.median(sizes) if len(sizes) else 0
        alike = np.isclose(other, one, self.tolerance, slack, equal_nan=True)
        return np.flatnonzero(~alike.reshape(len(one), -1).all(axis=1))

    def _compare_if_it_runs(self, whole: Array, inputs: Sequence[Array], cut: int, how: str) -> None:
        try:
            other = self.values(inputs)
        except PluginError:
            return  # honest code may fail on few bars or level ones, and a failure leaks nothing
        self._compare(whole, other, cut, how)

    def _compare(self, whole: Array, other: Array, cut: int, how: str) -> None:
        if len(bars := self.differing(whole[: cut + 1], other[: cut + 1])):
            raise self.plugin.fault(
                f"looks ahead{self.case}. Its value at {self.bar_name(bars[-1])} changes when the bars after "
                f"{self.bar_name(cut) if bars[-1] < cut else 'it'} are {how}. "
                + _USUAL_CAUSES.get(self.plugin.kind, _IN_PANDAS)
            )


def _cuts(values: Array, rng: np.random.Generator) -> list[int]:
    """Late bars, so that windows are full. Half are bars with a value other than 0, which a rare signal seldom has."""
    late = np.arange(len(values) // 2, len(values) - 1)
    active = late[np.nan_to_num(values[late]).reshape(len(late), -1).any(axis=1)]
    drawn = rng.permutation(active if len(active) else late)[: _CUTS // 2]
    # Neighbours, since a leak within weeks or blocks of bars does not show at a block's last bar.
    return list(dict.fromkeys([*drawn.tolist(), *late[-(_CUTS // 2) :].tolist()]))


def _changed_after(cut: int, values: Array, rng: np.random.Generator) -> Array:
    later = values[rng.integers(len(values), size=len(values) - cut - 1)]
    if values.dtype != bool:
        # Sizes change alike in every symbol and field, so that a high stays above its low.
        sizes = np.random.default_rng(cut).lognormal(0, 1, later.shape[:2] + (1,) * (values.ndim - 2))
        later = (later * sizes).astype(values.dtype)
    return np.concatenate([values[: cut + 1], later])


def _with_gaps(bars: list[int], values: Array) -> Array:
    values = values.copy()
    for k, bar in enumerate(bars if values.dtype != bool else ()):
        values[bar, k % values.shape[1] :: 2 * _GAPS] = np.nan
    return values


def _same(one: Any, other: Any) -> bool:
    return one.equals(other) if isinstance(one, pd.DataFrame | pd.Series) else np.array_equal(one, other)
