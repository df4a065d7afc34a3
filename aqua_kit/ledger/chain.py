"""The ledger as a file of one packet a line, and the check that no line was edited, removed or moved."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.packets import FORMAT, GENESIS, B, Packet
from aqua_kit.storage import check_format, write_text


def check_chain(
    lines: Iterable[str | bytes], origin: Path, forks: bool = False, after: Sequence[Packet] = ()
) -> list[Packet]:
    """With `forks`, a packet may follow any earlier one, as it does once two branches' files are merged.

    `after` are the packets before these lines, which have been checked already.
    """
    packets: list[Packet] = []
    earlier = [GENESIS, *(packet.hash for packet in after)]
    heads = set(earlier if forks else earlier[-1:])
    for number, line in enumerate(lines, len(earlier)):
        try:
            content = json.loads(line)
            check_format(content.get("format"), FORMAT, origin)
            packet = Packet.model_validate(content)
            intact = packet.previous in heads and packet == packet.chained(packet.previous, packet.status)
        except (ValueError, AttributeError):
            intact = False
        if not intact:
            raise IntegrityError(f"{origin}: the hash chain breaks at packet {number}. Restore the file as it was.")
        packets.append(packet)
        if not forks:
            heads.clear()
        heads.add(packet.hash)
    return packets


def read_ledger(path: Path) -> list[Packet]:
    if not path.is_file():
        raise IntegrityError(f"{path} is missing. Restore it, or run `dvc repro` if it is a result.")
    return check_chain(path.read_bytes().splitlines(), path)


def write_ledger(path: Path, packets: Iterable[Packet]) -> None:
    write_text(path, "".join(packet.line() + "\n" for packet in packets))


def bodies(packets: Iterable[Packet], contract: type[B]) -> list[B]:
    """The committed bodies of one kind, in order."""
    return read_all((packet for packet in packets if packet.status == "committed"), contract)


def read_all(packets: Iterable[Packet], contract: type[B]) -> list[B]:
    """The bodies of one kind, whether or not they were committed."""
    return [packet.read(contract) for packet in packets if packet.kind == contract.kind]
