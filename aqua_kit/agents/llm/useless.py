"""Stop a stage whose model keeps giving replies of no use, so that it can't pass for a search that found nothing."""

from collections import defaultdict
from collections.abc import Sequence

from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.model import Exchange
from aqua_kit.errors import ModelError
from aqua_kit.ledger.packets import Packet

IN_A_ROW = 5
"""Questions of one kind that a model may leave with no usable reply."""
_Task = tuple[str, str | None]
"""The model, and the kind of question."""


class Watch:
    """It reads exchanges in the ledger's order, so a replay comes to the same verdict whatever the threads' timing."""

    def __init__(self, client: Client):
        self._client = client
        self._runs: defaultdict[_Task, list[Exchange]] = defaultdict(list)
        """The rejected replies since the last usable one."""
        self._answered: set[_Task] = set()
        self._on_ledger: set[str] = set()
        self.useless: set[str] = set()
        """The requests, by hash, whose replies stopped the stage."""

    def read(self, packets: Sequence[Packet]) -> None:
        for packet in packets:
            if packet.kind == Exchange.kind:
                exchange = packet.read(Exchange)
                task = packet.origin, exchange.task
                self._on_ledger.add(exchange.request)
                if exchange.rejected is None:
                    self._answered.add(task)
                    self._runs.pop(task, None)
                    continue
                self._runs[task].append(exchange)
                if len(self._runs[task]) >= IN_A_ROW * (self._client.settings.repairs + 1):
                    raise self._stop(task)

    def finish(self) -> None:
        """A short stage may end before a run is long enough."""
        for task in self._runs:
            if task not in self._answered:
                raise self._stop(task)

    def forget(self) -> None:
        """Take the useless replies off the record, with those to work that was still in flight."""
        self._client.recorder.forget(self.useless | (self._client.unanswered - self._on_ledger))

    def _stop(self, task: _Task) -> ModelError:
        run = self._runs[task]
        failing = {task} | (self._runs.keys() - self._answered)
        self.useless = {exchange.request for it in failing for exchange in self._runs[it]}
        return self._client.stop(
            f"{task[0].removeprefix('model:')} was asked for {task[1]}, and gave no usable reply in {len(run)} "
            f"{'try' if len(run) == 1 else 'tries'} in a row. The last fault: {run[-1].rejected}\n"
            "Those replies were not kept. Choose a stronger model, or raise its max_reply_tokens if they were cut off. "
            "Then repeat the command."
        )
