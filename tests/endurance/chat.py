"""Chat servers that answer slowly, go down, and redeliver a message until it is acknowledged."""

from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import anyio

from endurance.circles import DMS
from endurance.people import REGULARS
from endurance.scripts import ALERTS, PLAIN_TOOLS, REMIND, Question, Room, question_in, rounds_for
from host_core.tasks import Signal
from host_core.testing import RpcError, StandInServer, channel
from host_core.wire.errors import INTERNAL_ERROR, NoAnswer, NotSent

THREADS = {"a": ("", "t1", "t2"), "b": ("", "t1"), "old": ("",)} | dict.fromkeys(DMS, ("",))
"""The threads of each channel. All servers use the same ids, to catch a host that confuses them."""


def text_of(message):
    return message["content"][0]["text"]


def _find(asked):
    return f"found r{asked['text'].removeprefix('q')}"


class Arrival(NamedTuple):
    """A post or a tool call that reached a server."""

    room: Room
    text: str
    time: datetime


class ChatServer(StandInServer):
    """A stand-in server that adds latency and outages, and records what the audit needs."""

    def __init__(self, id, transport, chance, latency, reconnect_seconds):
        channels = [channel(name, threads=len(threads) > 1) for name, threads in THREADS.items()]
        super().__init__(
            id,
            [*channels, channel(ALERTS.channel)],
            tools={
                **dict.fromkeys(PLAIN_TOOLS, _find),
                "send": lambda sent: {"channelId": sent["channelId"]},
            },
            transport=transport,
            settings={"reconnect_seconds": reconnect_seconds},
        )
        self.rooms = [Room(id, name, thread) for name in THREADS for thread in THREADS[name]]
        self.is_down = self.drops_next_request = False
        self.inferences = Counter()
        self.acknowledged = {}
        self.arrivals = []
        self.greeted_at = []
        """When each handshake began."""
        self.connected_at = []
        """The same, for the handshakes that were completed."""
        self.slow_rooms = {}
        """For each of these rooms, the seconds that the answer to the next post there will take."""
        self.progress = Signal()
        self._chance, self._latency = chance, latency
        self._is_in_a_handshake = False

    @property
    def connections(self):
        return len(self.connected_at)

    def go_down(self):
        """Disconnects, and refuses new connections until `is_down` is cleared."""
        self.is_down = True
        with suppress(NotSent):
            self.disconnect()

    async def deliver(self, messages):
        """Sends the messages, and resends those not acknowledged on each new connection."""
        while messages:
            # A reload reconnects at once, and the host refuses a channel that is not registered.
            await self.progress.until(lambda: not self._is_in_a_handshake)
            tried_on = self.connections
            with suppress(NotSent, NoAnswer, RpcError):
                answer = await self.request("channels/incoming", {"messages": messages})
                accepted = {each["messageId"] for each in answer["results"] if each["accepted"]}
                for message in messages:
                    if message["messageId"] in accepted:
                        self.acknowledged[message["messageId"]] = message
                messages = [each for each in messages if each["messageId"] not in accepted]
            if messages:
                await self.connected_after(tried_on)

    async def connected_after(self, connections):
        """Waits until the host has completed more than this number of handshakes."""
        await self.progress.until(lambda: self.connections > connections)

    async def receive(self, room, text):
        """Waits until this text has arrived in this place."""
        await self.progress.until(lambda: (room, text) in (each[:2] for each in self.arrivals))

    def answer(self, method, params):
        self.progress.fire()
        if self.is_down and method == "initialize":
            raise RpcError(INTERNAL_ERROR, "down for now")
        match method:
            case "initialize":
                self.greeted_at.append(datetime.now(UTC))
            case "tools/list":  # This is the last step of a handshake.
                self.connected_at.append(self.greeted_at[-1])
                self._is_in_a_handshake = False
            case "inference/lifecycle":
                self.inferences[params["phase"]] += 1
            case "channels/publish":
                return self._take(method, params, params, text_of(params))
            case "tools/call":
                arguments = params["arguments"]
                address = {"channelId": params["name"]} | arguments
                return self._take(method, params, address, arguments["text"])
        return super().answer(method, params)

    async def _serve(self, link):
        self._is_in_a_handshake = True
        await super()._serve(link)

    def _take(self, method, params, address, text):
        """Records a post or call, and then answers it after a delay or drops the connection."""
        room = Room(self.id, address["channelId"], address.get("threadId") or "")
        self.arrivals.append(Arrival(room, text, datetime.now(UTC)))
        if self.drops_next_request:
            self.drops_next_request = False
            return self.disconnect()
        seconds = self.slow_rooms.pop(room, None) or self._chance.uniform(0, self._latency)
        return self._slowly(method, params, seconds)

    async def _slowly(self, method, params, seconds):
        await anyio.sleep(seconds)
        answer = super().answer(method, params)
        return await answer if method == "tools/call" else answer


class Chat:
    """Holds all the servers, and makes the messages that people write in them.

    The `pager` is the server for alerts. It never goes down, because the host does not resend an
    alert that was on its way when a connection broke.
    """

    def __init__(self, servers, pager, chance):
        self.pager, self.all_servers = pager, [*servers, pager]
        self.servers = {server.id: server for server in servers}
        self.rooms = [room for server in servers for room in server.rooms]
        self.rooms_by_number = {}
        """The room in which each message was written."""
        self._chance = chance
        self._rooms_in_play = set()

    def chatter(self, room):
        """Returns a message that does not wake the agent."""
        return self.message(room, f"chatter h{self.number_in(room)}@", tags=["chat:ambient"])

    def question(self, room, script):
        """Returns a message that wakes the agent, and names the script to answer it with."""
        return self.message(room, str(self.new_question(room, script)))

    def new_question(self, room, script):
        """Returns a `Question` with a number of its own, for a message or a wake to ask."""
        # Half of the sends go to the question's own place, which makes the host hold the prose.
        elsewhere = self._chance.choice([room, self._chance.choice(self.rooms)])
        self._rooms_in_play |= {room, elsewhere}
        question = Question(self.number_in(room), script, room, elsewhere)
        if script == REMIND:
            self.number_in(room)  # This is for the question that the reminder will ask.
        return question

    async def come_to_rest(self):
        """Waits until the host has answered every question.

        Questions in one place are answered in order, so it asks a last question in each place that
        was used, and waits for those answers.
        """
        answers = []
        for room in sorted(self._rooms_in_play):
            message = self.question(room, "prose")
            await self.servers[room.server].deliver([message])
            [[answer]] = rounds_for(question_in(text_of(message)))
            answers.append((room, answer.text))
        for room, text in answers:
            await self.servers[room.server].receive(room, text)

    def number_in(self, room):
        """Returns the number for a new message in a room."""
        self.rooms_by_number[number := len(self.rooms_by_number) + 1] = room
        return number

    def message(self, room, text, author=None, **more):
        """Returns a message from `author`, or else from one of the regulars in that room."""
        name = author or (room.channel if room.channel in DMS else self._chance.choice(REGULARS))
        more["author"] = {"id": name, "name": name.title()}
        return self.servers[room.server].message(room.channel, text, **room.address, **more)


@asynccontextmanager
async def open_chat(transports, chance, *, latency, reconnect_seconds):
    """Starts the servers and yields a `Chat`. `transports` maps each server id to its transport."""
    *servers, pager = [
        ChatServer(id, transport, chance, latency, reconnect_seconds)
        for id, transport in (transports | {ALERTS.server: "tcp"}).items()
    ]
    async with AsyncExitStack() as stack:
        for server in (*servers, pager):
            await stack.enter_async_context(server)
        yield Chat(servers, pager, chance)
