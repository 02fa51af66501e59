"""A scripted model API on the loopback interface."""

import json
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal

import pytest

from host_core import (
    Block,
    Message,
    Model,
    ModelError,
    ModelProvider,
    ModelReply,
    ModelRequest,
    ModelSettings,
    Text,
    ToolSpec,
)

Event = dict[str, Any] | str | float
Ending = Literal["cleanly", "abruptly", "never"]


def request_of(
    *contents: Sequence[Block], system: str = "Be brief.", tools: Iterable[ToolSpec] = ()
) -> ModelRequest:
    """Builds a request from each message's blocks. The user speaks first."""
    messages = tuple(
        Message("assistant" if index % 2 else "user", tuple(blocks))
        for index, blocks in enumerate(contents or [[Text("Hello")]])
    )
    return ModelRequest(system=system, messages=messages, tools=tuple(tools))


class _Handler(BaseHTTPRequestHandler):
    server: "MockApi"

    def do_POST(self) -> None:
        api = self.server
        api.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        api.path, api.headers = self.path, str(self.headers)
        with suppress(ConnectionError):
            if api.answers:
                api.answers.popleft()(self)
            else:
                self.stream(api.default, "cleanly")

    def answer(self, status: int, text: str, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, events: Sequence[Event], end: Ending) -> None:
        headers = {"Content-Type": "text/event-stream"}
        if end == "abruptly":
            headers["Content-Length"] = str(2**30)
        self.answer(200, "", headers)
        for event in events:
            if isinstance(event, float):
                time.sleep(event)
            else:
                self.wfile.write(_frame(event).encode())
        if end == "never":
            self.server.streaming.set()
            self.rfile.read()  # Returns when the client hangs up.
            self.server.abandoned.set()

    def log_message(self, *_: Any) -> None:
        pass


def _frame(event: dict[str, Any] | str) -> str:
    if isinstance(event, str):
        return f"{event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class MockApi(ThreadingHTTPServer):
    """Gives the scripted answers in order, and after them streams `default`.

    An event that is a string is sent as it is, and a float is a pause in seconds. `settings` is the
    `[model]` table, which a test may change before it asks.
    """

    path: str
    headers: str

    def __init__(self, provider: ModelProvider, default: Sequence[Event], prefix: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.default = provider, default
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.settings: dict[str, Any] = {
            "provider": provider.name,
            "name": "a-model",
            "base_url": self.url,
        }
        self.answers: deque[Callable[[_Handler], None]] = deque()
        self.bodies: list[dict[str, Any]] = []
        self.streaming, self.abandoned = threading.Event(), threading.Event()

    @property
    def body(self) -> dict[str, Any]:
        return self.bodies[-1]

    def will_stream(self, *events: Event, end: Ending = "cleanly") -> None:
        self.answers.append(lambda http: http.stream(events, end))

    def will_fail(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, **fields: Any
    ) -> None:
        text = json.dumps({"error": {"message": message, **fields}})
        self.answers.append(lambda http: http.answer(status, text, headers or {}))

    def will_answer(self, status: int, text: str, content_type: str = "application/json") -> None:
        self.answers.append(lambda http: http.answer(status, text, {"Content-Type": content_type}))

    def will_hang_up(self) -> None:
        self.answers.append(lambda http: None)

    def open_model(self) -> AbstractAsyncContextManager[Model]:
        return self.provider.open(ModelSettings(**self.settings))

    async def ask(self, *contents: Sequence[Block], **fields: Any) -> ModelReply:
        async with self.open_model() as model:
            return await model.respond(request_of(*contents, **fields))

    async def failure(self, *contents: Sequence[Block], **fields: Any) -> ModelError:
        with pytest.raises(ModelError) as caught:
            await self.ask(*contents, **fields)
        return caught.value


@contextmanager
def mock_api(
    provider: ModelProvider, default: Sequence[Event], prefix: str = ""
) -> Iterator[MockApi]:
    """Serves a `MockApi`, with none of the vendor's variables left in the environment."""
    vendor = provider.name.upper()
    with pytest.MonkeyPatch.context() as patch, MockApi(provider, default, prefix) as api:
        for name in list(os.environ):
            if name.startswith(f"{vendor}_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        # With this, even a model that has no base_url stays on the loopback interface.
        patch.setenv(f"{vendor}_BASE_URL", api.url)
        # A folder without certificates: loading them would take most of each test's time.
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(Path(__file__).parent))
        threading.Thread(target=api.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()
