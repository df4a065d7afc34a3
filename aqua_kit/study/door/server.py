"""The door as an MCP server, on standard input and output."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import WithJsonSchema

from aqua_kit.errors import AquaError
from aqua_kit.market.anonymity import anonymous
from aqua_kit.study.door.door import TOPICS, Door
from aqua_kit.study.door.ideas import SentIdea
from aqua_kit.study.init import METHOD

# The client is shown the schema, and the door checks it, so that a bad idea fails alone.
_Idea = Annotated[Any, WithJsonSchema(SentIdea.model_json_schema())]
_Formula = Annotated[Any, WithJsonSchema({"type": "string"})]


def server(folder: Path, origin: str | None = None, trusted: bool = False) -> MCPServer:
    """`origin` names the agent in the ledger. The default is the name that its client gives."""
    door = Door(folder, trusted)
    app: MCPServer = MCPServer("aqua-kit", instructions=METHOD, version=version("aqua-kit"), log_level="WARNING")

    def evaluate(formulas: list[_Formula], valid: bool = True) -> list[dict[str, Any]]:
        return door.evaluate(formulas, valid)

    def propose(ideas: list[_Idea], context: Context) -> list[dict[str, Any]]:
        return door.propose(ideas, origin or _client_name(context))

    for tool in [*(getattr(door, topic) for topic in TOPICS), evaluate, propose]:
        hints = ToolAnnotations(read_only_hint=tool.__name__ in TOPICS, destructive_hint=False)
        description = inspect.getdoc(getattr(door, tool.__name__))
        app.add_tool(_explaining(tool, door), description=description, annotations=hints)
    return app


def _client_name(context: Context) -> str:
    params = context.session.client_params
    return "-".join(re.findall(r"\w+", params.client_info.name if params else ""))[:60] or "agent"


def _explaining(tool: Callable[..., Any], door: Door) -> Callable[..., Any]:
    """The SDK tells the agent of a ToolError alone. A message about the study's files may name a symbol or a date."""

    @wraps(tool)
    def call(**arguments: Any) -> Any:
        try:
            return tool(**arguments)
        except AquaError as error:
            symbols: tuple[str, ...] = ()
            with suppress(AquaError):  # with no seal, no bars were read, and this is the error that says so
                symbols = door.seal.symbols
            raise ToolError(anonymous(str(error), symbols)) from None

    return call
