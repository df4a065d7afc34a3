"""A model's sealed inputs: formulas, each put on one scale with statistics of train alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.forecast.forecaster import Forecaster
from aqua_kit.forecast.learners import UNIT
from aqua_kit.forecast.plain import parsed, plain_formulas, size_formulas
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node, apply
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.calendar import seconds
from aqua_kit.market.grids import allocate, chunks
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.plugins.plugin import NO_PLUGINS, Plugins
from aqua_kit.storage import Record

# Raw bars, scaled so that they hold no price level. A network without a history reads the earlier ones as lags.
_BAR = ("close / open - 1", "open / ts_delay(close, 1) - 1", "high / close - 1", "low / close - 1")
_RETURN, _VOLUME = "returns", "log(volume / adv20)"
_LAGS = 5


def standard_formulas(language: Language, wide: bool, train_bars: int) -> list[Node]:
    """The plain and plug-in features, and the last raw bars. Those that train is too short for are left out."""
    bar = [*_BAR, *(f"normalize({it})" if wide else it for it in (_RETURN, _VOLUME))]
    raw = [_RETURN, _VOLUME, *bar, *(f"ts_delay({it}, {lag})" for it in bar[1:] for lag in range(1, _LAGS + 1))]
    plain = [comparable(formula, wide) for formula in plain_formulas(language, wide)]
    plain += [comparable(formula, wide) for formula in language.features.values() if not reads_price_level(formula)]
    formulas = [*parsed(raw, language), *plain, *size_formulas(language) * wide]
    return [formula for formula in formulas if formula.lookback <= max(train_bars * 2 // 5, 20)]


def comparable(formula: Node, wide: bool) -> Node:
    return apply("rank", formula) if wide else formula


@dataclass(frozen=True)
class Inputs:
    """A panel's features, one byte for each value. Windows are cut from it on demand."""

    values: NDArray[np.int8]
    """Bars × symbols × features. A missing value counts as the median."""
    present: Mask
    ticks: NDArray[np.int64]
    """Each bar's time since the epoch, in bar lengths."""
    minutes: NDArray[np.int64]
    """Of the week, on the market's clock."""
    symbols: NDArray[np.int64]
    """Each column's place among train's symbols, from 1; 0 for one that train lacks."""
    sectors: NDArray[np.int64]
    plugins: Plugins = NO_PLUGINS
    """The panel's, among which a network finds its blocks."""

    def until(self, stop: int) -> "Inputs":
        by_bar = {name: getattr(self, name)[:stop] for name in ("values", "present", "ticks", "minutes")}
        return replace(self, **by_bar)


class Feature(Record):
    formula: str
    centre: float
    scale: float


class FeatureSet(Record):
    features: list[Feature]
    symbols: list[str]
    sectors: list[str]
    bar_seconds: float

    @classmethod
    def fit(cls, formulas: Sequence[Node], train: Panel) -> "FeatureSet":
        """A formula that never varies on train is left out."""
        engine, present, features = Engine(train), _present(train), []
        engine.expect(formulas)
        for formula in dict.fromkeys(formulas):
            grid = engine.compute(formula)
            values = grid[present & ~np.isnan(grid)]
            if len(values) and values.min() < values.max():
                low, centre, high = np.quantile(values[:: len(values) // 200_000 + 1], [0.1, 0.5, 0.9])
                # For a normal variable this spread is its deviation, and outliers don't move it.
                scale = (high - low) / 2.563 or values.std(dtype=float)
                features.append(Feature(formula=formula.text, centre=float(centre), scale=float(scale)))
        listed = np.flatnonzero(present.any(axis=0))
        return cls(
            features=features,
            symbols=[train.symbols[j] for j in listed],
            sectors=sorted({sector for j in listed if (sector := train.sectors[j]) is not None}),
            bar_seconds=train.calendar.bar_seconds,
        )

    def formulas(self, panel: Panel) -> list[Node]:
        parse = Language.of(panel).parse
        return [parse(feature.formula) for feature in self.features]

    def inputs(self, panel: Panel) -> Inputs:
        engine, times = Engine(panel), panel.times
        formulas, columns = self.formulas(panel), allocate((len(self.features), *panel.shape), np.int8)
        engine.expect(formulas)
        for feature, formula, column in zip(self.features, formulas, columns, strict=True):
            grid = engine.compute(formula)
            with np.errstate(over="ignore"):
                scaled = (grid - np.float32(feature.centre)) / np.float32(feature.scale / UNIT)
            column[:] = np.nan_to_num(np.rint(np.clip(scaled, -127, 127)))
        values = allocate((*panel.shape, len(formulas)), np.int8)
        # In pieces that fit the cache.
        for first, stop in chunks(0, len(times), 8 * values[0].size):
            values[first:stop] = np.moveaxis(columns[:, first:stop], 0, -1)
        return Inputs(
            values=values,
            present=_present(panel),
            ticks=(seconds(times) // self.bar_seconds).astype(np.int64),
            minutes=np.asarray((times.day_of_week * 24 + times.hour) * 60 + times.minute, np.int64),
            symbols=pd.Index(self.symbols, dtype="str").get_indexer(panel.symbols) + 1,
            sectors=pd.Index(self.sectors, dtype="str").get_indexer(panel.sectors) + 1,
            plugins=panel.plugins,
        )


def _present(panel: Panel) -> Mask:
    return panel.universe & ~np.isnan(panel.grid("close"))


@dataclass(frozen=True)
class FeatureModel(Forecaster):
    """A forecaster that is a function of a feature set: ridge, trees or a network."""

    features: FeatureSet
    predict: Callable[[Inputs, int], Grid]
    """From the features of a panel, the signal from a given bar on."""
    window: int = 0
    """Earlier bars of features that one prediction reads."""

    def formulas(self, panel: Panel) -> list[Node]:
        return self.features.formulas(panel)

    def signal(self, panel: Panel) -> Grid:
        return self.predict(self.features.inputs(panel), 0)

    def lookback(self, panel: Panel) -> int:
        return super().lookback(panel) + self.window
