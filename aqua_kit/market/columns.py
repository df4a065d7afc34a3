"""What a column is, going by its name. To read another spelling, add it here."""

import re
import unicodedata
from types import MappingProxyType

PRICES = ("open", "high", "low", "close", "vwap")

PERMANENT_IDS = (
    *("permno", "lpermno", "permaticker", "secid", "gvkey"),
    *("fsym_id", "infocode", "security_id", "composite_figi", "figi"),
)
"""They name the symbols of bars that also have tickers, since a ticker can change or pass to another company."""
TIMES_OF_DAY = ("time", "时间", "時間", "hora", "heure", "uhrzeit", "zeit")
SERIES = ("series", "scty_srs", "sctysrs")
BLANK = (
    r"(?i)[#@<]?n/?a>?|#n/a.*|nan|nat|n[./][admv]\.?|nm|k\.a\.|null|none|nil|missing|\\n|\$*er:.*"
    r"|\.[a-z]?|[-–—]+|-?inf(inity)?"
)
"""The marks for a value that is not available, once spaces are removed."""

_SPELLINGS = {
    "timestamp": "datetime date_time open_time date trade_date trading_date dates tradedate dlycaldt mthcaldt caldt "
    "traddt trddt trade_dt date1 dtyyyymmdd time day ts dt datadate 日期 交易日期 时间 exchange_date gmt_time "
    "local_time datum fecha data дата tarih ngày 日付 날짜 일자 t",
    "symbol": "ticker instrument code ts_code asset stock pair sym ric tic tckr_symb tckrsymb stkcd s_info_windcode "
    f"order_book_id 股票代码 证券代码 代码 {' '.join(PERMANENT_IDS)}",
    "open": "open_price px_open o 开盘 开盘价 openprc dlyopen prcod opnpric opnprc s_dq_open abertura apertura "
    "eröffnung eröffn erster ouverture ouv otwarcie открытие откр aç\u0131l\u0131ş 開盤 開盤價 始値 시가",
    "high": "high_price px_high h 最高 最高价 askhi dlyhigh prchd prchm hghpric hiprc s_dq_high máxima máximo hoch "
    "plus_haut massimo najwyzszy максимум макс yüksek 最高價 高値 고가",
    "low": "low_price px_low l 最低 最低价 bidlo dlylow prcld prclm lwpric loprc s_dq_low mínima mínimo tief "
    "plus_bas minimo najnizszy минимум мин düşük 最低價 安値 저가",
    "close": "close_price closing_price close_last last last_price px_last price c 收盘 收盘价 prc dlyprc mthprc "
    "dlyclose prccd prccm clspric clsprc s_dq_close fechamento cierre último schlusskurs schluss zuletzt clôture "
    "dernier chiusura ultimo zamkniecie закрытие цена kapan\u0131ş şimdi 收盤 收盤價 終値 종가",
    "volume": "vol px_volume v 成交量 dlyvol mthvol cshtrd cshtrm tottrdqty ttl_trd_qnty ttltradg_vol ttltradgvol "
    "dnshrtrd s_dq_volume volumen wolumen объём объем hacim 出来高 거래량",
    "amount": "quote_volume quote_asset_volume traded_value dollar_volume money 成交额 dlyprcvol tottrdval ttltrfval "
    "dnvaltrd",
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
        r"\d{4}\.\d\d\.\d\d,\d\d:[\d:]+(,[\d.]+){5}": "date time open high low close volume",
        r"(\d{4}\.\d\d\.\d\d( [\d:]+)?|\d{8} \d{6})(,[\d.]+){5}": "date open high low close volume",
        r"\d{4}\.\d\d\.\d\d( [\d:]+)?(,[\d.]+){4},\d+,\d+": "date open high low close volume ignore",
    }
)
"""The columns of a file with no header, by the shape of its first row: Binance's klines, Qlib's instruments, and the
bars of MetaTrader, HistData and NinjaTrader. Other shapes could have the close before the open."""

# An adjustment encodes later splits and dividends, and a clock lets a search memorise dates.
_UNREADABLE = re.compile(
    r"(.*_)?(adj|adjust|adjustment|split|splits|dividends?|unnamed|[hq]fq)(_.*)?|.*adjusted.*|(un)?adj(open|high|low|close|vol|fac).*"
    r"|.*(open|high|low|close)(un)?adj|(cum_|price_)?factor|cfacpr|cfacshr|facpr|facshr|ajexdi|trfd"
    r"|cum_?adj.*|div_?cash|.*复权.*|(dly|mth)(cum)?fac(prc?|shr)"
    # Identifiers, and what CRSP tells of distributions and of a delisting to come.
    rf"|{'|'.join(PERMANENT_IDS)}|ticker|tic|permco|iid|(n|hdr)?cusip9?|isin|sedol|cik|issuno|fin_?instrm_?id"
    r"|distcd|acperm|accomp|dis(divamt|facpr|facshr|seqnbr|permno|permco)|hexcd|hsic(cd|mg|ig)"
    r"|dl(stcd|amt|prc|retx)|nwperm|nwcomp|del(divamt|dtprc|nextprc|permno|permco)"
    r"|f?year|quarter|month|week|(trade_?)?day|hour|minute|unix|epoch|ts|dt|index|level_\d|row|id|ignore|capital_gains|"
)
_TIMES = re.compile(
    r"(.*_)?(time|date|datetime|timestamp)(_.*)?|(open|close|trade|start|end|create|update|data|report|ann)(time|date)"
    r"|.*ed_at|filed|announced|published|yyyymm(dd)?|.*日期"
    r"|(nameen|nameend|name|shrend|shrs|next|dlp|dlst|dclr|pay|rcrd|ex|altprc|cal|biz|xpry)dt"
    r"|(dly|mth|dis|del|sec|shr)\w*dt"
)
_FATES = re.compile(
    r"(.*_)?(status|(is_?)?(active|alive|dead|listed|(de|un)listed)|delist\w*|survivor|is_?actively_?trading)(_.*)?"
    r"|costat|secstat|dlrsni?|security_?active_?flg|del_?(action|status|reason|payment)_?type|.*(上市状态|退市).*"
)
_LATER = "(next|fwd|forward|future)"
_LABELS = re.compile(
    rf"(.*_)?({_LATER}_?(\d+[a-z]?_|day_)?(ret|returns?|close|open)|(ret|returns?)_?(\d+[a-z]?_)?{_LATER})([_\d].*)?"
    r"|(target|label)(_?\d+[a-z]?)?"
)
_OTHER_PRICES = re.compile(
    r"(pre|prev|previous)_?(close|settle)|(dly)?(bid|ask)|mid|last|settle(ment)?|twap|.*_price"
    r"|dlyclose|(dly|mth)prev_?prc|altprc|(last|prvs_?clsg|sttlm)_?pric"
)


def identifier(header: object) -> str:
    """A header as formulas spell it: `Adj Close` is `adj_close`, and `closeTime` is `close_time`."""
    words = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})|^\d\. ", "_", unicodedata.normalize("NFC", str(header)))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def field_name(header: str) -> str:
    """An identifier that can start a formula: `52w High` is `_52w_high`."""
    name = identifier(header)
    return _TRANSLATED.get(name, re.sub(r"^(?=\d)", "_", name))


def group_name(field: str) -> str:
    """What formulas call a column of text. To them, `market` is every symbol."""
    return "market_group" if field == "market" else field


def is_price(field: str) -> bool:
    return field in PRICES or bool(_OTHER_PRICES.fullmatch(field))


def is_readable(name: str) -> bool:
    """Whether a search may read a column of this name."""
    return not (_UNREADABLE.fullmatch(name) or names_a_time(name))


def names_a_time(name: str) -> bool:
    return bool(_TIMES.fullmatch(name))


def names_an_index(header: str) -> bool:
    """Whether a header is what pandas writes over an index that has no name."""
    return identifier(header).startswith(("unnamed", "index", "level"))


def names_a_label(field: str) -> bool:
    """Whether a field says that it holds later prices. At another horizon than the study's, its IC may not show it."""
    return bool(_LABELS.fullmatch(field))


def names_a_fate(field: str) -> bool:
    """Whether a column of text says which symbols still trade. Vendors copy today's answer to every row."""
    return bool(_FATES.fullmatch(field))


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
    by_name = {re.sub("_[元股手]$", "", name): header for name, header in by_name.items()} | by_name  # Wind's units
    # One letter could as well be a ticker in a wide table: C, V and L are.
    letters_are_roles = all(letter in by_name for letter in "ohlc")
    for role, spellings in ROLES.items():
        for spelling in spellings:
            if (
                spelling in by_name
                and by_name[spelling] not in roles.values()
                and (spelling not in list("ohlcvt") or letters_are_roles)
            ):
                roles.setdefault(role, by_name[spelling])
    return roles
