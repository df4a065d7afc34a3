"""CRSP's conventions: signs that are flags, codes for missing returns, and a row for each distribution."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.columns import identifier
from aqua_kit.market.reading.tables import Table

_SIGNED = ("prc", "bidlo", "askhi", "openprc", "altprc", "dlyprc", "mthprc")
_RETURNS = ("ret", "retx", "dlret", "dlretx", "dlyret", "dlyretx", "mthret", "mthretx", "delret")
_MISSING_RETURNS = (-44, -55, -66, -77, -88, -99)


def has_letter_codes(header: str) -> bool:
    """Whether a lone letter in this column says why the value is missing."""
    return identifier(header) in (*_RETURNS, "siccd")


def decoded(header: str, name: str, values: NDArray[np.float64], by_permno: bool) -> NDArray[np.float64]:
    """A minus sign marks a quote on a day with no trade. Beside a PERMNO, it does so under any header."""
    if identifier(header) in _SIGNED or (by_permno and name in ("close", "high", "low")):
        return np.abs(values)
    if identifier(header) in _RETURNS or (by_permno and name in ("returns", "adj_delisting_return")):
        return np.where(np.isin(values, _MISSING_RETURNS), np.nan, values)
    return values


def with_events(
    values: dict[str, NDArray[np.float64]], table: Table, times: pd.DatetimeIndex, symbols: pd.Categorical
) -> dict[str, NDArray[np.float64]]:
    """The values with each day's distributions combined, and delisting returns in their own column."""
    headers, values = {identifier(header): header for header in table.cells}, dict(values)
    if events := [name for name, it in (("dividend", "divamt"), ("split_new_shares", "facpr")) if it in headers]:
        # The day's row is repeated for each. Rows that agree in all of these are copies of one distribution.
        marks = {it: table.cells[headers[it]].array for it in ("distcd", "paydt") if it in headers}
        events = [name for name in events if name in values]
        rows = pd.DataFrame({"time": times, "symbol": symbols.codes} | marks | {it: values[it] for it in events})
        rows = rows.dropna(how="all", subset=events)
        copies = rows.duplicated()
        for name in events:
            amounts, days = rows[name].mask(copies), [rows["time"], rows["symbol"]]
            if name == "dividend":
                combined = amounts.groupby(days).transform("sum", min_count=1)
            else:
                combined = (1 + amounts).groupby(days).transform("prod", min_count=1) - 1
            values[name] = values[name].copy()
            values[name][rows.index] = combined
    for flag, name in (("dlydelflg", "dlyret"), ("mthdelflg", "mthret")):
        if flag in headers and {name, "close"} <= values.keys() and "adj_delisting_return" not in values:
            # The newer format gives a delisting a row of its own, which has a price only if the stock traded on.
            paid_out = (table.cells[headers[flag]] != "N").to_numpy(bool, na_value=False) & ~(values["close"] > 0)
            paid_out &= table.cells[headers[flag]].notna().to_numpy()
            values["adj_delisting_return"] = np.where(paid_out, values[name], np.nan)
            values[name] = np.where(paid_out, np.nan, values[name])
    return values
