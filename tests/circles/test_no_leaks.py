"""Plants a marker in every kind of row, and looks for it in every request that may not hold it.

Who may read what is worked out here, from the rules, and never asked of the host.
"""

import itertools
import json
import re
import tempfile
from collections import defaultdict, deque
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from attrs import evolve
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from host_core import (
    Carrier,
    Destination,
    ModelReply,
    NoteSource,
    Place,
    Thinking,
    Tool,
    TurnEnded,
    text_of,
)
from host_core.testing import Rig, ScriptedModel, StandInServer, call, channel, reply
from support import QUICK, plugin

CHANNELS = "hall", "yard", "staff", "board", "ann", "eve"
ROOMS = *CHANNELS, "whisper"
"""`ann` is a direct message, `eve` turns out to be one, and `whisper` is Bo's, in the hall."""

STAFF = {"name": "staff", "channel": "staff"}
BOARD = {"name": "board", "channel": "board", "reads": ["staff"]}
RULES = [
    (False, []),
    (True, []),
    (False, [STAFF]),
    (True, [STAFF, BOARD]),
    (True, [STAFF | {"channel": ["staff", "yard"]}, BOARD | {"reads": []}]),
    (True, [STAFF | {"reads": ["board"]}, BOARD, {"name": "boss", "channel": "ann", "reads": "*"}]),
]
FILLER = "Some words that take up room. " * 60
PROBES = ("search", "regex", "extract", "read", "stats", "feed", "drafts", "list", "open", "fetch")
PROBES += ("fetch_all", "guess", "unsent", "resend")

rooms, channels = st.sampled_from(ROOMS), st.sampled_from(CHANNELS)
rule_sets = st.sampled_from(RULES)


def markers_in(value):
    return set(re.findall(r"Q\d+Z", str(value)))


def room_of(place):
    return "whisper" if place.audience else place.channel_id


class Truth:
    """Where each marker came from, and so who may be shown it."""

    def __init__(self):
        self.isolates, self.rules = RULES[0]
        self.private = {"ann", "whisper"}
        self.sources, self.posted_in = {}, defaultdict(set)
        self.heard, self.unfinished = defaultdict(list), defaultdict(set)

    def plant(self, sources):
        self.sources[marker := f"Q{len(self.sources)}Z"] = set(sources)
        return marker

    def hear(self, room):
        self.heard[room].append(marker := self.plant([room]))
        return marker

    def circle(self, room):
        named = "hall" if room == "whisper" else room
        listed = (r["name"] for r in self.rules if named in re.findall(r"\w+", str(r["channel"])))
        return next(listed, room if self.isolates and room in self.private else "shared")

    def readable_from(self, room):
        circles = {self.circle(room), "shared"}
        for _, each in itertools.product(ROOMS, self.rules):
            circles.update(each.get("reads", ()) if each["name"] in circles else ())
        return {each for each in ROOMS if "*" in circles or self.circle(each) in circles}

    def forbidden(self, value, room):
        readable = self.readable_from(room)
        others = set().union(*(made for of, made in self.unfinished.items() if of != room))
        return {
            (marker, room, *sorted(self.sources[marker]))
            for marker in markers_in(value)
            if marker in others
            or not (self.sources[marker] <= readable or self.posted_in[marker] & readable)
        }


class Agent(ScriptedModel):
    """Plays a script for each room, checks each request, and keeps every marker in a summary."""

    def __init__(self, truth):
        super().__init__()
        self.truth, self.scripts, self.leaks = truth, defaultdict(deque), set()
        self.context, self.shown = None, {}

    async def respond(self, request):
        if request.purpose == "summary":
            return reply(" ".join(["I remember", *sorted(markers_in(request.messages))]))
        room = room_of(self.context.turn.place)
        self.leaks |= self.truth.forbidden(request.messages, room)
        self.shown[room] = request
        return self.scripts[room].popleft() if self.scripts[room] else reply("")


class Community:
    """A host among seven rooms, with a way to leak through each of its paths."""

    def __init__(self, folder):
        self.truth = truth = Truth()
        self.agent = Agent(truth)
        self.rig = Rig(folder, self.agent)
        self.gates, self.speaker = {}, None
        self.labels = {each: truth.plant([each]) for each in CHANNELS}
        tools = {
            "echo": lambda arguments: arguments["text"],
            "wait": self.wait,
            "whisper": lambda arguments: self.note_post("whisper", arguments["text"]) or "sent",
            "fetch": lambda arguments: " ".join(truth.heard[arguments["room"]][-3:]),
            "fetch_all": lambda _: " ".join(truth.heard[each][-1] for each in CHANNELS),
        }
        listed = [channel(each, f"#{label}") for each, label in self.labels.items()]
        self.chat = StandInServer("chat", listed, tools=tools)
        self.chat.on |= {"channels/publish": self.publish, "channels/open": self.open}

    def plugin(self):
        def read_message(message):
            if "whisper" in message.tags:
                return evolve(message, place=evolve(message.place, audience="bo"))
            return None

        def tools(context):
            async def feed(arguments, round):
                found = await context.history.feed(limit=10_000)
                ids = [f"m{n}" for n in range(1, 2000)]
                entries = *found.entries, *await context.history.entries(ids)
                blocks = [await context.history.blocks(each.id) for each in found.entries[-40:]]
                return " ".join(markers_in((entries, blocks))) or "nothing"

            self.agent.context = context
            return [Tool(name="feed", description="Reads history.", run=feed)]

        async def note(turn):
            return self.make(room_of(turn.place))

        return plugin(
            mcpl_read_message=read_message,
            mcpl_tools=tools,
            mcpl_notes=lambda: [NoteSource("about", note)],
            mcpl_carry=lambda place, text: place.audience and Carrier("whisper", {"text": text}),
        )

    def tables(self):
        return {
            "agent": {"max_concurrent_turns": 4},
            "model": {"context_tokens": 14_000, "max_output_tokens": 500},
            "speech": {"routing": "explicit"},
            "privacy": {"isolate_private_rooms": self.truth.isolates},
            "circles": self.truth.rules,
            "read_tools": [
                {"name": "fetch", "argument": "room"},
                {"name": "fetch_all", "reads": "all"},
            ],
        }

    def make(self, room):
        """Returns a marker for something that a turn in a room makes."""
        marker = self.truth.plant(self.truth.readable_from(room))
        self.truth.unfinished[room].update([marker] if room in self.gates else ())
        return marker

    # The server.

    async def wait(self, arguments):
        reached, opened = self.gates[arguments["room"]]
        reached.set()
        await opened.wait()
        return "done"

    def note_post(self, room, text):
        if self.speaker:
            self.agent.leaks |= self.truth.forbidden(text, self.speaker)
        for marker in markers_in(text):
            self.truth.posted_in[marker].add(room)

    def publish(self, params):
        self.note_post(params["channelId"], params["content"])
        return self.chat.answer("channels/publish", params)

    def open(self, params):
        room, answer = params["channelId"], self.chat.answer("channels/open", params)
        past = [self.chat.message(room, self.truth.hear(room))] if "history" in params else []
        return answer | {"history": past}

    async def deliver(self, room, text="", *, wakes=False):
        tags = ["whisper"] if room == "whisper" else []
        tags += ["chat:private"] if room in self.truth.private else []
        tags += ["chat:mention" if wakes else "chat:ambient"]
        marker = self.truth.hear(room)
        await self.chat.hear("hall" if room == "whisper" else room, f"{marker} {text}", tags=tags)
        return marker

    # The steps.

    async def start(self, rules):
        self.truth.isolates, self.truth.rules = rules
        await self.rig.start(self.chat, plugins=[self.plugin()], **self.tables())

    async def begin(self, rules):
        await self.start(rules)
        for room in ROOMS:
            await self.deliver(room)

    async def turn(self, room, *lines):
        self.agent.scripts[room], self.speaker = deque(lines), room
        ended = len(self.rig.events(TurnEnded))
        question = await self.deliver(room, wakes=True)
        await self.rig.until(lambda: len(self.rig.events(TurnEnded)) > ended)
        await self.chat.catch_up()
        self.speaker = None
        assert question in markers_in(self.agent.shown[room].messages)

    def work(self, room, target):
        """A round with reasoning, a private aside, a call, a post, and words that bounce."""
        make = lambda: self.make(room)  # noqa: E731
        prose = f">>skip_reply {make()}\n>>{target} {make()}\n>>nowhere {make()}"
        parts = reply(prose, call("chat--echo", text=make()), call("think", content=make()))
        return ModelReply((Thinking("scripted", {"text": make()}), *parts.content))

    async def busy_turn(self, room, target):
        post = call("channel_publish", channelId=target, content=self.make(room))
        await self.turn(
            room, self.work(room, target), reply(f">>skip_reply {self.make(room)}", post)
        )

    async def probe(self, room, kind, target):
        latest = (await self.rig.host.control.why(self.truth.heard[target][0])).id
        newest = len(self.truth.sources)
        drafts = [each.id for each in await self.rig.host.drafts()][:4]
        lines = {
            "search": [call("history--search", query="Q", limit=100)],
            "regex": [call("history--search", query=r"Q\d+Z", regex=True, limit=100)],
            "extract": [
                call("history--extract", order="newest", format="raw", limit=15),
                call("history--extract", aroundId=latest, allChannels=True),
            ],
            "read": [call("history--read", id=f"m{n}") for n in range(1, newest * 2, 7)][-8:],
            "stats": [call("history--stats"), call("history--stats", channelId="#Q")],
            "feed": [call("feed")],
            "drafts": [
                call("drafts", action="list"),
                *(call("drafts", action="read", draftIds=[each]) for each in drafts),
            ],
            "list": [call("channel_list")],
            "open": [call("channel_open", channelId=target, backscroll=5)],
            "fetch": [call("chat--fetch", room=target)],
            "fetch_all": [call("chat--fetch_all")],
            "guess": [call("channel_publish", channelId="#Q", content="Who is there?")],
            "unsent": [">>hall {{unsent}}"],
            "resend": [
                call("drafts", action="resend", draftIds=[each], destination="hall")
                for each in drafts
            ],
        }[kind]
        await self.turn(room, reply(*lines))

    async def recall(self, room, target):
        """What a room may read, it can find."""
        marker = self.truth.heard[target][-1]
        await self.turn(room, reply(call("history--search", query=marker.lower())))
        result = self.agent.shown[room].messages[-1].content[0]
        is_found = bool(json.loads(text_of(result.content))["matches"])
        assert is_found == (target in self.truth.readable_from(room))

    async def hold(self, room, target):
        self.gates[room] = reached, _ = anyio.Event(), anyio.Event()
        lines = self.work(room, target), reply(call("chat--wait", room=room))
        self.agent.scripts[room] = deque(lines)
        await self.deliver(room, wakes=True)
        with anyio.fail_after(20):
            await reached.wait()

    async def release(self):
        self.truth.unfinished.clear()
        for _, opened in self.gates.values():
            opened.set()
        self.gates.clear()
        await self.rig.settle()

    async def restart(self, rules):
        await self.rig.stop()
        self.truth.unfinished.clear()
        await self.start(rules)
        await self.release()

    async def reload(self, rules):
        await self.release()
        self.truth.isolates, self.truth.rules = rules
        await self.rig.reload(self.chat, **self.tables())

    async def say(self, room):
        await self.rig.host.speak(Place(Destination("chat", room)), self.truth.plant([room]))

    async def turn_private(self):
        self.truth.private.add("eve")
        await self.deliver("eve")

    async def fill(self, room):
        for _ in range(6):
            await self.deliver(room, FILLER)
        await self.turn(room)
        if not self.gates:
            await self.rig.settle()


class Circles(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = ExitStack()
        enter = self.resources.enter_context
        folder, self.portal = enter(tempfile.TemporaryDirectory()), enter(start_blocking_portal())
        self.community = Community(Path(folder))
        enter(self.portal.wrap_async_context_manager(self.community.rig))

    def teardown(self):
        self.resources.close()

    def do(self, step, *arguments):
        self.portal.call(getattr(self.community, step), *arguments)
        assert self.community.agent.leaks == set()

    def free(self, room):
        """The first room, from this one on, that has no turn under way."""
        return next(
            r for r in (*ROOMS[ROOMS.index(room) :], *ROOMS) if r not in self.community.gates
        )

    @initialize(rules=rule_sets, first=rooms, second=rooms, to=channels)
    def begin(self, rules, first, second, to):
        self.do("begin", rules)
        self.do("busy_turn", first, to)
        self.do("busy_turn", second, to)

    @rule(room=rooms, to=channels)
    def busy_turn(self, room, to):
        self.do("busy_turn", self.free(room), to)

    @rule(room=rooms, first=st.integers(0, len(PROBES) - 1), about=channels)
    def probe(self, room, first, about):
        for kind in (PROBES * 2)[first : first + 4]:
            self.do("probe", self.free(room), kind, about)

    @rule(room=rooms, about=rooms)
    def recall(self, room, about):
        self.do("recall", self.free(room), about)

    @rule(room=rooms)
    def fill(self, room):
        self.do("fill", self.free(room))

    @rule(room=channels)
    def say(self, room):
        self.do("say", room)

    @precondition(lambda self: len(self.community.gates) < 3)
    @rule(room=rooms, to=channels)
    def hold(self, room, to):
        self.do("hold", self.free(room), to)

    @rule(how=st.sampled_from(["restart", "reload"]), rules=rule_sets)
    def change_the_rules(self, how, rules):
        self.do(how, rules)

    @precondition(lambda self: self.community.gates)
    @rule()
    def release(self):
        self.do("release")

    @precondition(lambda self: "eve" not in self.community.truth.private)
    @rule()
    def turn_private(self):
        self.do("turn_private")


@pytest.mark.timeout(300)
@pytest.mark.parametrize("examples", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_no_request_holds_a_marker_that_it_may_not(examples):
    sizes = {"max_examples": examples, "stateful_step_count": 25, "phases": [Phase.generate]}
    run_state_machine_as_test(Circles, settings=settings(QUICK, **sizes))
