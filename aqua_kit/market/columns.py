"""What a column is, going by its name. To read another spelling, add it here."""

import re
from types import MappingProxyType

PRICES = ("open", "high", "low", "close", "vwap")

_SPELLINGS = {
    "timestamp": "datetime date_time open_time date trade_date trading_date time day ts dt datadate 日期 交易日期 时间",
    "symbol": "ticker instrument code ts_code asset stock pair permno secid sym ric 股票代码 证券代码 代码",
    "open": "open_price px_open o 开盘 开盘价",
    "high": "high_price px_high h 最高 最高价",
    "low": "low_price px_low l 最低 最低价",
    "close": "close_price closing_price close_last last last_price px_last price c 收盘 收盘价",
    "volume": "vol px_volume v 成交量",
    "amount": "quote_volume quote_asset_volume traded_value dollar_volume money 成交额",
    "adj_close": "adjclose adjusted_close close_adj closeadj close_adjusted adjusted",
}
ROLES = MappingProxyType({role: (role, *spellings.split()) for role, spellings in _SPELLINGS.items()})
"""Each role's spellings, the surest first."""

_TRANSLATED = {
    "成交额": "amount",
    "振幅": "amplitude",
    "涨跌幅": "pct_chg",
    "涨跌额": "change",
    "换手率": "turnover_rate",
    "前收盘": "pre_close",
    "行业": "sector",
    "taker_buy_base_volume": "taker_buy_volume",
    "taker_buy_base_asset_volume": "taker_buy_volume",
    "taker_buy_quote_asset_volume": "taker_buy_quote_volume",
}

KLINES = (
    "open_time open high low close volume close_time quote_volume count taker_buy_volume taker_buy_quote_volume ignore"
)
_DATE = r"\d{4}-?\d\d-?\d\d( [\d:]+)?"
HEADERLESS = MappingProxyType(
    {
        r"\d{13,16}(,[^,]+){5},\d{13,16}(,[^,]+){5}": KLINES,
        rf"[^,]+,{_DATE},{_DATE}": "symbol start end",
    }
)
"""The columns of a file with no header, by the shape of its first row: Binance's klines and Qlib's instruments."""

# An adjustment encodes later splits and dividends, and a clock lets a search memorise dates.
_UNREADABLE = re.compile(
    r"(.*_)?(adj|adjust|adjustment|split|splits|dividends?|unnamed|[hq]fq)(_.*)?|.*adjusted.*|(un)?adj(open|high|low|close|vol|fac).*"
    r"|.*(open|high|low|close)(un)?adj|(cum_|price_)?factor|cfacpr|cfacshr|facpr|facshr|ajexdi|trfd"
    r"|cum_?adj.*|div_?cash|.*复权.*"
    r"|f?year|quarter|month|week|(trade_?)?day|hour|minute|unix|epoch|ts|dt|index|level_\d|row|id|ignore|capital_gains|"
)
_TIMES = re.compile(
    r"(.*_)?(time|date|datetime|timestamp)(_.*)?|(open|close|trade|start|end|create|update|data|report|ann)(time|date)"
    r"|.*ed_at|filed|announced|published|yyyymm(dd)?|.*日期"
)
_LATER = "(next|fwd|forward|future)"
_LABELS = re.compile(
    rf"(.*_)?({_LATER}_?(\d+[a-z]?_|day_)?(ret|returns?|close|open)|(ret|returns?)_?(\d+[a-z]?_)?{_LATER})([_\d].*)?"
    r"|(target|label)(_?\d+[a-z]?)?"
)
_OTHER_PRICES = re.compile(r"(pre|prev|previous)_?(close|settle)|bid|ask|mid|last|settle(ment)?|twap|.*_price")


def identifier(header: object) -> str:
    """A header as formulas spell it: `Adj Close` is `adj_close`, and `closeTime` is `close_time`."""
    words = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})|^\d\. ", "_", str(header))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def field_name(header: str) -> str:
    """An identifier that can start a formula: `52w High` is `_52w_high`."""
    name = identifier(header)
    return _TRANSLATED.get(name, re.sub(r"^(?=\d)", "_", name))


def is_price(field: str) -> bool:
    return field in PRICES or bool(_OTHER_PRICES.fullmatch(field))


def is_readable(name: str) -> bool:
    """Whether a search may read a column of this name."""
    return not (_UNREADABLE.fullmatch(name) or names_a_time(name))


def names_a_time(name: str) -> bool:
    return bool(_TIMES.fullmatch(name))


def names_a_label(field: str) -> bool:
    """Whether a field says that it holds later prices. At another horizon than the study's, its IC may not show it."""
    return bool(_LABELS.fullmatch(field))


def counts_shares(field: str) -> bool:
    """Whether a field is a volume in shares or coins, as opposed to money."""
    return field.endswith("volume") and "quote" not in field and field not in ROLES["amount"]


def is_flow(field: str) -> bool:
    """Whether a field adds up over time, as volume does."""
    return field.endswith("volume") or field in (*ROLES["amount"], "count", "trades", "number_of_trades", "turnover")


def assign_roles(headers: list[str], named: dict[str, str]) -> dict[str, str]:
    """The header that plays each role. `named` is the card's own assignment, which comes first."""
    by_name = {identifier(header): header for header in headers}
    roles = {identifier(role): by_name[identifier(h)] for role, h in named.items() if identifier(h) in by_name}
    # One letter could as well be a ticker in a wide table: C, V and L are.
    letters_are_roles = all(letter in by_name for letter in "ohlc")
    for role, spellings in ROLES.items():
        for spelling in spellings:
            if (
                spelling in by_name
                and by_name[spelling] not in roles.values()
                and (spelling not in list("ohlcv") or letters_are_roles)
            ):
                roles.setdefault(role, by_name[spelling])
    return roles
