"""The commands of the door."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aqua_kit.cli.trust import Trust
from aqua_kit.errors import FormulaError
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.views import terminal

if TYPE_CHECKING:
    from aqua_kit.study.door.door import Door

AsJson = Annotated[bool, typer.Option("--json", help="Print the results as a JSON list of objects.")]


def door_here(trust: bool) -> "Door":
    from aqua_kit.study.door.door import Door

    return Door(StudyFolder.around(Path()).folder, trust)


def print_json(answer: object) -> None:
    print(json.dumps(answer, indent=2, allow_nan=False))


def evaluate(formulas: list[str] | dict[str, str], valid: bool, as_json: bool, trust: bool) -> None:
    """`eval` in a study. For people, a bad formula is reported after the others' scores."""
    door = door_here(trust)
    if as_json:
        print_json(door.evaluate(formulas, valid))
        return
    scored, seal = door.score(formulas, valid, book=True), door.seal
    if pages := [
        f"{it.name}\n" * isinstance(formulas, dict) + terminal.trial(seal, it.formula, it.row, it.valid, it.book)
        for it in scored
        if it.formula and it.book
    ]:
        print(terminal.trials(seal, pages, door.own_trials))
    if errors := [str(it.error) for it in scored if it.error]:
        raise FormulaError("\n\n".join(errors))


def ask(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="brief, factors, next_parent, lineage or variants.")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="For lineage, a name such as f12.")] = None,
    trust: Trust = False,
) -> None:
    """Print what an outside agent may know of the study, as JSON. Start with `brief`."""
    print_json(door_here(trust).ask(topic, name))


def propose(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="The ideas, as JSON, JSON Lines, YAML or CSV. Use - for standard input."),
    ],
    origin: Annotated[str, typer.Option(metavar="NAME", help="The author's name, for the ledger.")] = "user",
    as_json: AsJson = False,
    trust: Trust = False,
) -> None:
    """Submit your own ideas, which face the same tests as the search's.

    Each has a `hypothesis` in words, a `formula` (or a `diff` of the network's config), and optionally a `parent`.
    """
    from aqua_kit.study.door.files import read_ideas

    door = door_here(trust)
    answers = door.propose(
        read_ideas(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes(), file), origin
    )
    if as_json:
        print_json(answers)
        return
    print(terminal.proposals(answers))
    if any(it["error"] for it in answers):
        raise typer.Exit(1)


def mcp(
    folder: Annotated[
        Path,
        typer.Argument(metavar="[DIR]", help="The study's folder. The default is the current one.", show_default=False),
    ] = Path(),
    origin: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The agent's name, for the ledger. The default is the MCP client's."),
    ] = None,
    trust: Trust = False,
) -> None:
    """Let an AI agent work on the study: run an MCP server on standard input and output."""
    from aqua_kit.study.door.server import server

    server(StudyFolder.around(folder).folder.resolve(), origin, trust).run()
