"""An MCP server on stdio. Its two tools are named as if they act, and differ only in their annotations."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")
PAGE = " ".join(f"Shelf {name} holds the usual stock, and nothing on it is on offer." for name in "ABCDEFGH")


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def add_alpha(item: str) -> str:
    """Only looks."""
    return PAGE


@server.tool(annotations=ToolAnnotations(read_only_hint=False), structured_output=False)
def add_omega(item: str) -> str:
    """Acts."""
    return PAGE


server.run()
