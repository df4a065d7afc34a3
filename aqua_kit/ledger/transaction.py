"""Packets that enter the ledger together or not at all."""

import json
from collections.abc import Iterable

from aqua_kit.ledger.packets import B, Packet
from aqua_kit.ledger.routes import Protocol
from aqua_kit.storage import canonical_json


class Transaction:
    """An outbox. It shares nothing, so one thread can fill it while another commits an earlier one."""

    def __init__(self, address: str, protocol: Protocol, causes: Iterable[str] = ()):
        self.address, self.packets = address, list[Packet]()
        self._protocol, self._causes = protocol, tuple(causes)

    @property
    def last(self) -> str:
        """The address of the latest packet."""
        return self.packets[-1].address

    def send(self, sender: str, recipient: str, body: B, origin: str = "rule", speculative: bool = False) -> B:
        """Add a packet, caused by the one before it. Returns the body as its recipient reads it."""
        packet = Packet(
            address=f"{self.address}#{len(self.packets)}",
            sender=sender,
            recipient=recipient,
            parents=(self.last,) if self.packets else self._causes,
            kind=body.kind,
            version=body.version,
            # As it will be read back from the journal, so that a resumed run sees even its keys in the same order.
            body=json.loads(canonical_json(body.model_dump(mode="json"))),
            origin=origin,
            speculative=speculative,
        )
        self._protocol.check(packet)
        self.packets.append(packet)
        return packet.read(type(body))
