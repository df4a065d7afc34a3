"""The ledger of a running stage, kept in SQLite so that a kill loses no committed transaction."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from aqua_kit.errors import IntegrityError, ProtocolError
from aqua_kit.ledger.chain import check_chain
from aqua_kit.ledger.packets import GENESIS, Packet, Status
from aqua_kit.ledger.routes import Protocol
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.storage import digest, unwritable


class Ledger:
    """One writer's hash chain. Opening an existing journal resumes it; with no path, it lives in memory."""

    def __init__(
        self,
        protocol: Protocol,
        journal: Path | None = None,
        earlier: Sequence[Packet] = (),
        on_record: Callable[[Sequence[Packet]], None] = lambda packets: None,
    ):
        """`on_record` is given the packets that the ledger opens with, and then those of each transaction."""
        self._on_record = on_record
        self.protocol, self.packets = protocol, list[Packet]()
        self._transactions: dict[str, list[Packet]] = {}
        self._journal = journal or Path(":memory:")
        try:
            self._database = sqlite3.connect(self._journal, check_same_thread=False)
        except sqlite3.OperationalError as error:
            raise unwritable(self._journal, error) from None
        try:
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS packets (line TEXT NOT NULL)")
            lines = [line for (line,) in self._database.execute("SELECT line FROM packets ORDER BY rowid")]
        except sqlite3.DatabaseError as error:
            self.close()
            if isinstance(error, sqlite3.OperationalError):  # the journal is sound, so it must not be deleted
                raise unwritable(self._journal, error) from None
            raise IntegrityError(f"{journal} can't be opened: {error}. Delete it to start the stage afresh.") from None
        self.extend([*earlier, *check_chain(lines, self._journal)])

    def close(self) -> None:
        self._database.close()

    @property
    def head(self) -> str:
        return self.packets[-1].hash if self.packets else GENESIS

    @property
    def state(self) -> str:
        """A hash of the committed packets alone. A rollback moves the head and leaves this as it was."""
        committed = (packet for packet in self.packets if packet.status == "committed")
        return digest([packet.model_dump(mode="json", exclude={"previous", "hash"}) for packet in committed])

    def begin(self, address: str, causes: Iterable[str] = ()) -> Transaction:
        return Transaction(address, self.protocol, causes)

    def stored(self, address: str) -> list[Packet] | None:
        """The packets of a transaction that is already on record, which a resumed loop reads instead of redoing."""
        return self._transactions.get(address)

    def view(self, role: str) -> list[Packet]:
        """All that a role has been told."""
        return [packet for packet in self.packets if packet.recipient == role and packet.status == "committed"]

    def commit(self, transaction: Transaction) -> list[Packet]:
        return self._append(transaction, "committed")

    def roll_back(self, transaction: Transaction) -> list[Packet]:
        """Keep a transaction on record, so that its trials still count, but leave it out of the replayed state."""
        return self._append(transaction, "rolled_back")

    def _append(self, transaction: Transaction, status: Status) -> list[Packet]:
        if transaction.address in self._transactions:
            raise ProtocolError(f"Transaction {transaction.address} is already on record.")
        chained: list[Packet] = []
        for packet in transaction.packets:
            self.protocol.check(packet)
            for parent in packet.parents:
                group = parent.rpartition("#")[0]
                earlier = chained if group == transaction.address else self._transactions.get(group, [])
                if all(other.address != parent for other in reversed(earlier)):
                    raise ProtocolError(f"Packet {packet.address} names a cause, {parent}, that is not on record.")
            chained.append(packet.chained(chained[-1].hash if chained else self.head, status))
        try:
            with self._database:
                self._database.executemany("INSERT INTO packets VALUES (?)", [(p.line(),) for p in chained])
        except sqlite3.OperationalError as error:
            raise unwritable(self._journal, error) from None
        self.extend(chained)
        return chained

    def extend(self, packets: list[Packet]) -> None:
        """Take in packets that continue the chain, and are on record already."""
        self.packets += packets
        for packet in packets:
            self._transactions.setdefault(packet.transaction, []).append(packet)
        self._on_record(packets)
