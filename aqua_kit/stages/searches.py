"""Run the search of `mine`, `train` or `leap`, keep it on the study's history, and count the trials of them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol, TypeVar

from aqua_kit.agents.factors.messages import Assignment, Belief
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.llm.useless import Watch
from aqua_kit.agents.models import messages as model_messages
from aqua_kit.ledger import routes
from aqua_kit.ledger.chain import write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.calendar import moment
from aqua_kit.market.panel import Grid
from aqua_kit.plugins.plugin import IN_FORMULAS, IN_MODELS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History, Search
from aqua_kit.sandbox.judge import Judgement, judge
from aqua_kit.sandbox.scores import Trial
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Store
from aqua_kit.stages.proposals import split_ledger
from aqua_kit.storage import Record, digest

_LEDGERS = {"mine": at.LEDGER, "train": at.TRAIN_LEDGER, "leap": at.LEAP_LEDGER}
PROPOSED, REPLAYED = "propose", "replay"
"""The stage of an outside proposal's line: it came through the door, or was found in proposals/."""


class Result(Protocol):
    @property
    def files(self) -> Mapping[str, Record]: ...


R = TypeVar("R", bound=Result)


def run_search(
    study: at.StudyFolder,
    stage: str,
    store: Store,
    protocol: routes.Protocol,
    inputs: tuple[object, ...],
    search: Callable[[Ledger, Path], Callable[[], R]],
    readings: str | None = None,
) -> R:
    """`search` fills the ledger, and may keep files in the journal's folder. It returns the function that freezes.

    A run that is interrupted is resumed by the next one with the same `inputs`. `readings` is a hash of the user's.
    """
    inputs = (*inputs, study.params.llm.asking)
    history, watch, tried = History(study), Watch(study.client(stage)), 0
    running = Search(stage=stage, run=digest([stage, inputs]), **_dates(store, store.seal.terms.splits.holdout))

    def on_record(packets: Sequence[Packet]) -> None:
        # At each commit, so that a run that is killed and never resumed counts too.
        nonlocal tried
        if more := len(_tried(packets)):
            tried += more
            history.add(at.SEARCHES, [running.model_copy(update={"trials": tried})], safe_copy_only=True)
        watch.read(packets)

    with study.journal(stage, *inputs) as journal:
        try:
            with closing(Ledger(protocol, journal / "ledger.sqlite", on_record=on_record)) as ledger:
                freeze = search(ledger, journal)
            watch.finish()
        finally:
            if watch.useless:
                study.discard_journals(stage)  # first, since it cites the replies
                watch.forget()
        if tried:
            history.add(at.SEARCHES, [finished(stage, store, ledger.packets, running.run, readings)])
            count_proposals(history, store, split_ledger(ledger.packets)[1], REPLAYED)
        result = freeze()
        write_ledger(study / _LEDGERS[stage], ledger.packets)
        study.write(result.files)
    return result


def judge_development(signal: Grid, store: Store) -> dict[Split, Judgement]:
    return {split: judge(signal, store, split) for split in DEVELOPMENT}


def finished(stage: str, store: Store, packets: list[Packet], run: str, readings: str | None = None) -> Search:
    """The history's record of a finished search.

    Outside proposals are recorded separately, so that a rerun with more of them does not count the rest again.
    """
    terms, tried, charter = store.seal.terms, _tried(split_ledger(packets)[0]), packets[0].body
    dates, memory = _dates(store, terms.splits.holdout), dict[str, Any]()
    if stage == "mine":
        research = Research(packets)
        inherited = research.charter.inherited_trials
        memory = {
            "inherited": inherited,
            "memory_read": memory_hash(research.charter.beliefs, inherited) if inherited else None,
            "memory_left": memory_hash(research.beliefs, research.trials + inherited),
        }
    # A config is another variant under another seed, number of steps or set of features.
    training = (
        [charter["seed"], charter["steps"], (charter["sandbox"] or {}).get("features")] if stage == "train" else []
    )
    label = terms.label.model_dump(mode="json", exclude_defaults=True)
    # With other code behind a name, the same text is another trial.
    code = store.panel.plugins.pins(IN_MODELS if stage == "train" else IN_FORMULAS).values()
    name = digest([stage, dates, terms.splits.valid, terms.splits.test, label, training, tried, *code])
    return Search(stage=stage, run=run, trials=len(tried), tried=name, readings=readings, **dates, **memory)


def count_proposals(history: History, store: Store, steps: list[list[Packet]], stage: str) -> None:
    """Put each proposal's trials on the history, unless they are there already."""
    terms, known, lines = store.seal.terms, {it.tried for it in history.searches()}, []
    dates, label = _dates(store, terms.splits.test), terms.label.model_dump(mode="json", exclude_defaults=True)
    code = store.panel.plugins.pins(IN_FORMULAS).values()
    for step in steps:
        assignment, tried = step[0].read(Assignment), _tried(step)
        name = digest([dates, terms.splits.valid, label, assignment.node, assignment.pool, tried, *code])
        if name not in known:
            lines.append(Search(stage=stage, run=name, trials=len(tried), tried=name, **dates))
    if lines:
        history.add(at.SEARCHES, lines)


def by_hand(store: Store) -> Search:
    """The dates on which `eval`, the explorer and `brain simulate` score."""
    dates = _dates(store, store.seal.terms.splits.test)
    return Search(stage="eval", run="eval", tried=digest(dates), **dates)


def formula_trials(searches: Sequence[Search]) -> int:
    """The trials of these searches, and those behind any memory that they inherited from another study."""
    left = {it.memory_left for it in searches}
    inherited = {it.memory_read: it.inherited for it in searches if it.memory_read not in left}
    return _distinct(it for it in searches if it.stage != "train") + sum(inherited.values())


def has_history_of(study: at.StudyFolder, beliefs: Mapping[str, Belief], trials: int) -> bool:
    """Whether the study's history has the search that left this memory."""
    return memory_hash(beliefs, trials) in {it.memory_left for it in History(study).searches()}


def model_variants(searches: Sequence[Search]) -> int:
    return _distinct(it for it in searches if it.stage == "train")


def _distinct(searches: Iterable[Search]) -> int:
    # Sorted, so that of two lines that disagree the larger stands.
    return sum({it.tried or it.run: it.trials for it in sorted(searches, key=lambda it: it.trials)}.values())


def _tried(packets: Iterable[Packet]) -> list[Any]:
    """What each trial asked. Its score is left out, since the last digit may differ on another CPU."""
    return [
        [body["formula"], body["split"], body["horizon"]] if packet.kind == Trial.kind else body["config"]
        for packet in packets
        for body in [packet.body]
        if packet.kind == Trial.kind or (packet.kind == model_messages.Proposal.kind and body["config"])
    ]


def _dates(store: Store, until: str) -> dict[str, Any]:
    times = store.panel.times
    return {"first": times[0].isoformat(" "), "until": moment(until, times).isoformat(" ")}


def memory_hash(beliefs: Mapping[str, Belief], trials: int) -> str:
    return digest([{name: it.model_dump(mode="json", exclude_defaults=True) for name, it in beliefs.items()}, trials])
