"""`aqua-kit qlib export`, and what it shares with BRAIN's."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from aqua_kit.errors import SettingsError
from aqua_kit.formula import qlib_export
from aqua_kit.formula.tree import Node
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.views.terminal import printable

qlib = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Export formulas for Qlib.")

# A formula may start with a minus sign.
TAKES_A_FORMULA = {"ignore_unknown_options": True}
FORMULA_HELP = "A formula. A name such as f12 stands for that factor of the study."
AnyFormula = Annotated[str | None, typer.Argument(metavar="[FORMULA]", help=FORMULA_HELP)]


def print_exports(formula: str | None, export_in: Callable[[StudyFolder | None], Callable[[Node], str]]) -> None:
    from aqua_kit.study.exports import exported, exported_pool

    if formula is None:
        here = StudyFolder.around(Path())
        lines = ("\t".join(map(printable, pair)) for pair in exported_pool(here, export_in(here)).items())
        print("\n".join(lines) or "The pool is empty.")
        return
    try:
        study = StudyFolder.around(Path())
    except SettingsError:
        study = None
    print(printable(exported(study, formula, export_in(study))))


@qlib.command("export", context_settings=TAKES_A_FORMULA)
def _export(formula: AnyFormula = None) -> None:
    """Print a formula as a Qlib expression. With no formula, print all of the study's factors."""
    print_exports(formula, lambda _: qlib_export.export)
