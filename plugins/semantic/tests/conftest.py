import json
import re
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from host_core.testing import StandInServer, call, channel, reply
from mcpl_host_semantic.embedding import PROBE


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, answer = self.server.answer(body["input"])
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def do_HEAD(self):
        """As a model hub, it has nothing."""
        self.server.hold()
        with suppress(ConnectionError):
            self.send_error(404)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """Embeds a text as the counts of its words' hashes. Another `salt` is another model.

    `interfere` is given each request's texts, and may return a status and a body to answer with.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.salt, self.width = "", 512
        self.interfere = lambda texts: None
        self.requests, self.embedded = [], []
        self.holding, self.released = threading.Event(), threading.Event()

    def answer(self, texts):
        if answer := self.interfere(texts):
            return answer
        self.embedded += [text for text in texts if text != PROBE]
        data = [{"index": n, "embedding": self.vector(text)} for n, text in enumerate(texts)]
        return 200, {"data": data[::-1]}

    def vector(self, text):
        vector = [0.001] * self.width
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32((self.salt + word).encode()) % self.width] += 1
        return vector

    def hold(self):
        self.holding.set()
        self.released.wait()

    def hold_at(self, word):
        self.interfere = lambda texts: word in " ".join(texts) and self.hold()

    async def until_holding(self):
        assert await anyio.to_thread.run_sync(self.holding.wait, 20)


class Agent:
    """A host with the plugin, in the channels `a` and `b` of the server `chat`."""

    def __init__(self, rig, endpoint):
        self.rig = rig
        self.chat = StandInServer("chat", [channel("a"), channel("b")], tools={"read": "contents"})
        self.servers = [self.chat]
        self.settings = {"base_url": f"{endpoint.url}/v1", "model": "hashing"}
        self.index_file = rig.folder / "data" / "plugins" / "semantic" / "index.sqlite3"

    async def start(self, *plugins, tables=None, **settings):
        """Or starts again."""
        await self.rig.stop()
        own = {"semantic": self.settings | settings}
        await self.rig.start(
            *self.servers, plugins=["semantic", *plugins], settings=own, **(tables or {})
        )

    async def hears(self, *texts, where="a", server=None):
        server = server or self.chat
        messages = [server.message(where, text) for text in texts]
        await server.request("channels/incoming", {"messages": messages})
        await self.rig.settle()

    async def does(self, *parts):
        await self.rig.turn(self.chat, "a", reply(*parts), text="go")

    async def result(self, tool="history--semantic_search", **arguments):
        await self.does(call(tool, **arguments))
        return self.rig.model.results()[-1]

    async def search(self, query, **arguments):
        result = await self.result(query=query, **arguments)
        assert not result.is_error, result.text
        return json.loads(result.text)

    async def hits(self, query, **arguments):
        """The related hits, once the index is level. Each search waits for it a while."""
        while True:
            answer = await self.search(query, **{"minScore": 0.2} | arguments)
            if not answer["index"]["behind"]:
                return answer["hits"]

    async def finds(self, query, **arguments):
        return [hit["snippet"] for hit in await self.hits(query, **arguments)]


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def agent(mcpl_rig, endpoint):
    return Agent(mcpl_rig, endpoint)
