"""The networks that the strategy reads through development, each fitted on earlier bars alone. It loads torch."""

from concurrent.futures import Executor
from functools import partial
from math import ceil

import numpy as np

from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.features import Inputs
from aqua_kit.forecast.network.ensemble import packed
from aqua_kit.forecast.network.schedule import FROZEN, Refit, Schedule
from aqua_kit.forecast.recipe import FIRST_SHARE
from aqua_kit.market.calendar import YEAR
from aqua_kit.sandbox.store import Store
from aqua_kit.stages.progress import progress_bar


def refit(
    trainer: Trainer, knowledge: Knowledge, store: Store, inputs: Inputs, executor: Executor
) -> tuple[Schedule, bytes]:
    """The schedule, and the file of the winner's weights and each refit's."""
    settings, winner, panel = knowledge.charter.settings, knowledge.winner, store.panel
    assert winner
    own = [trainer.variant(winner.number, winner.config, member).weights for member in range(len(winner.seed_ics))]
    ensembles, refits, chosen = {FROZEN: own}, [], len(store.through("valid")[0].times)
    first = max(int(FIRST_SHARE * len(panel.times)), 1)
    stops = np.linspace(len(panel.times), first, settings.refits).round().astype(int)[::-1].tolist()
    if settings.mined_factors:  # valid admitted them, and would flatter a network that reads them
        stops = [max(stop, chosen) for stop in stops]
    with progress_bar("refit", len(set(stops)), "refit") as bar:
        for stop in dict.fromkeys(stops):
            examples = Examples.of(panel.bars(0, stop), inputs, trainer.data.target)
            it = Refit(
                name=f"refit-{stop}",
                until=panel.times[stop - 1].isoformat(" "),
                # Valid chose the winner, so until valid has ended the starting config stands in for it.
                config=winner.config if stop >= chosen else settings.first,
                steps=settings.steps_for(examples.count),
            )
            fits = executor.map(partial(trainer.refit, it, examples), range(settings.seeds if examples.count else 0))
            if members := [fit.weights for fit in fits if fit.weights]:
                ensembles[it.name] = members
                refits.append(it)
            bar.update()
    period_bars = (len(panel.times) - first) / max(settings.refits - 1, 1)
    until = panel.times[chosen - 1].isoformat(" ")
    schedule = Schedule(
        refits=refits or [Refit(name=FROZEN, until=until, config=winner.config, steps=knowledge.charter.steps)],
        period_seconds=ceil(period_bars * YEAR / panel.calendar.bars_per_year) if refits else None,
        horizons=list(trainer.data.target.horizons),
        seed=trainer.seed,
        seeds=settings.seeds,
    )
    return schedule, packed(ensembles)
