"""The columns that tell of corporate actions, by their vendors' names."""

from types import MappingProxyType
from typing import Literal

from pydantic import Field

from aqua_kit.storage import Record

_SPELLINGS = {
    # Adjusted price over traded price, or its inverse, for splits and dividends together.
    "adj_factor": "adjfactor adjust_factor adjustment_factor price_factor cum_factor cum_adj_factor "
    "cumadjfactor accumadjfactor accum_adj_factor ex_cum_factor hfq_factor qfq_factor backadjustfactor "
    "back_adjust_factor s_dq_adjfactor 复权因子 后复权因子 累计复权因子",
    "factor": "",  # Qlib's and JoinQuant's, which their prices include
    # What a traded price is divided by, for all later splits.
    "adj_divisor": "cfacpr dlycumfacpr dly_cum_fac_pr ajexdi ajexm",
    # Growth of a holding from reinvested dividends.
    "adj_reinvested": "trfd trfm",
    # Shares held after a split for each share before it, and the same less one.
    "split_ratio": "split splits stock_split stock_splits split_factor splitfactor split_coefficient splitratio",
    "split_new_shares": "facpr",
    "dividend": "dividends div_cash divcash cash_dividend cash_dividends cash_div dividend_amount ex_dividend divamt "
    "divd dlyorddivamt dly_ord_div_amt",
    "dividend_extra": "capital_gains dlynonorddivamt dly_non_ord_div_amt",
    "adj_delisting_return": "dlret delret del_ret delisting_return delist_return",
}
_COLUMNS = MappingProxyType({it: column for column, names in _SPELLINGS.items() for it in (column, *names.split())})
ACTIONS = tuple(_SPELLINGS)
"""The columns of `Rows` that hold corporate actions. None of them becomes a field."""

CRSP_RETURNS = ("ret", "dlyret", "dly_ret", "mthret", "mth_ret")
RETURNS = (
    *CRSP_RETURNS,
    *("total_return", "total_returns", "returns", "return", "daily_return", "dretwd"),
    *("log_return", "log_returns", "log_ret", "pct_chg", "pctchg", "pct_change", "change_pct", "s_dq_pctchange"),
)
PREVIOUS_CLOSES = ("pre_close", "preclose", "prev_close", "previous_close")
"""In China, the previous close less that day's dividend and bonus shares."""

Treatment = Literal["apply", "included"]


class Adjustments(Record):
    """The card's word on corporate actions, where the data leaves them open."""

    factor: Treatment | None = Field(
        None, description="The adjustment factor: `apply` it, or it is already `included` in the prices. Null: detect"
    )
    splits: Treatment | None = Field(
        None, description="Splits: `apply` them, or they are already `included` in the prices. Null: detect"
    )
    dividends: Treatment | None = Field(
        None, description="Dividends: `apply` them, or they are already `included` in the prices. Null: detect"
    )


def action_column(name: str) -> str | None:
    """The column of `Rows` that a header's field name fills, if it tells of a corporate action."""
    return name if name in CRSP_RETURNS else _COLUMNS.get(name)
