"""Config diffs for `train`. They are checked at once, and trained when the stage next runs."""

from typing import Any

from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.errors import SettingsError, some
from aqua_kit.forecast.network.config import Config
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.market.anonymity import anonymous, anonymous_record
from aqua_kit.runtime import folder as at
from aqua_kit.stages.proposals import add_proposal, read_proposals
from aqua_kit.study.door.ideas import SentIdea


def _knowledge(study: at.StudyFolder) -> Knowledge:
    packets = read_ledger(study / at.TRAIN_LEDGER) if (study / at.TRAIN_LEDGER).exists() else []
    return Knowledge(packets if packets and packets[0].body["seal"] == study.seal().hash else [])


def variants(study: at.StudyFolder) -> dict[str, Any]:
    """Of the scores on valid it gives only their order."""
    knowledge, symbols = _knowledge(study), study.seal().symbols
    submitted = read_proposals(study / at.PROPOSALS["train"], m.Submission, symbols)
    places = {it.number: place for place, it in enumerate(knowledge.ranking, 1)}
    trained = knowledge.charter.submitted if knowledge.variants else []
    return {
        "enabled": study.params.train.enabled,
        "first_config": study.params.train.first.model_dump(mode="json"),
        "config_schema": Config.model_json_schema(),
        "further_blocks": [it.setting for it in study.plugins.of("block")],
        "variants": [
            {"variant": it.number, **it.hypothesis.model_dump(), "origin": anonymous(it.origin, symbols)}
            | {"place": places.get(it.number)}
            | {"curve": it.result.course.curve if it.result else {}, "failure": it.failure}
            for it in knowledge.variants.values()
        ],
        "queued": [it.hypothesis.model_dump() for it in submitted if it not in trained],
    }


def submit(study: at.StudyFolder, idea: SentIdea, origin: str) -> dict[str, Any]:
    """The caller holds the door's lock."""
    settings, path, knowledge = study.params.train, study / at.PROPOSALS["train"], _knowledge(study)
    if not settings.enabled:
        raise SettingsError("train.enabled is false, so no diff would be trained. The owner can set it to true.")
    configs = {"1": settings.first} | {str(number): it.config for number, it in knowledge.variants.items()}
    if (parent := str(idea.parent or 1)) not in configs:
        raise SettingsError(f"There is no variant {parent[:40]} to change. There are {some(configs, 20)}.")
    config = configs[parent].changed(idea.diff or {})
    for name in config.arch.plugins:
        study.plugins.named("block", name)
    hypothesis = m.Hypothesis(parent=int(parent), diff=idea.diff or {}, reason=idea.hypothesis)
    sent, symbols = m.Submission(hypothesis=hypothesis, origin=origin), study.seal().symbols
    submitted, submission = read_proposals(path, m.Submission, symbols), anonymous_record(sent, symbols)
    if submission not in submitted:
        if same := [number for number, it in configs.items() if it == config]:
            raise SettingsError(f"That is the config of variant {same[0]}. Change another key.")
        if len(submitted) >= study.params.door.diffs:
            raise SettingsError(f"The budget of {len(submitted)} diffs is spent. The owner can raise door.diffs.")
        add_proposal(path, sent)
        submitted.append(submission)
    number = settings.variants + submitted.index(submission) + 1
    return {"name": str(number), "outcome": "queued", "reason": f"`dvc repro train` trains it as variant {number}"}
