"""Put each search on the study's history as it runs, and count the trials of them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from aqua_kit.agents.factors.beliefs import Belief
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.models import messages as model_messages
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.ledger.routes import Protocol
from aqua_kit.market.calendar import moment
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History, Search
from aqua_kit.sandbox.scores import Trial
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import digest


@contextmanager
def counted_ledger(
    study: at.StudyFolder,
    stage: str,
    store: Store,
    protocol: Protocol,
    journal: Path,
    inputs: object,
    readings: str | None,
) -> Iterator[Ledger]:
    """A stage's ledger. Its trials are counted at each commit, so a run that is killed and never resumed counts too."""
    history, tried = History(study), 0
    running = Search(stage=stage, run=digest([stage, inputs]), **_dates(store, store.seal.terms.splits.holdout))

    def count(packets: Sequence[Packet]) -> None:
        nonlocal tried
        if more := len(_tried(packets)):
            tried += more
            history.add(at.SEARCHES, [running.model_copy(update={"trials": tried})], safe_copy_only=True)

    with closing(Ledger(protocol, journal / "ledger.sqlite", on_record=count)) as ledger:
        yield ledger
    if tried:
        history.add(at.SEARCHES, [finished(stage, store, ledger.packets, running.run, readings)])


def finished(stage: str, store: Store, packets: list[Packet], run: str, readings: str | None = None) -> Search:
    terms, tried, charter = store.seal.terms, _tried(packets), packets[0].body
    dates, memory = _dates(store, terms.splits.holdout), dict[str, Any]()
    if stage == "mine":
        research = Research(packets)
        inherited = research.charter.inherited_trials
        memory = {
            "inherited": inherited,
            "memory_read": _memory(research.charter.beliefs, inherited) if inherited else None,
            "memory_left": _memory(research.beliefs, research.trials + inherited),
        }
    # A config is another variant under another seed, number of steps or set of features.
    training = (
        [charter["seed"], charter["steps"], (charter["sandbox"] or {}).get("features")] if stage == "train" else []
    )
    label = terms.label.model_dump(mode="json", exclude_defaults=True)
    name = digest([stage, dates, terms.splits.valid, terms.splits.test, label, training, tried])
    return Search(stage=stage, run=run, trials=len(tried), tried=name, readings=readings, **dates, **memory)


def by_hand(store: Store) -> Search:
    """The dates on which `eval`, the explorer and `brain simulate` score."""
    dates = _dates(store, store.seal.terms.splits.test)
    return Search(stage="eval", run="eval", tried=digest(dates), **dates)


def formula_trials(searches: Sequence[Search]) -> int:
    """The trials of these searches, and those behind any memory that they inherited from another study."""
    left = {it.memory_left for it in searches}
    inherited = {it.memory_read: it.inherited for it in searches if it.memory_read not in left}
    return _distinct(it for it in searches if it.stage != "train") + sum(inherited.values())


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


def _memory(beliefs: Mapping[str, Belief], trials: int) -> str:
    return digest([{name: it.model_dump(mode="json", exclude_defaults=True) for name, it in beliefs.items()}, trials])
