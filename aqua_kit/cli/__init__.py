"""The `aqua-kit` command. It handles arguments, and imports what is slow to load only when it is needed."""

import json
import shlex
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from aqua_kit.calculator import score
from aqua_kit.cli import brain, door, exports, fetch, live
from aqua_kit.cli.trust import Trust
from aqua_kit.errors import AquaError, FormulaError, SettingsError
from aqua_kit.formula.files import passing_over, with_files
from aqua_kit.formula.parser import Language
from aqua_kit.market.reading.reader import read_market
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import method_for
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.params import defaults_for, parse_assignments
from aqua_kit.storage import read_record, validated
from aqua_kit.views import terminal

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(fetch.app, name="fetch")
app.add_typer(brain.app, name="brain")
app.add_typer(exports.qlib, name="qlib")

_DATA_HELP = (
    "The bars: a CSV, Parquet, Excel or zip file, a folder or glob of them, a Qlib folder, a data card "
    "(market.yaml), `sample` or `synthetic`."
)
_CARD_HINT = (
    " A card key says how to read your data. Give it to `init` or `inspect` as `--set data.KEY=VALUE`, or write it in "
    "the study's data/market.yaml."
)
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set a key of params.yaml, as in label.horizon=10, or of the data card, as in data.timezone=UTC. Repeat "
        "it for more keys.",
    ),
]
Folder = Annotated[
    Path,
    typer.Argument(metavar="[DIR]", help="The study's folder. The default is the current one.", show_default=False),
]


@app.callback()
def _about() -> None:
    """Search for trading signals, combine them into a strategy, and test it on data that the search never saw.

    Start with `aqua-kit init my-study --data bars.csv`, then run `dvc repro` in that folder.
    """


@app.command("init")
def _init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    data: Annotated[str, typer.Option(metavar="PATH", help=_DATA_HELP)] = "sample",
    assignments: Assignments = None,
) -> None:
    """Create a study from your data. Then check its params.yaml, and run `dvc repro` in it."""
    from aqua_kit.study.init import init

    about_data = [it for it in assignments or [] if it.startswith(("data.", "data="))]
    settings = parse_assignments(it for it in assignments or [] if it not in about_data)
    [card] = _settings(about_data, "data")
    cut = init(folder, data, card, settings)
    folder = folder if folder.exists() else folder.resolve()  # no shell can enter `absent/../project`
    params = StudyFolder(folder).params
    book = cut.terms.backtester(params.book, params.costs)
    print(terminal.new_study(folder, cut.development, cut.terms, book, cut.quality, cut.synthetic))


@app.command("inherit")
def _inherit(earlier: Annotated[Path, typer.Argument(metavar="DIR", help="The earlier study's folder.")]) -> None:
    """Continue an earlier study in this one: start from its factors and beliefs, and count its trials and looks."""
    from aqua_kit.study.inherit import inherit

    print(terminal.printable(inherit(StudyFolder.around(Path()), StudyFolder(earlier))))


@app.command("examples")
def _examples(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("examples")) -> None:
    """Copy the example notebooks into a folder. Files that are already there are kept."""
    from aqua_kit.study.examples import copy_examples

    start = f"Start with: jupyter lab {shlex.quote(str(folder / 'tutorial.ipynb'))}"
    print(terminal.printable("\n".join([*copy_examples(folder), start])))


@app.command("inspect")
def _inspect(
    path: Annotated[str, typer.Argument(metavar="PATH", help=_DATA_HELP)], assignments: Assignments = None
) -> None:
    """Show how each column of your data is read, and any faults found in it."""
    [card] = _settings(assignments, "data")
    print(terminal.inspection(read_market(path, **card)))


# A formula may start with a minus sign.
@app.command("eval", context_settings={"ignore_unknown_options": True})
def _eval(
    formulas: Annotated[
        list[str], typer.Argument(metavar="FORMULA...", help="Formulas, or text, CSV or YAML files of them.")
    ],
    data: Annotated[
        str | None,
        typer.Option(metavar="PATH", help=f"Score on all of this data instead, outside any study. {_DATA_HELP}"),
    ] = None,
    assignments: Assignments = None,
    valid: Annotated[
        bool, typer.Option(help="In a study, score on valid too. Each formula then uses one of door.valid_scores.")
    ] = True,
    as_json: door.AsJson = False,
    trust: Trust = False,
) -> None:
    """Score formulas by IC, Sharpe ratio and turnover.

    In a study they are scored on train and valid, with their gain over the pool of factors, and count as trials.
    """
    if data is None:
        if assignments:
            raise SettingsError("In a study, formulas are scored on its sealed terms, so --set needs --data.")
        door.evaluate(with_files(formulas), valid, as_json, trust)
        return
    card, own_label = _settings(assignments, "data", "label")
    market = read_market(data, **card)
    panel = market.panel()
    defaults = defaults_for(panel)
    label = validated(Label, defaults["label"] | own_label, "--set label")
    metrics = [method_for(len(panel.symbols)), "sharpe_gross", "sharpe_net", "turnover"]
    given, faults = passing_over(with_files(formulas), Language.of(panel))
    table = score(given, panel, metrics=metrics, cost_bps=defaults["costs"]["buy_bps"], **label.model_dump())
    if as_json:
        door.print_json(json.loads(table.reset_index(names="formula").to_json(orient="records")))
    else:
        print(terminal.scores(table, panel, label, market.synthetic))
    if faults:
        raise FormulaError("\n\n".join(faults))


@app.command("run")
def _run(
    stage: Annotated[str, typer.Argument(metavar="STAGE", help="A stage of dvc.yaml, such as mine.")],
) -> None:
    """Run one stage's notebook. DVC calls this; use `dvc repro STAGE` yourself."""
    from aqua_kit.study.runner import run_stage

    run_stage(StudyFolder.around(Path()), stage)


@app.command("verify")
def _verify(folder: Folder = Path(), trust: Trust = False) -> None:
    """Recompute a study's results from its data and ledgers. The exit status is 1 if one differs."""
    from aqua_kit.evidence.verify import verify

    for line in verify(StudyFolder.around(folder, trust)):
        print(terminal.printable(line), flush=True)


@app.command("upgrade")
def _upgrade(folder: Folder = Path()) -> None:
    """Update a study that an earlier aqua-kit made. Its results and history stay as they are."""
    from aqua_kit.study.upgrade import upgrade

    for line in upgrade(StudyFolder.around(folder)):
        print(terminal.printable(line), flush=True)


@app.command("publish")
def _publish(folder: Folder = Path(), trust: Trust = False) -> None:
    """Write the study's results to site/, as a static website that needs no network."""
    from aqua_kit.evidence.publish import MANIFEST, Manifest, publish
    from aqua_kit.stages.looks import statement

    site = publish(StudyFolder.around(folder, trust))
    report = read_record(site / MANIFEST, Manifest).report
    looks = statement(report.history) if report and report.history else []
    print(terminal.printable("\n".join([*looks, f"Open {site / 'index.html'}"])))


app.command("ask")(door.ask)
app.command("propose")(door.propose)
app.command("mcp")(door.mcp)
app.command("orders")(live.orders)
app.command("monitor")(live.monitor)


def _settings(assignments: list[str] | None, *blocks: str) -> list[dict[str, Any]]:
    """The keys set in each of these blocks, for a command that takes no others."""
    settings = parse_assignments(assignments or [])
    for key, value in settings.items():
        if key not in blocks or not isinstance(value, dict):
            raise SettingsError(f"Here --set takes {' or '.join(f'{block}.KEY=VALUE' for block in blocks)}, not {key}.")
    return [settings.get(block, {}) for block in blocks]


def _plain_warning(message: Warning | str, *_place: Any, **_line: Any) -> str:
    return f"Warning: {terminal.printable(str(message))}\n"


def main() -> None:
    warnings.formatwarning = _plain_warning
    try:
        app()
    except (AquaError, OSError) as error:
        sys.exit(terminal.printable(str(error) + _CARD_HINT * ("card key" in str(error))))
