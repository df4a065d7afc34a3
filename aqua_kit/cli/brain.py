"""`aqua-kit brain`."""

from pathlib import Path
from typing import Annotated

import typer

from aqua_kit.cli.exports import FORMULA_HELP, TAKES_A_FORMULA, AnyFormula, print_exports
from aqua_kit.cli.trust import Trust
from aqua_kit.errors import AquaError
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.views.terminal import printable

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Export, simulate and submit alphas for WorldQuant BRAIN."
)

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a key of mine.brain for this command only, as in decay=4."),
]
AlphaId = Annotated[str, typer.Argument(metavar="ALPHA", help="BRAIN's id of a simulated alpha.")]


@app.command("export", context_settings=TAKES_A_FORMULA)
def _export(formula: AnyFormula = None, assignments: Assignments = None) -> None:
    """Print a formula in BRAIN's FASTEXPR. With no formula, print all of the study's factors."""
    from aqua_kit.study import brain

    print_exports(formula, lambda study: brain.exporter(study, assignments or []))


@app.command("simulate", context_settings=TAKES_A_FORMULA)
def _simulate(
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help=FORMULA_HELP)],
    remote: Annotated[
        bool, typer.Option("--remote", help="Simulate on BRAIN itself, not locally on train and valid.")
    ] = False,
    assignments: Assignments = None,
    trust: Trust = False,
) -> None:
    """Simulate a formula as a BRAIN alpha, with its grade and submission checks. It counts as a trial."""
    from aqua_kit.study import brain
    from aqua_kit.views import alphas, formatting

    study = StudyFolder.around(Path(), trust)
    results = brain.simulate(study, formula, brain.settings_of(study, assignments or []), remote)
    if results[0].fault:
        raise AquaError(results[0].fault)
    synthetic = not remote and study.development().seal.synthetic
    print(printable(f"{formatting.SYNTHETIC}\n" * synthetic + alphas.simulation(results)))


@app.command("check")
def _check(alpha: AlphaId) -> None:
    """Ask BRAIN whether an alpha could be submitted now. The exit status is 1 if a check fails."""
    from aqua_kit.study.brain import client_of
    from aqua_kit.views import alphas

    client = client_of(StudyFolder.around(Path()))
    checks = client.checks(alpha, "now")
    print(printable(alphas.checks(checks, client.correlations(alpha, "now"))))
    raise typer.Exit(int(any(check.failed for check in checks)))


@app.command("submit")
def _submit(alpha: AlphaId) -> None:
    """Submit an alpha to BRAIN, if it passes the checks. This can't be undone, and is never done twice."""
    from aqua_kit.brain.submission import UNSUBMITTED, submit
    from aqua_kit.study.brain import client_of
    from aqua_kit.views import alphas

    study = StudyFolder.around(Path())
    with study.locked("submit"):
        result = submit(client_of(study), alpha)
    print(printable(alphas.submission(alpha, result)))
    raise typer.Exit(int(result.status == UNSUBMITTED))
