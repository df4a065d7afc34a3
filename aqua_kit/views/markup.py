"""HTML from the templates. Every value is escaped, so text from data or from a model stays text."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.views import formatting

TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": formatting.figure,
        "author": formatting.author,
        "plural": formatting.plural,
        "name": factor_name,
        "words": lambda key: key.replace("_", " "),
        "percent": "{:.0%}".format,
    }
    return environment


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(f"{template}.html").render(values))


def asset(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")
