"""`aqua-kit fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from aqua_kit.storage import validated
from aqua_kit.views import terminal

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Download market data.")


@app.command("binance")
def _binance(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or that of an earlier download.")],
    symbols: Annotated[list[str], typer.Argument(metavar="SYMBOL...", help="Such as BTCUSDT ETHUSDT.")],
    start: Annotated[str, typer.Option(metavar="DATE", help="The first day, such as 2024-01-01, in UTC.")],
    end: Annotated[str, typer.Option(metavar="DATE", help="The last day, included.")],
    interval: Annotated[str, typer.Option(metavar="SIZE", help="Bar size, from 1m to 1d.")] = "5m",
    market: Annotated[str, typer.Option(metavar="NAME", help="`futures` (USD-margined) or `spot`.")] = "futures",
    extras: Annotated[
        bool, typer.Option(help="For futures, also open interest, long-short ratios, funding and the premium index.")
    ] = True,
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Base URL, if you use a mirror.")
    ] = "https://data.binance.vision",
) -> None:
    """Download Binance's public archives into a data folder. Repeat it to resume, or to add symbols or dates."""
    from aqua_kit.market.sources.binance import Order, fetch

    names = [name for given in symbols for name in given.replace(",", " ").split()]
    choices = {"start": start, "end": end, "interval": interval, "market": market, "extras": extras, "url": url}
    fetched = fetch(validated(Order, {"symbols": names} | choices, "fetch binance"), folder)
    print(terminal.fetched(folder, fetched.archives, fetched.absent))


@app.command("package", hidden=True)
def _package() -> None:
    """Link a study to the installed package. This is what dvc.yaml calls."""
    from aqua_kit.runtime.folder import StudyFolder
    from aqua_kit.study.runner import link_stage

    link_stage(StudyFolder.around(Path()))
