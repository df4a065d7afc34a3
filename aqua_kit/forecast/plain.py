"""Plain features: well-known effects of price and volume, which no search had to find."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from aqua_kit.errors import FormulaError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.columns import PRICES, counts_shares, is_price

# One missing bar blanks a whole window, so these stand in for the fields over a short halt.
_CLOSE = "ts_backfill(close, 20)"
_RETURN = f"({_CLOSE} / ts_delay({_CLOSE}, 1) - 1)"
_VOLUME = "ts_backfill(volume, 20)"
_VALUE = "ts_backfill(close * volume, 20)"
_GAP = f"ts_backfill(open / ts_delay({_CLOSE}, 1) - 1, 20)"
_BODY = "ts_backfill(close / open - 1, 20)"
_RANGE = "ts_backfill(high / low - 1, 20)"
_UPPER = "ts_backfill(high / max(open, close) - 1, 20)"
_LOWER = "ts_backfill(min(open, close) / low - 1, 20)"
_LATE = "ts_backfill(close / vwap - 1, 20)"
_TAKEN = "ts_backfill(taker_buy_volume / volume, 20)"
_OWN = f"normalize({_RETURN})"
_MARKET = f"({_RETURN} - {_OWN})"


def _change(bars: int) -> str:
    return f"({_CLOSE} / ts_delay({_CLOSE}, {bars}) - 1)"


_OF_ONE_SYMBOL = (
    # Reversal and momentum
    *(_change(n) for n in (1, 2, 3, 5, 10, 20, 60, 120)),
    f"ts_delay({_CLOSE}, 20) / ts_delay({_CLOSE}, 240) - 1",
    *(f"ts_mean({_RETURN}, {n}) / ts_std_dev({_RETURN}, {m})" for n, m in ((1, 20), (5, 20), (20, 20), (120, 120))),
    *(f"close / ts_mean({_CLOSE}, {n})" for n in (5, 20)),
    *(f"close / ts_max({_CLOSE}, {n})" for n in (20, 60, 240)),
    *(f"close / ts_min({_CLOSE}, {n})" for n in (20, 240)),
    f"ts_mean(sign({_RETURN}), 60)",
    # Volatility and lottery-like returns
    *(f"ts_std_dev({_RETURN}, {n})" for n in (5, 20, 60)),
    f"ts_std_dev({_RETURN}, 10) / ts_std_dev({_RETURN}, 60)",
    f"ts_max({_RETURN}, 20)",
    f"ts_min({_RETURN}, 20)",
    f"ts_mean({_RETURN} ^ 3, 60) / ts_std_dev({_RETURN}, 60) ^ 3",
    # The parts of a bar
    *(f"ts_mean({part}, {n})" for part in (_GAP, _BODY, _UPPER, _LOWER, _LATE) for n in (1, 5, 20)),
    f"ts_mean({_GAP}, 120)",
    f"ts_mean(abs({_GAP}), 20)",
    *(f"ts_mean({_RANGE}, {n})" for n in (1, 20)),
    f"{_RANGE} / ts_mean({_RANGE}, 20)",
    "(close - low) / (high - low)",
    # Volume and liquidity
    *(f"ts_mean({_VOLUME}, {n}) / ts_mean({_VOLUME}, {m})" for n, m in ((1, 5), (1, 20), (5, 60), (20, 240))),
    *(f"log(ts_mean({_VALUE}, {n}) + 1)" for n in (1, 20, 120)),
    f"ts_std_dev({_VOLUME}, 20) / ts_mean({_VOLUME}, 20)",
    f"log(ts_mean(abs({_RETURN}), 20) / ts_mean({_VALUE}, 20))",
    *(f"ts_corr({_CLOSE}, {_VOLUME}, {n})" for n in (10, 60)),
    f"ts_corr({_RETURN}, {_VOLUME}, 20)",
    *(f"ts_sum({_RETURN} * {_VOLUME}, {n}) / ts_sum({_VOLUME}, {n})" for n in (5, 20)),
    *(f"ts_mean({_TAKEN}, {n})" for n in (1, 5, 20)),
)
_ACROSS_SYMBOLS = (
    f"ts_covariance({_RETURN}, {_MARKET}, 60) / ts_std_dev({_MARKET}, 60) ^ 2",
    f"ts_corr({_RETURN}, {_MARKET}, 60)",
    f"ts_std_dev({_OWN}, 20)",
    *(f"group_neutralize({_change(n)}, sector)" for n in (5, 20)),
    *(f"{_change(n)} - group_neutralize({_change(n)}, sector)" for n in (1, 20)),
)
_SIZES = (
    *(f"zscore({_change(n)})" for n in (1, 5, 20)),
    f"{_RETURN} / ts_std_dev({_RETURN}, 60)",
    f"2 * log({_VOLUME} / ts_mean({_VOLUME}, 20))",
    "4 * (close - low) / (high - low) - 2",
    *(f"ts_mean({_MARKET}, {n}) / ts_std_dev({_MARKET}, 60) * {root}" for n, root in ((1, 1), (4, 2), (16, 4))),
)


def shortened(formula: str) -> str:
    """For a reader: without the filling of prices and volume over halts."""
    return formula.replace(_RETURN[1:-1], "returns").replace(_CLOSE, "close").replace(_VOLUME, "volume")


def size_formulas(language: Language) -> list[Node]:
    """Features for what ranks discard: the size of a move, and the market's own move. They are standardised already."""
    return list(parsed(_SIZES, language))


def plain_formulas(language: Language, wide: bool) -> list[Node]:
    """Those that the fields allow. Any other field gives its level and its change."""
    formulas = list(parsed([*_OF_ONE_SYMBOL, *_ACROSS_SYMBOLS * wide], language))
    read = {field for formula in formulas for field in formula.fields} | {*PRICES, "volume", "returns"}
    for field in sorted(set(language.fields) - read):
        if not field.startswith(("taker_", "quote_")):
            level = f"({field} / close)" if is_price(field) else f"({field} * close)" if counts_shares(field) else field
            texts = [*[level] * wide, f"ts_zscore({level}, 60)", f"ts_zscore(ts_delta({level}, 1), 20)"]
            formulas += parsed(texts, language)
    return [formula for formula in dict.fromkeys(formulas) if not reads_price_level(formula)]


def parsed(texts: Iterable[str], language: Language) -> Iterator[Node]:
    for text in texts:
        with suppress(FormulaError):  # it needs a field that the panel lacks
            yield language.parse(text)
