"""Packets as A2A 1.0 messages, in the JSON form of the specification.

A message has no sender, recipient or cause, so the envelope goes in its metadata. Its `data` part is for any reader.
Protobuf turns that part's whole numbers into floats, so a `text` part holds the body as it was hashed.
"""

import json
from collections.abc import Mapping
from typing import Any

from aqua_kit.errors import IntegrityError, ProtocolError
from aqua_kit.ledger.packets import FORMAT, Packet
from aqua_kit.ledger.routes import Protocol
from aqua_kit.storage import canonical_json, check_format

EXTENSION = "urn:aqua-kit:packet"
_JSON = "application/json"


def to_message(packet: Packet) -> dict[str, Any]:
    return {
        "messageId": packet.address,
        "contextId": packet.transaction,
        "role": "ROLE_AGENT",
        "parts": [
            {"data": packet.body, "mediaType": _JSON},
            {"text": canonical_json(packet.body), "mediaType": _JSON},
        ],
        "metadata": {EXTENSION: packet.model_dump(mode="json", exclude={"address", "body"})},
        "extensions": [EXTENSION],
    }


def from_message(message: Mapping[str, Any], protocol: Protocol) -> Packet:
    """A message is held to the routes like any packet, and to its hash if it has been on record."""
    try:
        envelope, (data, text) = message["metadata"][EXTENSION], message["parts"]
        check_format(int(envelope["format"]), FORMAT, message["messageId"])
        packet = Packet.model_validate(envelope | {"address": message["messageId"], "body": json.loads(text["text"])})
        agree = _in_floats(data["data"]) == _in_floats(packet.body)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ProtocolError(
            f"This A2A message is no packet. It needs a data part, a text part, and an envelope under {EXTENSION}."
        ) from None
    if not agree or (packet.hash and packet != packet.chained(packet.previous, packet.status)):
        raise IntegrityError(f"A2A message {packet.address} was changed after it was made. Send it again.")
    protocol.check(packet)
    return packet


def _in_floats(value: Any) -> Any:
    return json.loads(canonical_json(value), parse_int=float)
