"""A plain MCP server, written on the official SDK."""

from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("arithmetic")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def draw() -> Image:
    return Image(data=b"pixels", format="png")


@server.tool(meta={"mcpl-host/send": {"words": ["body"], "silences": True}})
def post_note(body: str) -> str:
    return f"posted {body}"


server.run()
