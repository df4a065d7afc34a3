"""What is frozen of a forecast: its inputs, learners, horizons and refit schedule. It holds no fitted weight."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import Self

import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from aqua_kit.errors import DataError, SettingsError, some
from aqua_kit.forecast.plain import plain_formulas, size_formulas
from aqua_kit.forecast.target import horizons_around
from aqua_kit.formula.parser import Language
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.calendar import YEAR, moment
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Method
from aqua_kit.plugins.plugin import PREFIX
from aqua_kit.storage import Record

PLAIN, TREES, NETWORK = "plain", "trees", "network"
"""The group of the plain features, and the parts of a forecast that the trees and the network give."""
FEATURES = "plug-in features"
FIRST_SHARE = 0.3
"""The fraction of the development bars that come before the first forecast."""
_REFITS, _MIN_REFIT_BARS, _MIN_LEARNED_BARS = 40, 20, 20
_MIN_LOOKBACK = 40
"""Plain features that read no more bars are kept, however short the panel."""
_MAX_TREE_AGE = 0.3
"""As a share of the development bars."""


class Input(Record):
    name: str
    group: str
    formula: str
    chosen_until: str | None = None
    """The time of the last bar that was read to choose it. The forecast uses it only after that."""
    scaled: bool = False
    """Whether it is standardised already. Any other is ranked across symbols or, for timing, z-scored through time."""


class Recipe(Record):
    format: int = 1
    method: Method
    inputs: list[Input] = Field(min_length=1)
    horizons: list[PositiveInt] = Field(min_length=1)
    """In bars. The target is the sum of each one's return a bar."""
    min_bars: PositiveInt
    """The least history. The first forecast is at the last of these bars."""
    anchor: str
    """The last bar of development."""
    refit_seconds: PositiveFloat
    """Ridge is refitted at the first bar of each period of this length, counted both ways from `anchor`."""
    tree_refits: list[str]
    """The trees are refitted after each of these times and after `anchor`, and from there once in `tree_periods`."""
    tree_periods: PositiveInt = 8
    penalties: list[PositiveFloat] = Field([0.003, 0.05, 1.0], min_length=1)
    tree_rounds: PositiveInt = 100
    tree_rows: PositiveInt = 700_000
    """The most that one fit of the trees draws."""
    network: bool = False
    """Whether the refitted network's signal is handed over, to be stacked beside ridge and the trees."""
    forecasters: list[str] = Field([])
    """Plug-ins, as `plugin/NAME`. Each is refitted with the trees, and stacked too."""
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _has_clear_names(self) -> Self:
        if repeated := [name for name, count in Counter(it.name for it in self.inputs).items() if count > 1]:
            raise ValueError(f"Each input needs a name of its own, and these are repeated: {some(repeated)}")
        if {TREES, NETWORK} & {*self.groups}:
            raise ValueError(
                f"No group may be called {TREES} or {NETWORK}, which name the learners' parts of the forecast"
            )
        return self

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(it.group for it in self.inputs))

    @property
    def mixers(self) -> list[str]:
        """The learners other than ridge. They mix their inputs, so their forecasts can't be split by input group."""
        return [TREES, *self.forecasters, *[NETWORK] * self.network]

    def plain(self) -> "Recipe":
        """The same recipe with plain features only, and no network or plug-in."""
        plain = [it for it in self.inputs if it.group == PLAIN]
        return self.model_copy(update={"inputs": plain, "network": False, "forecasters": []})


def make_recipe(
    development: Panel, label: Label, method: Method, language: Language, inputs: Sequence[Input] = (), seed: int = 0
) -> Recipe:
    """Plain and plug-in features, and `inputs`. Formulas that read a price level are left out.

    Only the panel's dates are read.
    `language` holds the fields that may be read: a formula among `inputs` that reads another is refused.
    The forecast starts at three tenths of the bars, which leaves a long record from which to measure its skill.
    """
    times, bars = development.times, len(development.times)
    horizons = horizons_around(label, bars)
    least = label.delay + horizons[-1] + _MIN_LEARNED_BARS
    wide = method == "rank_ic"
    sizes = size_formulas(language) if wide else []
    plain = [it for it in (*plain_formulas(language, wide), *sizes) if it.lookback <= max(bars * 2 // 5, _MIN_LOOKBACK)]
    inputs = [*(Input(name=PREFIX + name, group=FEATURES, formula=name) for name in language.features), *inputs]
    given = {it.name: language.parse(it.formula) for it in inputs}
    given = {name: formula for name, formula in given.items() if not reads_price_level(formula)}
    kept = [it for it in inputs if it.name in given]
    if not plain:
        raise SettingsError("No plain feature can be computed, since the forecast may not read `close`.")
    min_bars = 1 + max(int(FIRST_SHARE * bars), least, *(formula.lookback for formula in (*plain, *given.values())))
    require_bars(times, min_bars)
    return Recipe(
        method=method,
        inputs=[*(Input(name=it.text, group=PLAIN, formula=it.text, scaled=it in sizes) for it in plain), *kept],
        horizons=horizons,
        min_bars=min_bars,
        anchor=times[-1].isoformat(" "),
        tree_refits=_tree_refits(times, min_bars, kept),
        refit_seconds=round(max(bars // _REFITS, _MIN_REFIT_BARS) * YEAR / development.calendar.bars_per_year),
        forecasters=[it.setting for it in language.plugins.of("forecaster")],
        seed=seed,
    )


def _tree_refits(times: pd.DatetimeIndex, min_bars: int, inputs: Sequence[Input]) -> list[str]:
    """Trees are slow to fit, so they are refitted seldom, and where the bars that a search read end."""
    first, last = min_bars - 1, len(times) - 1
    chosen = (bars_through(it.chosen_until, times) - 1 for it in inputs if it.chosen_until)
    bars: list[int] = []
    for start, stop in pairwise(sorted({first, last, *(bar for bar in chosen if bar > first)})):
        count = ceil((stop - start) / (_MAX_TREE_AGE * len(times)))
        bars += [start + (stop - start) * k // count for k in range(count)]
    return [times[bar].isoformat(" ") for bar in bars[1:]]


def bars_through(time: str, times: pd.DatetimeIndex) -> int:
    return int(times.searchsorted(moment(time, times), side="right"))


def require_bars(times: pd.DatetimeIndex, least: int) -> None:
    if len(times) < least:
        raise DataError(
            f"Too little history: the data has {len(times):,} bars, and the forecast needs {least:,} to compute its "
            "inputs and fit itself. Give earlier bars too."
        )
