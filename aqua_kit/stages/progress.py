"""What a stage says as it runs: what it may ask of language models, how far it is, and what it has spent."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import NamedTuple

from tqdm import tqdm

from aqua_kit.agents.leap.messages import ALPHA_EVALUATORS, METRIC_EVALUATORS
from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.errors import ModelError
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.params import Params

_TICK_SECONDS = 3
REPLY_TOKENS = 1_000
"""Allowed for each reply. A plain model needs less, and one that reasons at length needs more."""


class Estimate(NamedTuple):
    calls: int
    tokens: int


def estimate(params: Params, stage: str) -> Estimate:
    """If no tournament ends early, no cycle is leapt and no reply is sent back."""
    asked = [(calls, prompt) for player, calls, prompt in _questions(params, stage) if player != POLICY]
    return Estimate(sum(calls for calls, _ in asked), sum(calls * (prompt + REPLY_TOKENS) for calls, prompt in asked))


def _questions(params: Params, stage: str) -> Iterator[tuple[str, int, int]]:
    """Who is asked, how often, and the tokens of a usual prompt."""
    if stage == "mine":
        mining = params.mine
        pipelines, revisions = mining.runs * mining.pipelines, mining.candidates.bit_length() - 1
        yield mining.roles.plan, mining.runs, 4_500
        yield mining.roles.propose, pipelines * (2 + revisions), 4_500
        yield mining.roles.review, pipelines, 3_500
    elif stage == "train":
        training = params.train
        yield training.roles.propose, training.variants - 1 - len(training.diffs), 4_000
    else:
        roles, cycles = params.leap.roles, params.leap.cycles
        yield roles.alpha_miner, 3 * cycles, 4_500
        yield roles.evaluation_miner, cycles, 1_500
        yield roles.alpha_panel, len(ALPHA_EVALUATORS) * cycles, 4_000
        yield roles.metric_panel, len(METRIC_EVALUATORS) * cycles, 2_000
        yield roles.report, cycles, 2_000


@contextmanager
def progress_bar(name: str, total: int, unit: str) -> Iterator[tqdm]:
    """Its clock keeps running through a long step, so that the user sees that the stage is alive."""
    finished = Event()

    def tick() -> None:
        while not finished.wait(_TICK_SECONDS):
            bar.refresh()

    # Passing `disable=False` would overrule a user's TQDM_DISABLE.
    hidden = {} if total else {"disable": True}
    with tqdm(total=total, desc=name, unit=unit, file=sys.stderr, mininterval=1, **hidden) as bar:
        (clock := Thread(target=tick, daemon=True)).start()
        try:
            yield bar
        finally:
            finished.set()
            clock.join()


@contextmanager
def progress(study: at.StudyFolder, stage: str, total: int, unit: str) -> Iterator[tqdm]:
    """A search's bar. Where models play, it comes after the estimate, and shows their spending."""
    needed, client = estimate(study.params, stage), study.client(stage)

    def show_spending() -> None:
        spent = client.recorder.spent()
        bar.set_description_str(f"{stage} ({spent.calls:,} calls, {spent.tokens:,} tokens)")

    if needed.calls:
        print(_check(stage, needed, client), file=sys.stderr)
        client.on_reply = show_spending
    with progress_bar(stage, total, unit) as bar:
        yield bar


def _check(stage: str, needed: Estimate, client: Client) -> str:
    """With replies on record the stage starts whatever the caps, since it may be a replay, which sends nothing."""
    caps, spent, recorded = client.settings, client.recorder.spent(), client.recorder.count()
    said = (
        f"{stage} may need {needed.calls:,} calls to language models, and about {needed.tokens:,} tokens. The caps "
        f"leave {max(caps.max_calls - spent.calls, 0):,} and {max(caps.max_tokens - spent.tokens, 0):,}."
    )
    if recorded:
        return f"{said} Replies on record, which cost nothing: {recorded:,}."
    totals = {"max_calls": spent.calls + needed.calls, "max_tokens": spent.tokens + needed.tokens}
    if short := [f"llm.{key} to at least {total}" for key, total in totals.items() if total > getattr(caps, key)]:
        raise ModelError(f"{said} Nothing was sent. Raise {' and '.join(short)}, or make the search smaller.")
    return said
