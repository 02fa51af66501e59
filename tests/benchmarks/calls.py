"""Measures the rate of sequential tool calls over stdio, for three clients of the same server."""

import itertools
import json
import statistics
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client

from benchmarks.agents import server_command
from benchmarks.figures import Figure, took_ms
from host_core import ToolCall
from host_core.config.sections import ServerSettings
from host_core.servers.grant import Grant
from host_core.servers.server import Server
from host_core.tasks import background
from host_core.wire.child import spawn
from host_core.wire.peer import Peer

CALLS, RUNS = 1000, 15
TOOL, ARGUMENTS = "list_0", {"channelId": "room-0"}


@asynccontextmanager
async def host(folder):
    """Yields a function that makes one call through the host's client alone.

    That covers the grant, the timeout, the limits and the parsing. The `scripts` benchmark also
    includes storing the call.
    """
    server = Server("chat", ServerSettings(command=tuple(server_command())), connect=None)
    async with spawn(server.settings.command, {}, folder, print) as link:
        server.peer, server.grant = Peer(link, print, server.log), Grant(frozenset({"tools"}))

        async def call():
            made = ToolCall("1", TOOL, ARGUMENTS, server_id=server.id, server_tool=TOOL)
            return (await server.call_tool(made)).text

        async with background(server.peer.run):
            yield call


@asynccontextmanager
async def blocking_pipe(folder):
    """Yields a function that makes one call by writing and reading JSON on a blocking pipe."""
    ids = itertools.count()
    with subprocess.Popen(server_command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:

        async def call():
            params = {"name": TOOL, "arguments": ARGUMENTS}
            frame = {"jsonrpc": "2.0", "id": next(ids), "method": "tools/call", "params": params}
            child.stdin.write(json.dumps(frame).encode() + b"\n")
            child.stdin.flush()
            return json.loads(child.stdout.readline())["result"]["content"][0]["text"]

        yield call


@asynccontextmanager
async def official_client(folder):
    """Yields a function that makes one call through the official MCP SDK."""
    program, *arguments = server_command()
    server = StdioServerParameters(command=program, args=arguments)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call():
            return (await session.call_tool(TOOL, ARGUMENTS)).content[0].text

        yield call


async def _rates(folder, scale):
    """Returns each client's median calls a second, from runs that alternate between the clients."""

    async def repeat(call):
        for _ in range(scale.of(CALLS)):
            assert await call() == ARGUMENTS["channelId"]

    async with AsyncExitStack() as stack:
        clients = host, blocking_pipe, official_client
        calls = [await stack.enter_async_context(client(folder)) for client in clients]
        runs = [[await took_ms(repeat, call) for call in calls] for _ in range(scale.of(RUNS))]
    return [1000 * scale.of(CALLS) / statistics.median(ms) for ms in zip(*runs, strict=True)]


def measure(folder, scale):
    ours, pipe, official = anyio.run(_rates, folder, scale)
    yield Figure("Tool calls", ours, "a second", "a blocking JSON pipe", pipe, at_least=0.4)
    yield Figure("Tool calls", ours, "a second", "the official client", official, at_least=1.5)
