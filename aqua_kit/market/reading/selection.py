"""Which rows of a table of bars are read."""

from dataclasses import replace

from aqua_kit.errors import some
from aqua_kit.market.card import Card
from aqua_kit.market.columns import SERIES, identifier
from aqua_kit.market.reading.cells import read_words
from aqua_kit.market.reading.inference import Inference
from aqua_kit.market.reading.tables import Table

_NSE_SHARES = ("EQ", "BE", "BZ", "SM", "ST", "SZ")
"""A share is in one of these at a time. It moves from EQ to BE or BZ when in trouble, so EQ alone would hide losses."""


def selected(table: Table, card: Card, notes: dict[str, str]) -> Table:
    """The rows that the card keeps. By default, NSE's bonds, warrants and block deals are left out."""
    headers = {identifier(header): header for header in table.cells}
    wanted = {headers[identifier(name)]: kept for name, kept in card.keep.items() if identifier(name) in headers}
    for header, kept in wanted.items():
        table = replace(table, cells=table.cells[read_words(table, header).isin(kept)])
        notes[f"(rows by {header})"] = f"only {some(kept, 12)}, by the card"
    for header in (headers[name] for name in SERIES if name in headers and headers[name] not in wanted):
        series = read_words(table, header)
        if "EQ" in series and not (shares := series.isin(_NSE_SHARES)).all():
            inference = Inference(
                "the series are NSE's", "Set the card key `keep`.", shares[shares], series[shares] == "EQ"
            )
            table = replace(table, cells=table.cells[shares], inferences=[inference])
            notes[f"(rows by {header})"] = f"only NSE's series of shares: {some(_NSE_SHARES, 12)}"
    return table
