import json
import sqlite3
from typing import ClassVar

import pytest

from aqua_kit.errors import IntegrityError, ProtocolError, StorageError
from aqua_kit.ledger.chain import bodies, read_ledger, write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route


class Advice(Body):
    kind: ClassVar[str] = "advice"
    text: str


PROTOCOL = Protocol([Route("agent", "miner", Advice, speculative=True), Route("agent", "evaluator", Advice)])


def said(ledger, address, *texts, causes=()):
    transaction = ledger.begin(address, causes)
    for text in texts:
        transaction.send("agent", "miner", Advice(text=text))
    return transaction


def test_packets_are_addressed_by_cause_and_chained():
    ledger = Ledger(PROTOCOL)
    ledger.commit(said(ledger, "a", "one", "two"))
    ledger.commit(said(ledger, "b", "three", causes=["a#0"]))
    assert [(p.address, p.parents) for p in ledger.packets] == [("a#0", ()), ("a#1", ("a#0",)), ("b#0", ("a#0",))]
    assert [p.previous for p in ledger.packets[1:]] == [p.hash for p in ledger.packets[:-1]]
    assert (len(ledger.view("miner")), ledger.view("evaluator")) == (3, [])


@pytest.mark.parametrize(
    ("sender", "recipient", "speculative", "says"),
    [("miner", "agent", False, "No route"), ("agent", "evaluator", True, "may not see a speculative")],
)
def test_routes_and_visibility_are_enforced_before_anything_is_stored(sender, recipient, speculative, says):
    ledger = Ledger(PROTOCOL)
    transaction = said(ledger, "a", "fine")
    with pytest.raises(ProtocolError, match=says):
        transaction.send(sender, recipient, Advice(text="x"), speculative=speculative)
    forged = {"sender": sender, "recipient": recipient, "speculative": speculative, "address": "a#1"}
    transaction.packets.append(transaction.packets[0].model_copy(update=forged))
    with pytest.raises(ProtocolError, match=says):
        ledger.commit(transaction)
    assert ledger.packets == []


def test_a_broken_contract_an_unknown_cause_and_a_repeated_address_are_refused():
    ledger = Ledger(PROTOCOL)
    with pytest.raises(ProtocolError, match="breaks the advice contract"):
        ledger.begin("a").send("agent", "miner", Advice.model_construct())
    with pytest.raises(ProtocolError, match="not on record"):
        ledger.commit(said(ledger, "a", "x", causes=["nowhere#0"]))
    ledger.commit(said(ledger, "a", "x"))
    with pytest.raises(ProtocolError, match="already on record"):
        ledger.commit(said(ledger, "a", "y"))


def test_a_rollback_keeps_the_state_and_stays_on_record():
    ledger = Ledger(PROTOCOL)
    ledger.commit(said(ledger, "a", "kept"))
    state, head = ledger.state, ledger.head
    ledger.roll_back(said(ledger, "b", "undone"))
    assert (ledger.state, len(ledger.packets), bodies(ledger.packets, Advice)) == (state, 2, [Advice(text="kept")])
    assert ledger.head != head
    ledger.commit(said(ledger, "c", "more"))
    assert ledger.state != state


def test_a_journal_resumes_with_whole_transactions_only(tmp_path):
    ledger = Ledger(PROTOCOL, tmp_path / "journal")
    ledger.commit(said(ledger, "a", "one", "two"))
    with sqlite3.connect(tmp_path / "journal") as other:
        other.execute(
            "CREATE TRIGGER cut AFTER INSERT ON packets WHEN NEW.line LIKE '%fatal%' BEGIN SELECT abs(-1 << 63); END"
        )
    with pytest.raises(StorageError, match="can't be written"):
        ledger.commit(said(ledger, "b", "three", "fatal"))
    resumed = Ledger(PROTOCOL, tmp_path / "journal")
    assert resumed.packets == ledger.packets == resumed.stored("a")
    assert resumed.stored("b") is None


@pytest.mark.parametrize(
    ("tamper", "says"),
    [
        (lambda lines: [lines[0], lines[1].replace("two", "TWO"), lines[2]], "breaks at packet 2"),
        (lambda lines: [lines[0], lines[2]], "breaks at packet 2"),
        (lambda lines: lines[::-1], "breaks at packet 1"),
        (lambda lines: [*lines[:2], lines[2][:40]], "breaks at packet 3"),
        (lambda lines: [json.dumps({"format": 2})], "Upgrade aqua-kit"),
    ],
)
def test_an_edited_file_is_caught(tmp_path, tamper, says):
    ledger, path = Ledger(PROTOCOL), tmp_path / "ledger.jsonl"
    write_ledger(path, ledger.commit(said(ledger, "a", "one", "two", "line\u2028break")))
    assert read_ledger(path) == ledger.packets
    path.write_text("\n".join(tamper(path.read_text().splitlines())))
    with pytest.raises(IntegrityError, match=says):
        read_ledger(path)
