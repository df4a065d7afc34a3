"""The lead candidate: the frozen strategy, with the other candidates as its inputs."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.errors import DataError, IntegrityError
from aqua_kit.forecast.forecaster import Forecaster
from aqua_kit.forecast.recipe import Recipe
from aqua_kit.forecast.walk_forward import Forecast, forecast
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.calendar import moment
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.plugin_frames import fields_of
from aqua_kit.plugins.plugin import IN_FORMULAS, Kind
from aqua_kit.portfolio.book import Book
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.trading import Chain, FrozenStrategy
from aqua_kit.stages.candidates import CANDIDATES, Candidate, ledger_heads
from aqua_kit.stages.progress import progress_bar
from aqua_kit.storage import read_record

STRATEGY = "strategy"


def kinds_traded(book: Book) -> list[Kind]:
    """The kinds of plug-in that a strategy runs itself. The model's record pins the blocks."""
    return [*IN_FORMULAS, "forecaster", "policy"] if book.is_plugin else [*IN_FORMULAS, "forecaster"]


@dataclass(frozen=True)
class Strategy(Forecaster):
    frozen: FrozenStrategy
    seal: Seal
    candidates: Mapping[str, Candidate]

    @classmethod
    def read(cls, study: at.StudyFolder, seal: Seal) -> "Strategy":
        candidates, params = {name: Candidate.read(study, name, seal.hash) for name in CANDIDATES}, study.params
        heads, terms = ledger_heads(candidates.values()), {"book": params.book, "costs": params.costs}
        if seal.format == 1 and not (study / at.STRATEGY).exists():  # it had no such stage
            absent = FrozenStrategy(seal=seal.hash, ledgers=heads, enabled=False, first_bar="", **terms)
            return cls(absent, seal, candidates)
        frozen = read_record(study / at.STRATEGY, FrozenStrategy)
        if (frozen.seal, frozen.ledgers) != (seal.hash, heads):
            raise IntegrityError(f"{at.STRATEGY} was frozen from other data or other results. Run `dvc repro`.")
        if (frozen.enabled, frozen.book, frozen.costs) != (params.trade.enabled, *terms.values()):
            raise IntegrityError(f"{at.STRATEGY} was built with other settings than params.yaml has. Run `dvc repro`.")
        study.check_pins(at.STRATEGY, frozen.plugins)
        return cls(frozen, seal, candidates)

    @property
    def size(self) -> int:
        return int(self.frozen.trades)

    @property
    def recipe(self) -> Any:
        """All that its book depends on."""
        own = self.frozen.model_dump(mode="json", include={"recipe", "book", "costs", "plugins"}, exclude_defaults=True)
        return [own, self._model and self._model.recipe]

    def formulas(self, panel: Panel) -> list[Node]:
        inputs, language = self.frozen.recipe.inputs if self.frozen.recipe else [], Language.of(panel)
        behind = self._model.formulas(panel) if self._model else []
        if inputs and self.frozen.book.is_plugin:
            # What a policy reads is screened as a formula's fields are. It was checked to read no price level.
            read = fields_of(panel.plugins.named("policy", self.frozen.book.weighting))
            behind += [language.parse(f"is_nan({field})") for field in read]
        return [*(language.parse(it.formula) for it in inputs), *behind]

    def signal(self, panel: Panel) -> Grid:
        """The forecast. It is missing everywhere if there is no recipe."""
        if self.frozen.recipe is None:
            return filled(panel.shape, np.nan)
        return self._forecast(self.frozen.recipe, panel).signal

    def weights(self, signal: Grid, panel: Panel) -> Grid:
        return self.frozen.weights(signal, panel, self.seal.terms)

    def check_history(self, panel: Panel) -> None:
        """Its fits and its book build up from the study's first bar, so a later start would give another book."""
        if (recipe := self.frozen.recipe) and panel.times[0] > (first := moment(self.frozen.first_bar, panel.times)):
            raise DataError(
                f"Too little history: the panel's {len(panel.times):,} bars start on "
                f"{panel.calendar.stamp(panel.times[0])}. The strategy is refitted on all bars since "
                f"{panel.calendar.stamp(first)}, and needs the first {recipe.min_bars:,} of them before it forecasts. "
                "Give the study's own bars, with the new ones appended."
            )

    def chains(self, store: Store, threads: int) -> tuple[Chain, Chain]:
        """Walk-forward runs of the strategy, and of the same one with plain features only."""
        full = self.frozen.recipe
        assert full is not None
        store = replace(store, trading=(self.frozen.book, self.frozen.costs))

        def run(recipe: Recipe) -> Chain:
            predicted = self._forecast(recipe, store.panel)
            bar.update()
            chain = Chain.of(predicted, store)
            bar.update()
            return chain

        recipes = [full] if full == full.plain() else [full, full.plain()]
        # Set here, since the limit is the whole process's and one thread would lift it for the other.
        with (
            threadpool_limits(1),
            progress_bar("forecast and trade", 2 * len(recipes), "step") as bar,
            ThreadPoolExecutor(threads) as executor,
        ):
            chains = list(executor.map(run, recipes))
        return chains[0], chains[-1]

    @property
    def _model(self) -> Candidate | None:
        """The model candidate, if the forecast includes the network."""
        return self.candidates["model"] if self.frozen.recipe and self.frozen.recipe.network else None

    def _forecast(self, recipe: Recipe, panel: Panel) -> Forecast:
        terms, network = self.seal.terms, None
        if recipe.network and (model := self._model):
            assert isinstance(model.frozen, FrozenModel) and model.frozen.winner
            model.study.check_pins(at.MODEL, model.frozen.plugins)
            network = model.frozen.winner.refitted(
                model.study / at.WEIGHTS, panel, terms.label, terms.method == "rank_ic"
            )
        return forecast(recipe, panel, terms.label, network)
