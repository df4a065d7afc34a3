"""The words of a search on one panel: atomic features, events, regimes and window lengths.

Each is a formula. Those that need a field which the panel lacks are simply absent.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from random import Random

from aqua_kit.errors import FormulaError, SettingsError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.plugins import has_too_short_a_window
from aqua_kit.formula.tree import Node, apply, number
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.columns import is_price
from aqua_kit.sandbox.evaluator import Evaluator

MAX_COMPLEXITY = 40
"""The most terms in a formula that a search writes by itself."""
_LADDER = (1, 2, 3, 5, 8, 10, 15, 20, 30, 40, 60, 90, 120, 180, 250, 360, 500, 750, 1_000, 1_500, 2_000)

# Other names for a field, and pieces that are no signal alone. The first definition that fits the panel is used.
_PIECES = {
    "traded": "quote_volume | quote_asset_volume | amount | close * volume",
    "tickets": "trades | count | number_of_trades",
    "interest": "open_interest | sum_open_interest",
    "market": "returns - normalize(returns)",
}
_FEATURES = {
    "move": "returns",
    "size_of_move": "abs(returns)",
    "gap": "open / ts_delay(close, 1) - 1",
    "body": "close / open - 1",
    "span": "high / low - 1",
    "upper_wick": "high / max(open, close) - 1",
    "lower_wick": "min(open, close) / low - 1",
    "finish": "(2 * close - high - low) / close",
    "above_vwap": "close / vwap - 1",
    "turnover": "log(traded + 1)",
    "activity": "volume / ts_mean(volume, {usual})",
    "turnover_change": "ts_delta(turnover, 1)",
    "imbalance": "2 * taker_buy_volume / volume - 1 | log(sum_taker_long_short_vol_ratio)",
    "ticket_size": "log(traded / tickets)",
    "interest_change": "ts_delta(log(interest), 1)",
    "carry": "basis | premium | premium_index | funding_rate",
    "crowding": "log(long_short_ratio) | log(count_long_short_ratio)",
}
_NAMES = _PIECES | _FEATURES
_MEASURES = {
    "move": "the return",
    "size_of_move": "the size of the move",
    "gap": "the opening gap",
    "body": "the open-to-close return",
    "span": "the high-low range",
    "upper_wick": "the upper wick",
    "lower_wick": "the lower wick",
    "finish": "the close's distance above the middle of its bar",
    "above_vwap": "the close's premium to VWAP",
    "turnover": "the value traded",
    "activity": "relative volume",
    "turnover_change": "the growth of the value traded",
    "imbalance": "net taker buying",
    "ticket_size": "the size of trades",
    "interest_change": "the growth of open interest",
    "carry": "the basis",
    "crowding": "the long-short ratio",
}
_BASELINES = {
    "price": "ts_sum(move, {horizon})",
    "volatility": "ts_std_dev(move, {usual})",
    "volume": "ts_mean(activity, {horizon})",
    "open_interest": "ts_sum(interest_change, {horizon})",
    "basis": "ts_delta(carry, {horizon})",
    "taker_flow": "ts_mean(imbalance, {horizon})",
}
_EVENTS = {
    "sell_off": "ts_zscore(move, {slow}) < -2",
    "surge": "ts_zscore(move, {slow}) > 2",
    "new_high": "ts_arg_max(close, {slow}) == 0",
    "new_low": "ts_arg_min(close, {slow}) == 0",
    "volume_burst": "ts_zscore(turnover, {slow}) > 2",
    "quiet_burst": "activity > 2 && ts_delay(ts_std_dev(move, {usual}) < ts_std_dev(move, {slow}), 1)",
    "open_interest_crash": "ts_zscore(interest_change, {slow}) < -3",
    "basis_spike": "abs(ts_zscore(carry, {slow})) > 2",
}
_REGIMES = {
    "turbulent_market": "ts_std_dev(market, {usual}) > ts_std_dev(market, {slow})",
    "rising_market": "ts_sum(market, {slow}) > 0",
}


class Vocabulary:
    def __init__(self, evaluator: Evaluator, own_events: Mapping[str, str], lacking: frozenset[str] = frozenset()):
        """`lacking` are operators, fields and plug-ins that the objective can't score."""
        self.lacking = lacking
        self.horizon, self.wide = evaluator.terms.label.horizon, evaluator.terms.method == "rank_ic"
        calendar = evaluator.calendar
        self.bar_size = calendar.bar_size
        longest = min(evaluator.train_bars // 4, max(250, 5 * calendar.bars_per_day, 20 * self.horizon))
        self.windows = tuple(n for n in _LADDER if n <= max(longest, 10))
        self.max_lookback = max(evaluator.train_bars // 3, 20)
        count = len(self.windows)
        self._spans = {
            "s": self.windows[: count * 2 // 5],
            "m": self.windows[3 : max(count * 3 // 4, 4)],
            "l": self.windows[max(count * 3 // 5, 4) :],
        }
        self._fixed = {
            "horizon": self.horizon,
            "usual": self.windows[count // 2],
            "slow": self.windows[count * 7 // 10],
        }
        if calendar.intraday and self.horizon + 1 < calendar.bars_per_day <= longest:
            day = round(calendar.bars_per_day)
            # The lag at which yesterday's window covers the hours that today's label will.
            self._fixed |= {"day": day, "yesterday": max(day - evaluator.terms.label.reach, 1)}

        self.fields = tuple(sorted(set(evaluator.language.fields) - evaluator.leaking_fields))
        self.language = evaluator.language.without(evaluator.leaking_fields)
        self._check_plugin_names()
        # In a template, `turnover` or `gap` is our word, whatever a user's field of that name holds.
        self._words = self.language.without(_NAMES)
        for name, node in self._available(_NAMES):
            self._words.names[name] = node
        self.features = {name: node for name, node in self._words.names.items() if name in _FEATURES}
        self.language = self.language.naming({k: it for k, it in self._words.names.items() if k not in self.fields})
        known = {field for node in self._words.names.values() for field in node.fields}
        brought = (f for f in self.fields if f not in known and not re.match("taker_|quote_", f))
        self.own_fields = {f: f"own_{f}" if f in _NAMES else f for f in brought}
        """Fields that the user brought and that no atomic feature reads, each with the name of its feature."""
        for f, name in self.own_fields.items():
            self.features[name] = self.language.parse(f"{f} / close - 1" if is_price(f) else f)
        own = {name: f"{f[:60]} over the close" if is_price(f) else f[:60] for f, name in self.own_fields.items()}
        self.plugin_features = {name: it for name, it in self.language.features.items() if self.allows(it)}
        self.features |= self.plugin_features
        self._words.names |= self.features
        own |= {it.name: it.meaning or it.name for it in self.language.plugins.of("feature")}
        self.measures = {name: (_MEASURES | own)[name] for name in self.features}
        """Each atomic feature in words."""
        self.baselines, self.regimes = dict(self._available(_BASELINES)), dict(self._available(_REGIMES))
        self.triggers, self.own_events = dict(self._available(_EVENTS)), tuple(own_events)
        for name, text in own_events.items():
            try:
                self.triggers[name] = self.language.parse(text)
            except FormulaError as error:
                raise SettingsError(f"mine.events.{name}:\n{error}") from None
        self.events = {
            name: apply("ts_max", t, literals=(max(2 * self.horizon, 5),)) for name, t in self.triggers.items()
        }
        """The bars just after each trigger."""

    def allows(self, formula: Node) -> bool:
        words = (node.operator.name if node.operator else node.text for node in formula.walk())
        return not self.lacking or self.lacking.isdisjoint(words)

    def is_sound(self, formula: Node) -> bool:
        """Whether a search may write it by itself."""
        fits = formula.complexity <= MAX_COMPLEXITY and formula.lookback <= self.max_lookback
        fits &= not (self.language.plugins and has_too_short_a_window(formula))
        return fits and bool(formula.fields) and not reads_price_level(formula) and self.allows(formula)

    def draw_windows(self, rng: Random) -> dict[str, int]:
        """A short (s), a medium (m) and a long (l) window, each longer than the one before."""
        windows, last = {}, 0
        for span, lengths in self._spans.items():
            windows[span] = last = rng.choice([n for n in lengths if n > last] or [2 * last])
        return windows

    def fill(self, template: str, rng: Random) -> Node | None:
        """A template as a formula, with {s}, {m} and {l} drawn. None if the panel lacks what it needs."""
        with suppress(FormulaError, KeyError):
            return self._parsed(template, rng, self._words)
        return None

    def around(self, template: str, rng: Random, formulas: Mapping[str, Node]) -> Node:
        """A template over these formulas and our own words. No field can be mistaken for one of them."""
        return self._parsed(template, rng, Language((), self.language.has_sectors, self._words.names | dict(formulas)))

    def centred(self, formula: Node) -> Node:
        """A formula on a bounded scale around 0, ready to be multiplied or switched off."""
        ranked = apply("rank", formula) if self.wide else apply("ts_rank", formula, literals=(self._fixed["slow"],))
        return apply("subtract", ranked, number(0.5))

    def standardized(self, formula: Node) -> Node:
        """Its z-score across symbols, or through time on a narrow panel."""
        return apply("zscore", formula) if self.wide else apply("ts_zscore", formula, literals=(self._fixed["slow"],))

    def gated(self, formula: Node, condition: Node) -> Node:
        return apply("if_else", condition, self.centred(formula), number(0))

    def _parsed(self, template: str, rng: Random, language: Language) -> Node:
        windows = {f"drawn_window_{span}": bars for span, bars in self.draw_windows(rng).items()}
        return language.parse(template.format(**self._fixed, **dict(zip(self._spans, windows, strict=True))), windows)

    def _check_plugin_names(self) -> None:
        for plugin in self.language.plugins.of("feature"):
            if plugin.name in _NAMES:
                raise plugin.fault(f"has a name that the search uses for its own. Rename it, as to my_{plugin.name}.")

    def _available(self, definitions: Mapping[str, str]) -> Iterator[tuple[str, Node]]:
        for name, choices in definitions.items():
            nodes = (self.fill(choice, Random(0)) for choice in choices.split(" | "))
            if node := next(filter(None, nodes), None):
                yield name, node


def ungated(formula: Node, condition: Node) -> Node:
    """The formula without the gate that switches it off outside a condition."""
    if formula.operator is None:
        return formula
    operands = [ungated(operand, condition) for operand in formula.operands]
    if formula.operator.name == "if_else" and operands[0] == condition:
        return operands[1]
    return apply(formula.operator, *operands, literals=formula.literals)
