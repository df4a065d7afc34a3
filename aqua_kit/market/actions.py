"""Corporate actions: splits, dividends and delistings, turned into the prices that a holder's return follows."""

from types import MappingProxyType

from aqua_kit.storage import Record

_SPELLINGS = {
    "adj_factor": "factor adjfactor adjust_factor adjustfactor adjustment_factor price_factor cum_factor "
    "cum_adj_factor cumadjfactor accumadjfactor accum_adj_factor ex_cum_factor hfq_factor backadjustfactor s_dq_adjfactor "
    "复权因子 后复权因子 累计复权因子",
    "adj_divisor": "cfacpr dlycumfacpr ajexdi ajexm qfq_factor",
    "adj_reinvested": "trfd trfm",
    "split_ratio": "split splits stock_split stock_splits split_factor splitfactor split_coefficient splitratio",
    "split_new_shares": "facpr",
    "dividend": "dividends div_cash divcash cash_dividend dividend_amount ex_dividend divamt divd dlyorddivamt",
    "dividend_extra": "capital_gains dlynonorddivamt",
    "adj_delisting_return": "dlret delret del_ret delisting_return",
    "adj_upper_limit": "high_limit up_limit limit_up upper_limit highlimit 涨停价",
    "adj_lower_limit": "low_limit down_limit limit_down lower_limit lowlimit 跌停价",
}
ACTIONS = tuple(_SPELLINGS)
CRSP_RETURNS = ("ret", "dlyret", "dly_ret", "mthret", "mth_ret")
_COLUMNS = MappingProxyType({it: column for column, names in _SPELLINGS.items() for it in (column, *names.split())})


class Adjustments(Record):
    """The card's word on corporate actions, where the data leaves them open."""


def action_column(name: str) -> str | None:
    """The column of `Rows` that a header's field name fills, if it tells of a corporate action. None is a field."""
    return name if name in CRSP_RETURNS else _COLUMNS.get(name)
