"""A model's sealed inputs: formulas, each put on one scale with statistics of train alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import FormulaError
from aqua_kit.forecast.forecaster import Forecaster
from aqua_kit.forecast.learners import UNIT
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node, apply
from aqua_kit.market.calendar import seconds
from aqua_kit.market.columns import PRICES, is_price
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.storage import Record

# These are used as they are. The rest are ranked across symbols, where there are enough.
_THROUGH_TIME = [
    "returns / ts_std_dev(returns, 20)",
    "log(volume / adv20)",
]
_MARKET = "returns - normalize(returns)"
_RANKED = [
    *(f"ts_sum(returns, {n})" for n in (1, 3, 6, 12, 24, 60, 240)),
    *(f"ts_std_dev(returns, {n})" for n in (6, 20, 60)),
    "ts_mean(returns, 20) / ts_std_dev(returns, 20)",
    "ts_max(returns, 20)",
    "ts_min(returns, 20)",
    "close / ts_max(close, 60)",
    "close / ts_min(close, 20)",
    "group_neutralize(ts_sum(returns, 5), sector)",
    *(f"ts_mean({x}, {n})" for x in ("open / ts_delay(close, 1) - 1", "high / low - 1") for n in (1, 20)),
    "close / open - 1",
    "high / max(open, close) - 1",
    "min(open, close) / low - 1",
    "close / vwap - 1",
    "adv5 / adv60",
    *(f"log(ts_mean(close * volume, {n}) + 1)" for n in (1, 20)),
    "ts_std_dev(volume, 20) / adv20",
    "ts_corr(close, volume, 10)",
    "ts_corr(returns, volume, 20)",
    "log(ts_mean(abs(returns), 20) / ts_mean(close * volume, 20))",
    *(f"ts_mean(taker_buy_volume / volume, {n})" for n in (1, 6)),
]


def standard_formulas(language: Language, wide: bool, train_bars: int) -> list[Node]:
    """Those that the fields allow and that train is long enough for. Any other field gives its level and its change."""
    ranked = list(_parsed(_RANKED, language))
    read = {field for formula in ranked for field in formula.fields} | {*PRICES, "volume"}
    plain = [*_THROUGH_TIME, *[_MARKET] * wide]
    for field in sorted(set(language.fields) - read):
        if is_price(field):
            ranked += _parsed([f"{field} / close - 1"], language)
        elif not field.startswith(("taker_", "quote_")):
            ranked += _parsed([field if wide else f"ts_zscore({field}, 60)"], language)
            plain.append(f"ts_zscore(ts_delta({field}, 1), 20)")
    formulas = [*_parsed(plain, language), *(comparable(formula, wide) for formula in ranked)]
    return [formula for formula in formulas if formula.lookback <= max(train_bars // 5, 20)]


def comparable(formula: Node, wide: bool) -> Node:
    return apply("rank", formula) if wide else formula


def _parsed(texts: Iterable[str], language: Language) -> Iterator[Node]:
    for text in texts:
        with suppress(FormulaError):  # it needs a field that the panel lacks
            yield language.parse(text)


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
        values = np.empty((*panel.shape, len(self.features)), np.int8)
        for k, (feature, formula) in enumerate(zip(self.features, self.formulas(panel), strict=True)):
            grid = engine.compute(formula)
            with np.errstate(over="ignore"):
                scaled = (grid - np.float32(feature.centre)) / np.float32(feature.scale / UNIT)
            values[..., k] = np.nan_to_num(np.rint(np.clip(scaled, -127, 127)))
        return Inputs(
            values=values,
            present=_present(panel),
            ticks=(seconds(times) // self.bar_seconds).astype(np.int64),
            minutes=np.asarray((times.day_of_week * 24 + times.hour) * 60 + times.minute, np.int64),
            symbols=pd.Index(self.symbols, dtype="str").get_indexer(panel.symbols) + 1,
            sectors=pd.Index(self.sectors, dtype="str").get_indexer(panel.sectors) + 1,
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
