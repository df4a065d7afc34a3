"""The models tab: the variants as a tree of diffs."""

import json
from collections.abc import Iterator
from typing import Any

import ipywidgets as w

from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.forecast.network.config import changes
from aqua_kit.views import variants
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Pane, notice
from aqua_kit.views.markup import render


def models(source: Source) -> Iterator[w.Widget]:
    knowledge = Knowledge(source.ledger("train"))
    if source.seal is None or not knowledge.variants:
        yield w.HTML(notice("There is no model variant. With train.enabled true, run `dvc repro train`."))
        return
    tree = render(
        "variants",
        branches=list(_branches(knowledge, 0, 0)),
        winner=knowledge.winner,
        most=max((abs(it.target_ic) for it in knowledge.ranking), default=0) or 1,
    )
    yield w.HTML(tree)
    yield Pane().show([variants.curves(knowledge)])


def _branches(knowledge: Knowledge, parent: int, depth: int) -> Iterator[dict[str, Any]]:
    """Depth first. A diff is of the two configs as they ran, so it shows each value that was replaced."""
    before = _settings(knowledge, parent)
    ics = {it.number: it.target_ic for it in knowledge.ranking}
    for variant in knowledge.variants.values():
        if variant.hypothesis.parent == parent:
            after = _settings(knowledge, variant.number)
            keys = [key for key in {**before, **after} if before.get(key, "null") != after.get(key, "null")]
            yield {
                "variant": variant,
                "depth": depth,
                "diff": [(key, before.get(key, "null"), after.get(key, "null")) for key in keys],
                "ic": ics.get(variant.number),
                "gain": ics[variant.number] - ics[parent] if {variant.number, parent} <= ics.keys() else None,
                "config": after,
            }
            yield from _branches(knowledge, variant.number, depth + 1)


def _settings(knowledge: Knowledge, variant: int) -> dict[str, str]:
    return {key: json.dumps(value) for key, value in changes(knowledge.config(variant).model_dump(mode="json"))}
