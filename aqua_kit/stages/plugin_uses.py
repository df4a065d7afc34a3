"""What the searches and the strategy made of each plug-in, for the report."""

import re
from collections.abc import Sequence

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.errors import some
from aqua_kit.forecast.walk_forward import Forecast
from aqua_kit.market.panel import Panel
from aqua_kit.plugins.plugin import Plugin
from aqua_kit.sandbox.scores import Trial
from aqua_kit.stages.strategy import Strategy
from aqua_kit.views.formatting import plural
from aqua_kit.views.plugins import Use


def uses(
    panel: Panel, lead: Strategy, trials: Sequence[Trial], models: Knowledge, forecast: Forecast | None
) -> list[Use]:
    """`forecast` is the strategy's, if it trades."""

    def outcome(plugin: Plugin) -> str:
        if plugin.kind == "block":
            return _of_block(plugin, models)
        if plugin.kind == "forecaster":
            return _of_forecaster(plugin, lead, forecast)
        if plugin.kind == "policy":
            return _of_policy(plugin, lead)
        return _in_formulas(plugin, lead, trials)

    return [Use(it, panel.plugins.hashes[it.file], outcome(it)) for it in panel.plugins]


def _in_formulas(plugin: Plugin, lead: Strategy, trials: Sequence[Trial]) -> str:
    pool, recipe, name = lead.candidates["factors"].frozen, lead.frozen.recipe, re.compile(rf"\b{plugin.name}\b")
    assert isinstance(pool, Factors)
    tried = {it.formula for it in trials if name.search(it.formula)}
    kept = [it.name for it in pool.factors if name.search(it.formula)]
    said = f"The search scored {plural(len(tried), 'formula')} with it, and the pool has {some(kept) or 'none'}."
    if plugin.kind == "feature" and plugin.power != 0:
        return f"{said} It reads a price level, which may encode later splits, so the strategy leaves it out."
    if recipe and (inputs := sum(bool(name.search(it.formula)) for it in recipe.inputs)):
        return f"{said} It is in {inputs} of the strategy's inputs."
    return said


def _of_block(plugin: Plugin, models: Knowledge) -> str:
    tried = [it.number for it in models.variants.values() if plugin.setting in it.config.arch.plugins]
    if not tried:
        return "No model variant has it. The train stage tries it if it is enabled and has a variant to spare."
    won = models.winner is not None and models.winner.number in tried
    return f"It is in {plural(len(tried), 'model variant')}, {'and in' if won else 'but not in'} the winner."


def _of_forecaster(plugin: Plugin, lead: Strategy, forecast: Forecast | None) -> str:
    if not lead.frozen.recipe:
        return "There is no strategy to stack it in."
    if forecast is None:
        return "It is stacked in the strategy, which does not trade."
    weights = forecast.learners.iloc[-1]
    return f"It has {weights[plugin.setting] / (weights.sum() or 1):.0%} of the strategy's stack at the last refit."


def _of_policy(plugin: Plugin, lead: Strategy) -> str:
    if lead.frozen.book.weighting != plugin.setting:
        return f"It is not used. To use it, set book.weighting to {plugin.setting}."
    return "It builds the strategy's book." if lead.size else "It is the policy of the strategy, which does not trade."
