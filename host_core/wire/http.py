"""A link over MCP's Streamable HTTP, through the official SDK. It needs the extra `http`."""

import logging
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError, JSONRPCResponse, jsonrpc_message_adapter

from host_core.tasks import background
from host_core.values.text import describe_error
from host_core.wire import refusals
from host_core.wire.errors import PARSE_ERROR, LinkClosed
from host_core.wire.frames import MAX_FRAME_BYTES, Unreadable

QUIET_SECONDS = 300
"""A silent event stream is reopened after this long, in case the server's machine is gone."""

EXPLAINING_SECONDS = 3
"""The longest to spend on finding out why a server refused the first request."""

_ENDPOINT_EVENT = re.compile(rb"^event: ?endpoint\b", re.MULTILINE)

# The SDK's log quotes unparsed frames, and addresses with their tokens. This module reports
# failures itself.
logging.getLogger("mcp.client.streamable_http").disabled = True


@asynccontextmanager
async def over_http(url: str, headers: Mapping[str, str], timeout: float) -> AsyncIterator["_Link"]:
    link = _Link()
    client = _Client(headers, timeout, link.close)
    async with client, background(lambda: link.run(url, client)):
        yield link


class _Link:
    """Passes frames between the peer and the SDK's transport."""

    def __init__(self) -> None:
        self._incoming, self._unread = anyio.create_memory_object_stream[bytes | Unreadable]()
        self._outgoing, self._unsent = anyio.create_memory_object_stream[bytes]()
        self._reason: str | None = None

    async def receive(self) -> bytes:
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            if isinstance(frame := await self._unread.receive(), Unreadable):
                raise frame
            return frame
        raise LinkClosed(self._reason)

    async def send(self, frames: Sequence[bytes]) -> None:
        try:
            for frame in frames:
                await self._outgoing.send(frame)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise LinkClosed(self._reason) from None

    async def send_eof(self) -> None:
        self._outgoing.close()

    def close(self, reason: str) -> None:
        self._reason = self._reason or reason
        self._incoming.close()

    async def run(self, url: str, client: httpx2.AsyncClient) -> None:
        """Runs the SDK's transport.

        It needs its own task, which the SDK cancels if a request fails.
        """
        sdk = streamable_http_client(url, http_client=client, max_sse_event_size=MAX_FRAME_BYTES)
        with self._incoming, self._unread, self._outgoing, self._unsent:
            try:
                async with sdk as (read, write), anyio.create_task_group() as tasks:
                    tasks.start_soon(self._pass_on, read, client)
                    async for frame in self._unsent:
                        with suppress(ValueError):  # An answer under an id that MCP forbids.
                            message = jsonrpc_message_adapter.validate_json(frame)
                            await write.send(SessionMessage(message))
                    tasks.cancel_scope.cancel()
            except Exception as error:
                self.close(describe_error(error))
            finally:
                self.close("the connection closed")

    async def _pass_on(self, read: AsyncIterator[Any], client: httpx2.AsyncClient) -> None:
        async for item in read:
            if isinstance(item, Exception):  # Skip a malformed frame.
                continue
            frame = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode()
            match message := item.message:
                case JSONRPCError() if getattr(item.metadata, "error_type", None):
                    # The SDK makes this error itself when the session is lost.
                    return self.close(message.error.message)
                case JSONRPCError() if message.error.code == PARSE_ERROR:  # Also made by the SDK.
                    frame = Unreadable(PARSE_ERROR, "is not JSON that the SDK reads", frame)
                case JSONRPCResponse(result={"protocolVersion": str(version)}):
                    client.headers.setdefault("mcp-protocol-version", version)
            await self._incoming.send(frame)
        return self.close("the connection closed")


class _Client(httpx2.AsyncClient):
    """An HTTP client that closes the link on failures that the SDK would ignore.

    Without it, the host would look connected and never hear from the server again.
    """

    def __init__(
        self, headers: Mapping[str, str], timeout: float, close_link: Callable[[str], None]
    ) -> None:
        unzipped = {"accept-encoding": "identity"}  # So that a body's size can be limited.
        super().__init__(headers={**headers, **unzipped}, timeout=timeout)
        self._close_link = close_link
        self._accepted: set[str] = set()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        method, is_listening = request.method, request.method == "GET"
        if method != "DELETE":
            quiet = {"read": QUIET_SECONDS if is_listening else None}
            request.extensions["timeout"] = self.timeout.as_dict() | quiet
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            self._close_link(describe_error(error))
            raise
        # An error is fatal on the first POST, or on an event stream that used to work. A server
        # need not offer a stream at all, and may refuse single requests after the first.
        had_accepted = method in self._accepted
        is_fatal = had_accepted if is_listening else not had_accepted
        # A gateway's error does not say whether the request was carried out.
        is_unexplained = response.is_server_error and "json" not in _type_of(response)
        is_fatal |= had_accepted and (response.status_code == 401 or is_unexplained)
        if response.is_success:
            self._accepted.add(method)
        elif response.is_error and is_fatal:
            status = f"it answered {response.status_code} {response.reason_phrase}"
            explanation = await self._explain(request, response, is_first=not self._accepted)
            self._close_link(f"{status}: {explanation}" if explanation else status)
        response.stream = _Body(response, self._close_link)
        return response

    async def _explain(
        self, request: httpx2.Request, refusal: httpx2.Response, *, is_first: bool
    ) -> str | None:
        """Finds out whether a server wants OAuth, a newer revision of MCP, or the old transport."""
        if refusal.status_code in (401, 403):
            # Some servers that want OAuth send no challenge, but only a 401.
            bare = "Bearer" if refusal.status_code == 401 else ""
            challenge = refusal.headers.get("www-authenticate", bare)
            has_sent_one = "authorization" in request.headers
            return refusals.needs_a_token(challenge, has_sent_one=has_sent_one)
        if not (is_first and refusal.is_client_error):
            return None
        with anyio.move_on_after(EXPLAINING_SECONDS), suppress(httpx2.HTTPError):
            if explanation := refusals.newer_revision_in(await _start_of(refusal)):
                return explanation
            # The old transport answers a GET with an event that names the address for POSTs.
            probe = self.build_request("GET", request.url, headers={"accept": "text/event-stream"})
            async with aclosing(await super().send(probe, stream=True)) as answer:
                if _ENDPOINT_EVENT.search(await _start_of(answer, until=_ENDPOINT_EVENT)):
                    return refusals.LEGACY_SSE
        return None


async def _start_of(response: httpx2.Response, until: re.Pattern[bytes] | None = None) -> bytes:
    """Reads the first few kilobytes of a body, or less if `until` matches sooner."""
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    body = b""
    async for chunk in response.stream:
        if len(body := body + chunk) > 8192 or (until and until.search(body)):
            break
    return body


class _Body(httpx2.AsyncByteStream):
    """A response body that enforces the limit on a frame's size."""

    def __init__(self, response: httpx2.Response, close_link: Callable[[str], None]) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream
        self._is_one_frame = "event-stream" not in _type_of(response)
        self._close_link = close_link

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        # Turn a failure into an end: the SDK reopens an ended stream, but a failed one only once.
        with suppress(httpx2.TransportError):
            async for chunk in self._stream:
                if self._is_one_frame and (size := size + len(chunk)) > MAX_FRAME_BYTES:
                    self._close_link(f"it sent a frame larger than {MAX_FRAME_BYTES >> 20} MiB")
                    return
                yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _type_of(response: httpx2.Response) -> str:
    return response.headers.get("content-type") or ""
