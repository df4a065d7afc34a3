"""Ideas as they are sent to the door, and its answers to them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self, TypeAlias

import pandas as pd
from pydantic import Field, model_validator

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.objectives import only_hedges
from aqua_kit.errors import SettingsError
from aqua_kit.evidence.tables import columns
from aqua_kit.ledger.chain import bodies
from aqua_kit.ledger.packets import Packet
from aqua_kit.storage import Record, validated
from aqua_kit.study.door.scoring import HEDGE, check_batch
from aqua_kit.views.lineage.record import in_words

Ideas: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]] | pd.DataFrame

ANSWER_COLUMNS = (
    columns(formula=str, name=str, admitted=bool, outcome=str, reason=str, reversed=bool, train_ic=float, gain=float)
    | columns(gain_t=float, correlation=float)
    | columns(warnings=str, error=str)
)


class SentIdea(Record):
    hypothesis: m.Text = Field(description="What you expect, in a sentence that the data could refute")
    formula: str | None = Field(None, description="For mine. Higher values should mean higher returns")
    diff: dict[str, Any] | None = Field(None, description='For train, in place of a formula, as in {"optim.lr": 0.001}')
    parent: str | int | None = Field(
        None, description="The artifact that it builds on, such as f12, or a diff's variant"
    )
    reason: m.Text | None = Field(None, description="Why it should hold: who is on the other side of the trade")
    mechanism: Annotated[str, Field(min_length=1, max_length=80)] | None = Field(
        None, description="A short name, under which the study keeps a belief"
    )

    @model_validator(mode="after")
    def _is_for_one_stage(self) -> Self:
        if (self.formula is None) == (self.diff is None):
            raise ValueError("Give either a formula or a diff")
        return self


def listed(ideas: Ideas) -> list[Any]:
    if isinstance(ideas, pd.DataFrame):
        ideas = ideas.reset_index(drop=ideas.index.name not in SentIdea.model_fields).to_dict("records")
    if isinstance(ideas, str) or not isinstance(ideas, Iterable):
        raise SettingsError('Ideas are a list, as in [{"hypothesis": "...", "formula": "...", "parent": "f12"}].')
    entries = [ideas] if isinstance(ideas, Mapping) else list(ideas)
    check_batch(len(entries))
    return entries


def checked(entry: object) -> SentIdea:
    if not isinstance(entry, Mapping):
        raise SettingsError('An idea has keys, as in {"hypothesis": "...", "formula": "...", "parent": "f12"}.')
    # A table's empty cell is a key that was left out.
    given = {key: it for key, it in entry.items() if not (pd.api.types.is_scalar(it) and (pd.isna(it) or it == ""))}
    return validated(SentIdea, given, "The idea")


def blank_answer(entry: object) -> dict[str, Any]:
    sent = entry if isinstance(entry, Mapping) else {"formula": entry}
    text = json.dumps(sent["diff"], default=str) if isinstance(sent.get("diff"), dict) else sent.get("formula", "")
    return {key: kind() if kind is not float else None for key, kind in ANSWER_COLUMNS.items()} | {"formula": str(text)}


def answer(step: Sequence[Packet]) -> dict[str, Any]:
    """What became of a proposal, from its packets. Of valid it says only whether the formula held there."""
    [outcome], entries = bodies(step, m.Outcome), bodies(step, m.Entry)
    reasons = [in_words(outcome.reason), *(it.reason for entry in entries for it in entry.rejected)]
    reasons += [f"it displaced {factor_name(node)}" for node in outcome.evicted]
    row: dict[str, Any] = {"name": factor_name(outcome.node), "admitted": outcome.admitted, "outcome": outcome.reason}
    for artifact, review in zip(bodies(step, m.Artifact), bodies(step, m.Review), strict=True):
        train, notes = artifact.evaluation.train, [it.note for it in review.warnings]
        notes += [HEDGE] if only_hedges(train) and not outcome.admitted else []
        row |= {"reversed": artifact.reversed, "train_ic": train.ic, "gain": train.gain, "gain_t": train.gain_t}
        row |= {"correlation": train.correlation, "warnings": " ".join(notes)}
        reasons += [review.fabrication] if review.fabrication else []
    return row | {"reason": "; ".join(reasons)}
