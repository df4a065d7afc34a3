"""Write the text that follows from the code. Run `python -m docs.reference` after changing an operator or a key."""

import json
from pathlib import Path

from aqua_kit.agents.llm.settings import Endpoint
from aqua_kit.forecast.network.config import Config
from aqua_kit.formula.qlib import QLIB
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.formula.shorthands import SHORTHANDS
from aqua_kit.market.card import Card, Extra
from aqua_kit.market.columns import ROLES
from aqua_kit.runtime.params import Params
from aqua_kit.storage import Record

NOTE = "<!-- Written by docs/reference.py from here on. Edit the code, not this text. -->"
DOCS = Path(__file__).parent / "reference"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def code(words):
    return ", ".join(f"`{word}`" for word in words if word)


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, Record) or (
            isinstance(field.annotation, type) and issubclass(field.annotation, Record)
        ):
            block = type(field.default) if isinstance(field.default, Record) else field.annotation
            yield from keys(block, f"{prefix}{name}.")
        elif field.description:
            yield [
                code([prefix + name]),
                "required" if field.is_required() else code([json.dumps(field.default)]),
                field.description,
            ]


def formulas():
    by_hand = (DOCS / "formulas.md").read_text(encoding="utf-8").partition(NOTE)[0]
    parts = [by_hand.rstrip(), NOTE, "## Operators", "`n` is a window of bars."]
    for family in dict.fromkeys(operator.family for operator in OPERATORS.values()):
        rows = [
            [code([op.usage]), op.meaning, code([op.symbol, *op.aliases])]
            for op in OPERATORS.values()
            if op.family == family
        ]
        parts += [f"### {family.capitalize()}", table(["Operator", "Value", "Also written"], rows)]
    return [
        *parts,
        "## Shorthands",
        "FASTEXPR's other operators, defined by those above. Arguments after a `*` must be given by name.",
        table(["Shorthand", "Value"], shorthands(SHORTHANDS)),
        "## Qlib's operators",
        table(["In a formula with a `$field`", "Value"], shorthands(QLIB)),
    ]


def shorthands(forms):
    return [[code([form.usage]), form.note or code([form.meaning])] for form in forms.values()]


def parameters():
    header = ["Key", "Default", "Meaning"]
    return [
        NOTE,
        "# Parameters",
        "## params.yaml",
        "`aqua-kit init` [picks some of these](../tasks/studies.md#make-one) to suit the data.",
        table(header, [*keys(Params), *keys(Endpoint, "llm.models.NAME.")]),
        "## A model's config",
        "The keys of a diff in `train.start` and `train.diffs`. See [Models](../concepts/models.md).",
        table(header, keys(Config)),
        "## data/market.yaml",
        "These are also the keywords of `read_panel`, and `--set data.KEY=VALUE` on the command line.",
        table(header, [*keys(Card), *keys(Extra, "extras.NAME.")]),
        "## Column names",
        "Letter case, spaces and punctuation don't matter. The first spelling found wins.",
        table(["Role", "Other spellings"], [[code([role]), code(spellings[1:])] for role, spellings in ROLES.items()]),
    ]


def pages():
    return {DOCS / f"{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (formulas, parameters)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
