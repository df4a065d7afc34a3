"""The resumable loop under `mine`, `train` and `leap`.

A search is a sequence of steps, each one transaction at an address that follows from the steps before it. Its state is
a fold over those transactions. A step that the ledger already holds is read back instead of done again, so a resumed
search runs the same code as a fresh one. Work done in parallel is committed in the order of its dispatch, so neither
the number of workers nor their timing changes the ledger.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple, Protocol

from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.ledger.transaction import Transaction

Fill = Callable[[Transaction], object]
"""Sends a step's packets."""


class State(Protocol):
    def apply(self, packets: Sequence[Packet]) -> None:
        """Fold in one whole transaction."""


class Job(NamedTuple):
    address: str
    work: Future[Transaction] | None
    """None if the ledger holds its result already, or there is nothing to do."""
    conclude: Fill = id
    """Adds to the finished work just before its commit, when every earlier job is in the state."""


class Loop:
    def __init__(self, ledger: Ledger, state: State):
        self.ledger, self._state = ledger, state
        self._latest: list[str] = []
        self._folded = 0

    def step(self, address: str, fill: Fill, causes: Sequence[str] = ()) -> None:
        """Read a step back, or else do it and commit it."""
        if packets := self.ledger.stored(address):
            self._fold(packets)
        else:
            fill(transaction := self.begin(address, causes))
            self.end(transaction)

    def catch_up(self) -> None:
        """Read back every remaining step, for a search whose state alone says what comes next."""
        for _, packets in groupby(self.ledger.packets[self._folded :], lambda packet: packet.transaction):
            self._fold(list(packets))

    def begin(self, address: str, causes: Sequence[str] = ()) -> Transaction:
        """The latest committed packet is always among its causes."""
        return self.ledger.begin(address, dict.fromkeys([*causes, *self._latest]))

    def end(self, transaction: Transaction, roll_back: bool = False) -> None:
        self._fold(self.ledger.roll_back(transaction) if roll_back else self.ledger.commit(transaction))

    def run(self, jobs: Iterable[Job], in_flight: int, on_done: Callable[[], object]) -> None:
        """`jobs` should dispatch each job as it is drawn, so that it sees every result committed until then."""
        pending: deque[Job] = deque()
        for job in jobs:
            pending.append(job)
            if len(pending) == in_flight:
                self._collect(pending.popleft(), on_done)
        while pending:
            self._collect(pending.popleft(), on_done)

    def _collect(self, job: Job, on_done: Callable[[], object]) -> None:
        if job.work:
            job.conclude(transaction := job.work.result())
            self.end(transaction)
        elif packets := self.ledger.stored(job.address):
            self._fold(packets)
        on_done()

    def _fold(self, packets: Sequence[Packet]) -> None:
        self._state.apply(packets)
        self._folded += len(packets)
        if packets[-1].status == "committed":
            self._latest = [packets[-1].address]


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """On an error, work that has not started is dropped."""
    executor = ThreadPoolExecutor(threads)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
