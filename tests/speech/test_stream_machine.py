"""Interleaves all that can happen to a stream, on a real host, and checks every frame."""

import itertools
import json
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from host_core import Destination, ModelError, Place, Routing, Say, ServerConnected, ServerLost
from host_core.testing import Rig, StandInServer, channel, manifest
from support import Gate, plugin, working

pytestmark = pytest.mark.slow

# ("a", "b:room") and ("a:b", "room") join to one string, and each id is on both servers.
SERVERS, CHANNELS = ("a", "a:b"), ("room", "b:room")
servers, channels = st.sampled_from(SERVERS), st.sampled_from(CHANNELS)


def route(segment):
    server, channel_id, thread, text = json.loads(segment.text)
    return Routing((Say(text, Place(Destination(server, channel_id), thread)),))


class World:
    """A host whose model waits, in mid-inference, to be given each round."""

    def __init__(self, rig):
        self.rig = rig
        self.servers = {id: StandInServer(id, map(channel, CHANNELS)) for id in SERVERS}
        for server in self.servers.values():
            server.settings["reconnect_seconds"] = 1e-9  # It doubles with each disconnect.
        self.waker = StandInServer("waker", [channel("wake")])
        self.away, self.asking = {}, None

    async def start(self):
        tables = {"plugins": [plugin(mcpl_route=route)], "speech": {"outbox_seconds": 1e-9}}
        await self.rig.start(self.waker, *self.servers.values(), **tables)

    async def play(self, line):
        if self.asking is None:
            await self._until_asked(self.waker.hear("wake", "go"))
        await self._until_asked(self._answer(line))

    async def end(self, line):
        await self._answer(line)
        await self.rig.host.wait_idle()

    async def restart(self):
        await self.rig.stop()
        self.asking = None
        for id in SERVERS:
            self._let_in(id)
        await self.start()
        await self.rig.host.wait_idle()

    async def publish(self, to, thread, text, confirmed, meanwhile):
        server = self.servers[to[0]]

        async def answer(params):
            if meanwhile:
                await self.describe(to, *meanwhile)
            return server.answer("channels/publish", params) if confirmed else {}

        server.on["channels/publish"] = answer
        await self.play(working(json.dumps([*to, thread, text])))

    async def describe(self, to, direction, threads):
        server = self.servers[to[0]]
        if direction is None:
            await server.unregister(to[1])
        else:
            await server.register(channel(to[1], direction=direction, threads=threads))

    async def disconnect(self, id):
        server, self.away[id] = self.servers[id], Gate()
        await server.catch_up()
        server.on["initialize"] = lambda params: self._greet(id, params)
        await self._until_next(ServerLost, server.disconnect)

    async def connect(self, id, streaming):
        offers = dict.fromkeys(("register", "publish"), True) | {"streaming": streaming}
        self.servers[id].manifest = manifest(channels=offers)
        await self._until_next(ServerConnected, lambda: self._let_in(id))

    async def frames(self):
        """Each server's stream, with inferences numbered as the waker saw them start."""
        for id, server in ({"waker": self.waker} | self.servers).items():
            if id not in self.away:
                await server.catch_up()
        phases = self.waker.sent("inference/lifecycle")
        ids = [each["inferenceId"] for each in phases if each["phase"] == "started"]
        return {
            id: [
                (
                    ids.index(params["inferenceId"]),
                    params["channelId"],
                    params.get("threadId", "unnamed"),
                    params.get("index", "complete"),
                    params.get("delta") or params["content"][0]["text"],
                )
                for method, params in server.received
                if method.startswith("channels/outgoing/")
            ]
            for id, server in self.servers.items()
        }

    async def _greet(self, id, params):
        if id in self.away:
            await self.away[id]()
        return self.servers[id].answer("initialize", params)

    def _let_in(self, id):
        if gate := self.away.pop(id, None):
            gate.opened.set()

    async def _until_next(self, kind, cause):
        before = len(self.rig.events(kind))
        cause()
        await self.rig.until(lambda: len(self.rig.events(kind)) > before)

    async def _until_asked(self, cause):
        gate = Gate()

        async def round():
            await gate()
            return self.line

        self.rig.model.will(round)
        await cause
        with anyio.fail_after(20):
            await gate.reached.wait()
        self.asking = gate

    async def _answer(self, line):
        self.line, gate, self.asking = line, self.asking, None
        gate.opened.set()


descriptions = st.tuples(st.sampled_from(["bidirectional", "inbound", None]), st.booleans())


class Streams(RuleBasedStateMachine):
    """Keeps its own account of what each server should have been sent."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        folder = Path(self.stack.enter_context(TemporaryDirectory()))
        portal = self.stack.enter_context(start_blocking_portal())
        rig = self.stack.enter_context(portal.wrap_async_context_manager(portal.call(Rig, folder)))
        self.run, self.world = portal.call, World(rig)
        self.run(self.world.start)

        self.described = dict.fromkeys(itertools.product(SERVERS, CHANNELS), ("bidirectional", 0))
        self.connected, self.streaming = set(SERVERS), set(SERVERS)
        self.expected = {id: [] for id in SERVERS}
        self.words = (f"words {n}" for n in itertools.count())
        self.inference, self.running = 0, False
        self.index, self.texts, self.started = 0, {}, {}

    def teardown(self):
        self.stack.close()

    def direction(self, to):
        return self.described[to][0] if to[0] in self.connected else None

    def takes_stream(self, to):
        return self.direction(to) is not None and to[0] in self.streaming

    @rule(
        server=servers,
        channel_id=channels,
        threads=st.lists(st.sampled_from([None, None, "t"]), min_size=1, max_size=2),
        confirmed=st.sampled_from([True, True, True, False]),
        meanwhile=st.sampled_from([None, None, None, ("inbound", False), (None, False)]),
    )
    def publish(self, server, channel_id, threads, confirmed, meanwhile):
        for thread in threads[:-1]:
            self.publish_once((server, channel_id), thread, True, None)
        self.publish_once((server, channel_id), threads[-1], confirmed, meanwhile)

    def publish_once(self, to, thread, confirmed, meanwhile):
        text, self.running = next(self.words), True
        self.run(self.world.publish, to, thread, text, confirmed, meanwhile)
        if self.direction(to) != "bidirectional":
            return
        thread = thread if self.described[to][1] else "unnamed"
        self.described[to] = meanwhile or self.described[to]
        if not confirmed:
            return
        texts = self.texts.setdefault((to, thread), [])
        texts.append(f"\n\n{text}" if texts else text)
        if self.takes_stream(to) and self.direction(to) != "inbound":
            self.started.setdefault(to, thread)
        if self.takes_stream(to) and self.started.get(to, "not started") == thread:
            self.expected[to[0]].append((self.inference, to[1], thread, self.index, texts[-1]))
        self.index += 1

    @rule(server=servers, channel_id=channels, description=descriptions)
    def describe(self, server, channel_id, description):
        if server in self.connected:
            self.described[server, channel_id] = description
            self.run(self.world.describe, (server, channel_id), *description)

    @rule(server=servers, comes_back=st.booleans(), streaming=st.sampled_from([True, True, False]))
    def reconnect(self, server, comes_back, streaming):
        if server in self.connected:
            self.connected.remove(server)
            self.run(self.world.disconnect, server)
        if comes_back:
            self.connected.add(server)
            (self.streaming.add if streaming else self.streaming.discard)(server)
            self.run(self.world.connect, server, streaming)

    @precondition(lambda self: self.running)
    @rule(how=st.sampled_from(["finish", "model error", "shutdown"]))
    def end(self, how):
        for (to, thread), texts in self.texts.items():
            if self.takes_stream(to) and self.started.get(to, "not started") == thread:
                complete = (self.inference, to[1], thread, "complete", "".join(texts))
                self.expected[to[0]].append(complete)
        self.inference, self.running = self.inference + 1, False
        self.index, self.texts, self.started = 0, {}, {}
        if how == "shutdown":
            self.run(self.world.restart)
            self.inference, self.connected = self.inference + 1, set(SERVERS)
        else:
            self.run(self.world.end, "" if how == "finish" else ModelError("stop"))

    @invariant()
    def each_server_was_sent_exactly_what_the_rules_allow(self):
        assert self.run(self.world.frames) == self.expected

    @invariant()
    def only_running_streams_have_a_record(self):
        recorded = [(to.server_id, to.channel_id) for _, to in self.world.rig.host.channels.streams]
        assert recorded == list(self.started)


TestStreams = Streams.TestCase
TestStreams.settings = settings(
    max_examples=10,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
