"""Streamable HTTP, against the official SDK's server side."""

import json
import re
import socket
from contextlib import asynccontextmanager, suppress

import anyio
import pytest
import uvicorn
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.server.mcpserver import MCPServer
from mcp.server.streamable_http import StreamableHTTPServerTransport
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from starlette.responses import JSONResponse

from host_core import ServerConnected, ServerLost
from host_core.testing import StandInServer, call, channel, reply
from support import Gate, results


class Gateway:
    """Serves a stand-in over HTTP, one session at a time."""

    def __init__(self, server, tasks, is_json):
        self.server, self.tasks, self.is_json = server, tasks, is_json
        self.session, self.headers, self.status = None, [], None
        self.listening = anyio.Event()

    async def __call__(self, scope, receive, send):
        self.headers.append(headers := dict(scope["headers"]))
        if callable(self.status):
            return await self.status(scope, receive, send)
        if self.status:
            await send({"type": "http.response.start", "status": self.status})
            return await send({"type": "http.response.body"})
        if b"mcp-session-id" not in headers:
            self.listening = anyio.Event()
            self.session = await self.tasks.start(self.bridge, f"session{len(self.headers)}")

        async def watch(event):
            if scope["method"] == "GET":
                self.listening.set()
            await send(event)

        return await self.session.handle_request(scope, receive, watch)

    async def bridge(self, name, task_status):
        session = StreamableHTTPServerTransport(name, is_json_response_enabled=self.is_json)
        port = int(self.server.settings["url"].rpartition(":")[2])
        async with (
            session.connect() as (read, write),
            await anyio.connect_tcp("127.0.0.1", port) as tcp,
        ):

            async def back():
                lines = BufferedByteReceiveStream(tcp)
                while line := await lines.receive_until(b"\n", 1 << 26):
                    await write.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(back)
                task_status.started(session)
                with suppress(anyio.ClosedResourceError):
                    async for item in read:
                        frame = item.message.model_dump(exclude_unset=True)
                        await tcp.send(json.dumps(frame).encode() + b"\n")
                tasks.cancel_scope.cancel()


@asynccontextmanager
async def served(rig, *, is_json=False, status=None):
    server = StandInServer("s", [channel("c")], tools={"read": "é" * 1000})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with server, anyio.create_task_group() as tasks:
            gateway = Gateway(server, tasks, is_json)
            gateway.status = status
            config = uvicorn.Config(gateway, lifespan="off", log_config=None, interface="asgi3")
            tasks.start_soon((web := uvicorn.Server(config))._serve, [listener])
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp?token=hunter2"
            settings = {"url": url, "headers": {"X-Key": "hunter3"}, "reconnect_seconds": 0.01}
            await rig.start(servers={"s": settings})
            yield server, gateway
            await rig.stop()
            await web.shutdown()
            tasks.cancel_scope.cancel()


@pytest.mark.parametrize("is_json", [False, True])
async def test_a_conversation_before_and_after_a_lost_session(rig, is_json):
    async with served(rig, is_json=is_json) as (server, gateway):
        await gateway.listening.wait()
        await rig.turn(server, "c", reply(call("s--read")), "one")
        await gateway.session.terminate()  # The host is idle, and has to notice all the same.
        await rig.until(lambda: len(rig.events(ServerConnected)) == 2)
        await gateway.listening.wait()
        await rig.turn(server, "c", "two")
    assert (results(rig), server.posts) == (["é" * 1000], [("c", "one"), ("c", "two")])
    assert {each[b"x-key"] for each in gateway.headers} == {b"hunter3"}
    assert gateway.headers[1][b"mcp-protocol-version"] == b"2025-11-25"


async def test_a_call_cut_off_has_an_unknown_outcome(rig):
    async with served(rig) as (server, gateway):
        server.tools["read"] = gate = Gate()
        await gateway.listening.wait()
        rig.model.will(reply(call("s--read")))
        await server.hear("c", "hi")
        await gate.reached.wait()
        await gateway.session.terminate()
        await rig.host.wait_idle()
    assert "Outcome unknown" in results(rig)[0]


async def test_a_gateways_error_leaves_the_outcome_unknown(rig):
    async with served(rig) as (server, gateway):

        async def then_fail():
            await server.catch_up()
            gateway.status = 504
            return reply(call("s--read"))

        await gateway.listening.wait()
        rig.model.will(then_fail)
        await server.hear("c", "hi")
        await rig.host.wait_idle()
    assert "Outcome unknown: it answered 504" in results(rig)[0]


async def test_a_refusal_is_named_and_no_secret_is(rig, caplog):
    async with served(rig, status=401):
        await rig.until(lambda: rig.events(ServerLost))
    assert "401 Unauthorized" in rig.events(ServerLost)[0].reason
    assert "hunter" not in caplog.text


def rpc_error(status, code, message, **more):
    error = {"code": code, "message": message, **more}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status)


@pytest.mark.parametrize(
    ("app", "says"),
    [
        (JSONResponse({}, 401, {"www-authenticate": 'Bearer resource_metadata="x"'}), "OAuth sign"),
        (JSONResponse({}, 401, {"www-authenticate": "Basic"}), "401 Unauthorized$"),
        (MCPServer("old").sse_app(sse_path="/mcp"), "405 .* legacy HTTP.SSE transport"),
        (
            rpc_error(400, -32022, "Unsupported version", data={"supported": ["2026-07-28"]}),
            "only revision 2026-07-28",
        ),
        (rpc_error(400, -32020, "Missing Mcp-Method header"), "a newer revision"),
        (rpc_error(400, -32000, "Unsupported version 2025-11-25"), "400 Bad Request$"),
        (JSONResponse({}, 404), "404 Not Found$"),
    ],
)
async def test_a_server_that_cannot_be_used_gets_an_error_that_says_why(rig, app, says):
    async with served(rig, status=app):
        await rig.until(lambda: rig.events(ServerLost))
    assert re.search(says, rig.events(ServerLost)[0].reason)
