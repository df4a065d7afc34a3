"""Routes: which role may send which kind of packet to which other role."""

from collections.abc import Iterable
from dataclasses import dataclass

from aqua_kit.errors import ProtocolError
from aqua_kit.ledger.packets import Body, Packet


@dataclass(frozen=True)
class Route:
    sender: str
    recipient: str
    contract: type[Body]
    speculative: bool = False
    """Whether the recipient may be shown a forecast on this route."""


class Protocol:
    """The route and visibility table of one loop."""

    def __init__(self, routes: Iterable[Route]):
        self._routes = {(route.sender, route.recipient, route.contract.kind): route for route in routes}

    def check(self, packet: Packet) -> None:
        route = self._routes.get((packet.sender, packet.recipient, packet.kind))
        if route is None:
            raise ProtocolError(f"No route carries {packet.kind} from {packet.sender} to {packet.recipient}.")
        if packet.speculative and not route.speculative:
            raise ProtocolError(f"{packet.recipient} may not see a speculative {packet.kind}.")
        packet.read(route.contract)
