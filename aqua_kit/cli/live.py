"""`aqua-kit orders` and `aqua-kit monitor`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from aqua_kit.cli.trust import Trust
from aqua_kit.market.facts import read_holdings
from aqua_kit.market.panel import Panel
from aqua_kit.market.reading.reader import read_like, read_panel
from aqua_kit.runtime import folder as at
from aqua_kit.views import terminal

Data = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", help="The study's bars with the new ones appended, read with its card. The default is data/."
    ),
]
AsOf = Annotated[
    str | None, typer.Option(metavar="DATE", help="Today's date or time. Data that ends long before it is refused.")
]
Checked = Annotated[
    str | None, typer.Option(metavar="DATE", help="You have checked that the jumps and gaps up to this date are real.")
]


def _bars(study: at.StudyFolder, data: str | None) -> Panel:
    return read_like(data, study / at.DATA) if data else read_panel(study / at.DATA)


def orders(
    capital: Annotated[float, typer.Option(help="Size of the portfolio, in the currency of the prices.")],
    holdings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file with the columns symbol and shares. The default is no holdings."),
    ] = None,
    data: Data = None,
    lot: Annotated[float | None, typer.Option(help="Lot size, in shares. The default is trade.lot.")] = None,
    as_of: AsOf = None,
    checked_until: Checked = None,
    trust: Trust = False,
) -> None:
    """Print, as CSV, the orders that take your holdings to the strategy's latest portfolio."""
    from aqua_kit.study.study import open_study

    study, held = at.StudyFolder.around(Path()), read_holdings(holdings) if holdings else {}
    panel = _bars(study, data)
    opened = open_study(study.folder, trust=trust)
    table = opened.orders(panel, held, capital, lot=lot, as_of=as_of, checked_until=checked_until)
    print(terminal.as_csv(table), end="")
    print(terminal.orders(table, panel), file=sys.stderr)


def monitor(data: Data = None, as_of: AsOf = None, checked_until: Checked = None, trust: Trust = False) -> None:
    """Compare live performance with the holdout's. It does not count as a look at the holdout."""
    from aqua_kit.study.study import open_study

    study = at.StudyFolder.around(Path())
    panel = _bars(study, data)
    opened = open_study(study.folder, trust=trust)
    print(terminal.monitor(opened.monitor(panel, as_of=as_of, checked_until=checked_until)))
