"""Serves tools with the official Python SDK, and prints their URL."""

import socket

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import InputRequiredResult, ListRootsRequest

server = MCPServer("tests", log_level="ERROR")
cancellations = []


@server.tool(structured_output=False)
def echo(text: str) -> str:
    return text


@server.tool()
def add(a: float, b: float) -> dict[str, float]:
    return {"sum": a + b}


@server.tool()
def fail() -> str:
    raise ToolError("no such issue")


@server.tool()
async def wait(context: Context) -> str:
    await context.report_progress(1, 2, "halfway")
    try:
        await anyio.sleep_forever()
    finally:
        cancellations.append(1)


@server.tool(structured_output=False)
def cancelled() -> str:
    return str(len(cancellations))


@server.tool(structured_output=False)
def revision(context: Context) -> str:
    return context.protocol_version


@server.tool()
def ask() -> InputRequiredResult:
    return InputRequiredResult(input_requests={"roots": ListRootsRequest()})


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
