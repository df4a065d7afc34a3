"""What a column is, going by its name. To read another spelling, add it here."""

import re
from types import MappingProxyType

PRICES = ("open", "high", "low", "close", "vwap")

_SPELLINGS = {
    "timestamp": "datetime date_time open_time date trade_date trading_date time day ts dt",
    "symbol": "ticker instrument code ts_code asset stock pair permno secid sym",
    "open": "open_price px_open o",
    "high": "high_price px_high h",
    "low": "low_price px_low l",
    "close": "close_price close_last last px_last price c",
    "volume": "vol px_volume v",
    "amount": "quote_volume quote_asset_volume traded_value dollar_volume money",
    "adj_close": "adjclose adjusted_close close_adj close_adjusted adjusted",
}
ROLES = MappingProxyType({role: (role, *spellings.split()) for role, spellings in _SPELLINGS.items()})
"""Each role's spellings, the surest first."""

# An adjustment encodes later splits and dividends, and a clock lets a search memorise dates.
_UNREADABLE = re.compile(
    r"(.*_)?(adj|adjust|adjusted|adjustment|split|splits|dividends?|unnamed)(_.*)?|adj(open|high|low|close|vol|factor).*"
    r"|(.*_)?(time|date|datetime|timestamp)(_.*)?|(.fq_|cum_|price_)?factor"
    r"|year|month|week|day|hour|minute|unix|epoch|ts|dt|index|id|ignore|capital_gains|"
)


def identifier(header: object) -> str:
    """A header as formulas spell it: `Adj Close` is `adj_close`, and `closeTime` is `close_time`."""
    words = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})", "_", str(header))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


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
            if spelling in by_name and by_name[spelling] not in roles.values() and (spelling[1:] or letters_are_roles):
                roles.setdefault(role, by_name[spelling])
    return roles
