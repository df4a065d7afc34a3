"""`aqua-kit brain`."""

from pathlib import Path
from typing import Annotated

import typer

from aqua_kit.errors import AquaError, SettingsError
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.views.terminal import printable

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Work with WorldQuant BRAIN.")

# A formula may start with a minus sign.
_TAKES_A_FORMULA = {"ignore_unknown_options": True}
_FORMULA_HELP = "It may name a frozen factor, such as f12."
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of mine.brain, for this command alone.")
]
AlphaId = Annotated[str, typer.Argument(metavar="ALPHA", help="BRAIN's id of a simulated alpha.")]


@app.command("export", context_settings=_TAKES_A_FORMULA)
def _export(
    formula: Annotated[str | None, typer.Argument(metavar="[FORMULA]", help=_FORMULA_HELP)] = None,
    assignments: Assignments = None,
) -> None:
    """Print a formula as FASTEXPR, or with none, every factor of the study's frozen pool."""
    from aqua_kit.study import brain

    if formula is None:
        here = StudyFolder.around(Path())
        pool = brain.exported_pool(here, brain.settings_of(here, assignments or []))
        lines = (f"{name}\t{it}" if isinstance(it, str) else f"{name}\t# {it}" for name, it in pool.items())
        print("\n".join("\t".join(map(printable, line.split("\t"))) for line in lines) or "The pool is empty.")
        return
    try:
        study = StudyFolder.around(Path())
    except SettingsError:
        study = None
    print(printable(brain.exported(study, formula, brain.settings_of(study, assignments or []))))


@app.command("simulate", context_settings=_TAKES_A_FORMULA)
def _simulate(
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help=_FORMULA_HELP)],
    remote: Annotated[bool, typer.Option("--remote", help="On BRAIN itself, instead of on train and valid.")] = False,
    assignments: Assignments = None,
) -> None:
    """Simulate a formula as an alpha, with its grade and submission checks. The trial is counted."""
    from aqua_kit.study import brain
    from aqua_kit.views import alphas, formatting

    study = StudyFolder.around(Path())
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
