import json
import os
import signal
from contextlib import closing
from itertools import count
from typing import Any, ClassVar

import pytest
from a2a.types import Message, Role
from google.protobuf import json_format

from aqua_kit.errors import IntegrityError, ProtocolError
from aqua_kit.ledger.a2a import EXTENSION, from_message, to_message
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route


class Anything(Body):
    kind: ClassVar[str] = "anything"
    content: Any


PROTOCOL = Protocol([Route("agent", "miner", Anything, speculative=True), Route("agent", "evaluator", Anything)])


def filled(ledger, address, *contents, speculative=False):
    transaction = ledger.begin(address)
    for content in contents:
        transaction.send("agent", "miner", Anything(content=content), speculative=speculative)
    return transaction


def through_the_sdk(message):
    """Parsed strictly, sent as protobuf, and written out again."""
    parsed = Message.FromString(json_format.Parse(json.dumps(message), Message()).SerializeToString())
    assert parsed.role == Role.ROLE_AGENT and [part.WhichOneof("content") for part in parsed.parts] == ["data", "text"]
    return json_format.MessageToDict(parsed)


@pytest.fixture
def ledger():
    with closing(Ledger(PROTOCOL)) as ledger:
        yield ledger


def test_a_packet_survives_the_official_sdk_byte_for_byte(ledger):
    contents = [1, 1.0, -0.0, 2**60 + 1, 1e-300, None, True, "<b>é\n", [], {}, {"z": [1, 2.5], "a": {"n": 3}}]
    ledger.commit(filled(ledger, "one", *contents))
    ledger.roll_back(filled(ledger, "two", "guess", speculative=True))
    for packet in [*ledger.packets, *filled(ledger, "unsent", 1).packets]:
        assert from_message(through_the_sdk(to_message(packet)), PROTOCOL).line() == packet.line()


def test_a_message_is_held_to_its_hash_and_to_the_routes(ledger):
    [stored], [unsent] = ledger.commit(filled(ledger, "one", 1)), filled(ledger, "two", 1, speculative=True).packets

    def changed(packet, parts=None, **envelope):
        message = to_message(packet)
        return message | {"metadata": {EXTENSION: message["metadata"][EXTENSION] | envelope}} | (parts or {})

    other = to_message(filled(ledger, "two", 2).packets[0])["parts"]
    for message in (
        changed(stored, origin="model:x"),
        changed(stored, {"parts": other}),
        changed(unsent, {"parts": [other[0], to_message(unsent)["parts"][1]]}),
    ):
        with pytest.raises(IntegrityError, match="was changed"):
            from_message(message, PROTOCOL)
    with pytest.raises(ProtocolError, match="may not see a speculative"):
        from_message(changed(unsent, recipient="evaluator"), PROTOCOL)
    with pytest.raises(IntegrityError, match="Upgrade"):
        from_message(changed(stored, format=2), PROTOCOL)
    with pytest.raises(ProtocolError, match="is no packet"):
        from_message({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}, PROTOCOL)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills a fork")
def test_after_a_kill_at_any_point_of_a_commit_the_transaction_is_whole_or_absent(tmp_path):
    lengths = []
    for instruction in count(1):
        journal = tmp_path / f"{instruction}.sqlite"
        with closing(Ledger(PROTOCOL, journal)) as ledger:
            ledger.commit(filled(ledger, "before", 0))
        if not (child := os.fork()):
            try:
                _commit_and_die(journal, instruction)
            finally:
                os._exit(0)
        killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        with closing(Ledger(PROTOCOL, journal)) as ledger:
            lengths.append(len(ledger.packets))
        if not killed:
            break
    assert len(lengths) > 20 and set(lengths) == {1, 4} and lengths[-2] == 4


def _commit_and_die(journal, instruction):
    """At so many instructions of SQLite's machine, the last of them being just after the commit."""
    ledger, clock = Ledger(PROTOCOL, journal), count(1)

    def tick(*_):
        if next(clock) == instruction:
            os.kill(os.getpid(), signal.SIGKILL)

    # With so small a cache, pages reach the disk before the commit does.
    ledger._database.execute("PRAGMA cache_size = 1")
    ledger._database.set_progress_handler(tick, 1)
    ledger._remember = tick
    ledger.commit(filled(ledger, "leap", *["x" * 50_000] * 3))
