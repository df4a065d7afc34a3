"""A plug-in's name must not be one that formulas have already, and the fields that it names must exist."""

import re

from aqua_kit.errors import some, suggest
from aqua_kit.formula.builder import CONSTANTS, USUAL_GROUPINGS
from aqua_kit.formula.qlib import QLIB, REFUSED
from aqua_kit.formula.registry import SPELLINGS
from aqua_kit.formula.shorthands import SHORTHANDS
from aqua_kit.formula.tree import SECTOR
from aqua_kit.market.panel import Panel
from aqua_kit.market.plugin_frames import fields_of
from aqua_kit.plugins.plugin import IN_FORMULAS, Plugin


def check_name(plugin: Plugin, panel: Panel) -> None:
    if plugin.kind in IN_FORMULAS and (other := _other_meaning(plugin, panel)):
        raise plugin.fault(f"has the name of {other}. Rename it, as to my_{plugin.name}.")
    known = [*panel.fields, *panel.groups]
    for field in fields_of(plugin) if plugin.kind in ("feature", "policy") else ():
        if field not in panel:
            raise plugin.fault(
                f"takes {field}, and the data has no such field.{suggest(field, known)} It has "
                f"{some(known, 20)}. Give any other parameter a default."
            )
    if plugin.kind == "feature" and not fields_of(plugin):
        raise plugin.fault("takes no field. Name those that it reads, as in (returns, industry).")


def _other_meaning(plugin: Plugin, panel: Panel) -> str | None:
    name = plugin.name
    meanings = {
        "a built-in operator": name in SPELLINGS or name in SHORTHANDS,
        # Qlib's operators are only ever called, so a feature can't be taken for one.
        "an operator of Qlib's": plugin.kind == "operator" and (name in QLIB or name in REFUSED),
        "a field": name in panel,
        "a grouping": name in (SECTOR, *USUAL_GROUPINGS, *panel.groups),
        "a word of the formula language": name in CONSTANTS or re.fullmatch(r"signal(_\d+)?|adv\d+|f\d+", name),
        "another plug-in": any(it.name == name and it.kind != plugin.kind for it in panel.plugins.of(*IN_FORMULAS)),
    }
    return next((meaning for meaning, taken in meanings.items() if taken), None)
