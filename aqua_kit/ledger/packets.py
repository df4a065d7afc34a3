"""The packet: one typed hand-off from one role to one other."""

from typing import Any, ClassVar, Literal, TypeVar

from pydantic import ValidationError

from aqua_kit.errors import IntegrityError, ProtocolError
from aqua_kit.storage import Record, canonical_json, digest, later_keys

FORMAT = 1
GENESIS = "0" * 64
OUTSIDE = "outside:"
"""Starts the origin of what an outside agent or a person proposed."""

Status = Literal["committed", "rolled_back"]


class Body(Record):
    """What a packet says. A subclass is a contract, named by its `kind` and `version`."""

    kind: ClassVar[str]
    version: ClassVar[int] = 1


B = TypeVar("B", bound=Body)


class Packet(Record):
    format: int = FORMAT
    # Identity
    address: str
    """`transaction#index`. It follows from what caused the packet, never from when or on which thread it was made."""
    # Routing
    sender: str
    recipient: str
    # Causality
    parents: tuple[str, ...]
    # Contract
    kind: str
    version: int
    body: dict[str, Any]
    # Provenance
    origin: str
    """What wrote the body: `rule` for fixed code, `policy`, `model:NAME` or `outside:NAME`."""
    speculative: bool
    status: Status = "committed"
    # Chain
    previous: str = ""
    hash: str = ""

    @property
    def transaction(self) -> str:
        return self.address.rpartition("#")[0]

    def read(self, contract: type[B]) -> B:
        if (self.kind, self.version) != (contract.kind, contract.version):
            later = self.kind == contract.kind and self.version > contract.version
            raise IntegrityError(
                f"Packet {self.address} holds {self.kind} version {self.version}, "
                f"not {contract.kind} version {contract.version}.{' Upgrade aqua-kit.' * later}"
            )
        try:
            return contract.model_validate(self.body)
        except ValidationError as error:
            name = f"Packet {self.address}"
            raise ProtocolError(later_keys(error, name) or f"{name} breaks the {self.kind} contract: {error}") from None

    def chained(self, previous: str, status: Status) -> "Packet":
        linked = self.model_copy(update={"previous": previous, "status": status})
        return linked.model_copy(update={"hash": digest(linked.model_dump(mode="json", exclude={"hash"}))})

    def line(self) -> str:
        return canonical_json(self.model_dump(mode="json"))
