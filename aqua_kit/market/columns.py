"""What a column is, going by its name. To read another spelling, add it here."""

import re
from types import MappingProxyType

PRICES = ("open", "high", "low", "close", "vwap")

_SPELLINGS = {
    "timestamp": "datetime date_time open_time date trade_date trading_date time day ts dt 日期 时间",
    "symbol": "ticker instrument code ts_code asset stock pair permno secid sym 股票代码 代码",
    "open": "open_price px_open o 开盘",
    "high": "high_price px_high h 最高",
    "low": "low_price px_low l 最低",
    "close": "close_price close_last last px_last price c 收盘",
    "volume": "vol px_volume v 成交量",
    "amount": "quote_volume quote_asset_volume traded_value dollar_volume money 成交额",
    "adj_close": "adjclose adjusted_close close_adj closeadj close_adjusted adjusted",
}
ROLES = MappingProxyType({role: (role, *spellings.split()) for role, spellings in _SPELLINGS.items()})
"""Each role's spellings, the surest first."""

# An adjustment encodes later splits and dividends, and a clock lets a search memorise dates.
_UNREADABLE = re.compile(
    r"(.*_)?(adj|adjust|adjustment|split|splits|dividends?|unnamed|[hq]fq)(_.*)?|.*adjusted.*|(un)?adj(open|high|low|close|vol|fac).*"
    r"|.*(open|high|low|close)(un)?adj|(cum_|price_)?factor|cfacpr|cfacshr|facpr|facshr|ajexdi|trfd"
    r"|(.*_)?(time|date|datetime|timestamp)(_.*)?|(open|close|trade|start|end|create|update)(time|date)|.*ed_at"
    r"|year|month|week|day|hour|minute|unix|epoch|ts|dt|index|id|ignore|capital_gains|"
)
_OTHER_PRICES = re.compile(r"(pre|prev|previous)_?(close|settle)|bid|ask|mid|last|settle(ment)?|twap|.*_price")


def identifier(header: object) -> str:
    """A header as formulas spell it: `Adj Close` is `adj_close`, and `closeTime` is `close_time`."""
    words = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})", "_", str(header))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def field_name(header: str) -> str:
    """An identifier that can start a formula: `52w High` is `_52w_high`."""
    return re.sub(r"^(?=\d)", "_", identifier(header))


def is_price(field: str) -> bool:
    return field in PRICES or bool(_OTHER_PRICES.fullmatch(field))


def is_readable(name: str) -> bool:
    """Whether a search may read a column of this name."""
    return not _UNREADABLE.fullmatch(name)


def counts_shares(field: str) -> bool:
    """Whether a field is a volume in shares or coins, as opposed to money."""
    return field.endswith("volume") and "quote" not in field and field not in ROLES["amount"]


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
