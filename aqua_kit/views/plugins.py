"""A study's plug-ins, and what became of each."""

from collections.abc import Sequence
from typing import NamedTuple

from aqua_kit.plugins.plugin import Plugin
from aqua_kit.views.display import Output, table

_HASH_SHOWN = 12


class Use(NamedTuple):
    plugin: Plugin
    sha256: str
    """Of its file."""
    outcome: str


def used(uses: Sequence[Use]) -> Output:
    rows = [
        {
            "Plug-in": plugin.name,
            "Kind": plugin.kind,
            "What became of it": outcome,
            "Code": f"{plugin.file}:{plugin.line}",
            "SHA-256": sha256[:_HASH_SHOWN],
        }
        for plugin, sha256, outcome in uses
    ]
    return table(rows, if_empty="The study has no plug-ins: all of its code is aqua-kit's.")
