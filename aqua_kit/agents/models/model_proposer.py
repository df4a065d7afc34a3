"""The proposer, played by a language model. Of valid it is told only the variants' order."""

from importlib.resources import files

from aqua_kit.agents.llm.model import Played
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.errors import SettingsError, some
from aqua_kit.forecast.network.config import Config
from aqua_kit.ledger.transaction import Transaction

_BEST_SHOWN, _LATEST_SHOWN = 6, 10


class ModelProposer(Played):
    def propose(self, transaction: Transaction, knowledge: Knowledge) -> m.Hypothesis | None:
        places = {it.number: place for place, it in enumerate(knowledge.ranking, 1)}
        leader = next(iter(places), 1)
        shown = sorted({*list(places)[:_BEST_SHOWN], *list(knowledge.variants)[-_LATEST_SHOWN:]})
        facts = {
            # The ids are left out: they are hashes of dates.
            "config_schema": Config.model_json_schema(),
            "leader": {"variant": leader, "config": knowledge.config(leader).model_dump()},
            "steps": knowledge.charter.steps,
            "variants": [
                {"variant": it.number, **it.hypothesis.model_dump(), "place": places.get(it.number)}
                | ({"curve": it.result.course.curve, "failure": it.failure} if it.result else {"pending": True})
                for it in map(knowledge.variants.__getitem__, shown)
            ],
            "example": {"parent": leader, "diff": {"optim.lr": 0.001}, "reason": "It overfits early."},
        }

        def check(hypothesis: m.Hypothesis) -> None:
            if hypothesis.parent not in knowledge.variants:
                raise SettingsError(f"There is no variant {hypothesis.parent}. There are {some(shown, 20)}.")
            if knowledge.has_tried(knowledge.config(hypothesis.parent).changed(hypothesis.diff)):
                raise SettingsError("That config has been tried already.")

        prompt = (files(__package__) / "propose.md").read_text(encoding="utf-8")
        return self.model.ask(transaction, m.PROPOSER, prompt, facts, m.Hypothesis, check)
