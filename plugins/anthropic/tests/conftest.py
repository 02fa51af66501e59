"""A scripted API on the loopback interface, and a model that is opened against it."""

import json
import os
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from host_core import Message, ModelError, ModelRequest, ModelSettings, Text
from mcpl_host_anthropic import mcpl_models


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = self.server
        api.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        api.path, api.headers = self.path, self.headers
        with suppress(ConnectionError):
            if api.answers:
                api.answers.popleft()(self)
            else:
                self.stream(self.default_events())

    def answer(self, status, text, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, events, end="cleanly"):
        text = "".join(map(frame, events))
        headers = {"Content-Type": "text/event-stream"}
        if end == "abruptly":
            headers["Content-Length"] = str(len(text) + 1)
        self.answer(200, text, headers)
        if end == "never":
            self.server.streaming.set()
            self.rfile.read()  # Returns when the client hangs up.
            self.server.abandoned.set()

    def default_events(self):
        return [
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": "ok"},
            },
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
            {"type": "message_stop"},
        ]

    def log_message(self, *_):
        pass


def frame(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


class Api(ThreadingHTTPServer):
    """Gives the scripted answers in order, and after them says "ok"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = deque()
        self.bodies = []
        self.streaming = threading.Event()
        self.abandoned = threading.Event()

    @property
    def body(self):
        return self.bodies[-1]

    def will_stream(self, *events, end="cleanly"):
        self.answers.append(lambda http: http.stream(events, end))

    def will_fail(self, status, message, headers=None, **fields):
        text = json.dumps({"error": {"message": message, **fields}})
        self.answers.append(lambda http: http.answer(status, text, headers or {}))

    def will_hang_up(self):
        self.answers.append(lambda http: None)


@pytest.fixture
def api(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("ANTHROPIC_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # The mock needs no certificates, and loading them would take most of each test's time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with Api() as api:
        # With this, even a model that has no base_url stays on the loopback interface.
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        threading.Thread(target=api.serve_forever, args=(0.002,), daemon=True).start()
        yield api
        api.shutdown()


@pytest.fixture
def settings(api):
    """The `[model]` table, which a test may change before it asks."""
    return {"provider": "anthropic", "name": "a-model", "base_url": api.url}


@pytest.fixture
def open_model(settings):
    [provider] = mcpl_models()
    assert provider.name == settings["provider"]
    return lambda: provider.open(ModelSettings(**settings))


@pytest.fixture
def request_of():
    """Builds a request from each message's blocks. The user speaks first."""

    def request_of(*contents, system="Be brief.", tools=()):
        messages = tuple(
            Message("assistant" if index % 2 else "user", tuple(blocks))
            for index, blocks in enumerate(contents or [[Text("Hello")]])
        )
        return ModelRequest(system=system, messages=messages, tools=tuple(tools))

    return request_of


@pytest.fixture
def ask(open_model, request_of):
    async def ask(*contents, **fields):
        async with open_model() as model:
            return await model.respond(request_of(*contents, **fields))

    return ask


@pytest.fixture
def failure(ask):
    async def failure(*contents):
        with pytest.raises(ModelError) as caught:
            await ask(*contents)
        return caught.value

    return failure
