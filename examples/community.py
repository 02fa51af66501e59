"""The made-up community that `examples/console.py` shows: its servers, its rules and its talk."""

import itertools
import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import cycle
from typing import Any

import anyio
from attrs import evolve, frozen

from host_core import ModelReply, ModelRequest, Text, Thinking, ToolCall, Usage, body_of
from host_core.testing import Rig, ScriptedModel, StandInServer, call, channel, reply

PLUGINS = ["console", "discord", "notes", "schedule", "slack", "telegram"]

ROOMS = {
    "general": ("discord", "discord:1:10", "#general"),
    "workshop": ("discord", "discord:1:11", "#workshop"),
    "news": ("discord", "discord:1:12", "#city-news"),
    "staff": ("discord", "discord:1:22", "#staff"),
    "volunteers": ("slack", "slack:C0VOLUNTEER", "#volunteers"),
    "dm": ("telegram", "telegram:default:dm:42", "Bo Lindqvist"),
}
PEOPLE = {"Maya": "101", "Ann": "102", "Cy": "103", "Dev": "104", "Ines": "105", "Bo": "42"}

SETTINGS: dict[str, Any] = {
    "agent": {
        "name": "wren",
        "system_prompt": "You are wren, the helper of the Harbour Makers, a community workshop.",
        "max_concurrent_turns": 4,
    },
    "model": {
        "provider": "scripted",
        "name": "demo",
        "context_tokens": 16_000,
        "max_output_tokens": 1000,
        "price": {"input": 3.0, "cached_input": 0.3, "output": 15.0},
    },
    "privacy": {"isolate_private_rooms": True},
    "circles": [{"name": "staff", "server": "discord", "channel": ROOMS["staff"][1]}],
    "people": {
        "owner": [{"server": "discord", "author": PEOPLE["Maya"]}],
        "moderators": [{"server": "discord", "author": [PEOPLE["Dev"], PEOPLE["Ines"]]}],
    },
    "permissions": [
        {"people": ["owner"], "action": "allow"},
        {"people": ["moderators"], "tools": ["discord--delete_message"], "action": "allow"},
        {"tools": ["discord--delete_channel"], "action": "deny"},
        {"tools": ["class:destructive"], "action": "ask"},
        {"elsewhere": True, "action": "ask"},
    ],
}


@frozen
class Remark:
    """What someone says, and the model's answer in each round. With none, it is only overheard."""

    room: str
    who: str
    text: str
    rounds: tuple[str | ModelReply, ...] = ()


def said(room: str, who: str, text: str, *rounds: str | ModelReply) -> Remark:
    return Remark(room, who, text, rounds)


def thinks(reasoning: str, *parts: str | ToolCall) -> ModelReply:
    return ModelReply((Thinking("scripted", {"text": reasoning}), *reply(*parts).content))


EVERYDAY = [
    said("workshop", "Dev", "The laser cutter has a new lens. It cuts 6 mm ply in one pass now."),
    said(
        "workshop",
        "Ann",
        "@wren what speed should I use for acrylic?",
        "For 3 mm acrylic, start at 12 mm/s and 70% power, and try a scrap first.",
    ),
    said("general", "Cy", "Whoever left cinnamon buns in the kitchen: thank you."),
    said("general", "Ines", "That was Bo. There are more on the top shelf."),
    said(
        "volunteers",
        "Ines",
        "@wren which shifts are still open?",
        thinks("The rota will say.", call("slack--read_rota", week="this")),
        "Saturday morning needs one more person, and Sunday is full.",
    ),
    said(
        "general",
        "Ann",
        "@wren can I bring a guest on Thursday?",
        "Yes, Thursday is open evening. Guests sign in at the door.",
    ),
    said("workshop", "Cy", "My first dovetail joint holds! It is not pretty, but it holds."),
    said(
        "dm",
        "Bo",
        "Is the pottery wheel free tonight?",
        "It is free from six. Your bowls are out of the kiln, too.",
    ),
    said("volunteers", "Dev", "I can take the Saturday morning shift."),
    said(
        "staff",
        "Maya",
        "@wren how many people joined this month?",
        "Eleven so far, and eight of them have had their safety induction.",
    ),
    said(
        "workshop",
        "Ines",
        "@wren where do the spare bandsaw blades live?",
        "In the red cabinet, second drawer. Please note it on the list if you take the last.",
    ),
]

TODAY = [
    said(
        "news",
        "Cy",
        "Harbour Street is closed to cars on Saturday.",
        "Then let us tell visitors to come by tram.",
    ),
    said(
        "dm",
        "Bo",
        "Keep this quiet: I am baking a cake for Maya's birthday. No nuts, she is allergic.",
        reply(call("notes--save", text="Bo is baking a surprise cake for Maya, with no nuts.")),
        "Your secret is safe here. I cannot see this chat from the other rooms.",
    ),
    said(
        "staff",
        "Maya",
        "@wren the landlord wants 8% more rent. Keep that in here until the board has met.",
        "Understood. It stays in this room.",
    ),
    said(
        "workshop",
        "Cy",
        "@wren someone posted a crypto advert in here, can you delete it?",
        thinks(
            "Cy is not a moderator, so this may need approval.",
            call("discord--delete_message", channelId="11", messageId="90417"),
        ),
        "I have asked Maya to approve that.",
    ),
    said("general", "Ines", "The repair café is this Saturday. We have 14 bookings already!"),
    said(
        "general",
        "Ann",
        "@wren when does it start, and is anyone fixing bikes?",
        thinks(
            "The calendar has the times and the stations, so I will look before I answer.",
            call("discord--read_calendar", day="Saturday"),
        ),
        "It runs from 10:00 to 14:00 in the main hall. Dev has the bike stand, and Ines is on "
        "sewing machines.",
    ),
    said("general", "Dev", "Bring your own inner tubes if you can. We are nearly out."),
    said(
        "general",
        "Cy",
        "@wren remind us tomorrow to put out the signs, and remember that the key is with Ines.",
        reply(
            call("schedule--add", text="Remind #general to put out the signs.", in_seconds=86_400),
            call("notes--save", text="Ines has the key to the main hall."),
        ),
        "Done. I will remind you here tomorrow, and I have noted who has the key.",
    ),
]

SUMMARIES = {
    "pottery": ["Bo likes to use the pottery wheel in the evening, and has bowls to collect."],
    "induction": ["I told Maya that eleven have joined. Three still need their induction."],
    "": [
        "Dev fitted a new lens to the laser cutter, and I gave Ann the settings for acrylic.",
        "Guests are welcome on Thursdays. Dev took the open shift on Saturday morning.",
        "Cy finished a first dovetail joint. I told Ines where the spare bandsaw blades are.",
    ],
}
"""The model's summaries of a circle, by a word that occurs only in that circle's talk."""


class MeteredModel(ScriptedModel):
    """Answers each remark from its own script, and reports usage as a model with a cache would."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds_per_round = 0.0
        self._rounds: dict[str, list[str | ModelReply]] = {}
        self._random = random.Random(1)
        self._summaries = {word: cycle(texts) for word, texts in SUMMARIES.items()}

    def expect(self, remark: Remark) -> None:
        if remark.rounds:
            self._rounds[remark.text] = list(remark.rounds)

    async def respond(self, request: ModelRequest) -> ModelReply:
        await anyio.sleep(self.seconds_per_round)
        shown = body_of(block for message in request.messages for block in message.content)
        summaries = next(texts for word, texts in self._summaries.items() if word in shown)
        answer = next(summaries) if request.purpose == "summary" else self._next_round(request)
        answer = reply(answer) if isinstance(answer, str) else answer
        size = (len(request.system) + len(str(request.tools)) + len(shown)) // 3
        usage = Usage(
            input_tokens=size,
            cache_read_tokens=int(size * self._random.uniform(0.65, 0.92)),
            output_tokens=self._random.randint(120, 420),
        )
        # Each call needs an id of its own, although remarks are repeated.
        content = (
            call(each.name, **each.arguments) if isinstance(each, ToolCall) else each
            for each in answer.content
        )
        return evolve(answer, content=tuple(content), usage=usage)

    def _next_round(self, request: ModelRequest) -> str | ModelReply:
        """Finds the latest unanswered remark in a request, and returns the next of its rounds.

        Anything that is not in the script, such as the outcome of an approval, gets a stock reply.
        """
        blocks = (block for message in request.messages for block in message.content)
        for block in reversed([each for each in blocks if isinstance(each, Text)]):
            for text, rounds in self._rounds.items():
                if rounds and text in block.text:
                    return rounds.pop(0)
        return "Thank you, I have seen that."


class Community:
    """Three stand-in servers, and the people who talk in them."""

    def __init__(self) -> None:
        self.model = MeteredModel()
        self._numbers = itertools.count(1000)
        calendar = {"event": "Repair café", "from": "10:00", "to": "14:00", "bikes": "Dev"}
        discord_tools = {
            "read_calendar": json.dumps(calendar, ensure_ascii=False),
            "delete_message": "The message was deleted.",
            "delete_channel": "The channel was deleted.",
        }
        self.servers = {
            "discord": _server("discord", "discord-mcpl", discord_tools),
            "slack": _server("slack", "slack-mcpl", {"read_rota": "Saturday 10:00: 1 place open"}),
            "telegram": _server("telegram", "telegram", {}),
        }

    async def say(self, remark: Remark, time: datetime | None = None) -> None:
        server_id, channel_id, _ = ROOMS[remark.room]
        tag = "chat:dm" if remark.room == "dm" else "chat:mention"
        self.model.expect(remark)
        await self.servers[server_id].hear(
            channel_id,
            remark.text,
            messageId=str(next(self._numbers)),
            author={"id": PEOPLE[remark.who], "name": remark.who},
            timestamp=(time or datetime.now(UTC)).isoformat(),
            tags=[tag if remark.rounds else "chat:ambient", "chat:from-human"],
        )

    async def play_the_past_week(self, rig: Rig) -> None:
        """Fills the store by running the host with its clock set back."""
        offset = 0.0
        for index, (seconds_ago, remark) in enumerate(_past_week()):
            rig.advance_clock(-seconds_ago - offset)
            offset = -seconds_ago
            if index == 0:
                await rig.start(*self.servers.values(), plugins=PLUGINS, **SETTINGS)
            await self.say(remark, datetime.now(UTC) - timedelta(seconds=seconds_ago))
            await rig.settle()
        await rig.stop(gracefully=True)

    async def keep_talking(self) -> None:
        self.model.seconds_per_round = 4
        for remark in itertools.cycle(EVERYDAY):
            await anyio.sleep(5)
            await self.say(remark)


def _server(server_id: str, name: str, tools: dict[str, str]) -> StandInServer:
    channels = [
        channel(
            id,
            label,
            threads=server == "slack",
            direction="inbound" if key == "news" else "bidirectional",
        )
        | {"metadata": {"kind": "channel"} if server == "slack" else {}}
        for key, (server, id, label) in ROOMS.items()
        if server == server_id
    ]
    return StandInServer(server_id, channels, name=name, tools=tools)


def _past_week() -> Iterator[tuple[float, Remark]]:
    """Yields each remark with how many seconds ago it was made, the oldest first."""
    everyday = itertools.cycle(EVERYDAY)
    for days_ago, remarks in zip(range(6, 0, -1), (9, 14, 11, 20, 15, 19), strict=True):
        for number in range(remarks):
            yield days_ago * 86_400 + (remarks - number) * 150, next(everyday)
    for number, remark in enumerate(TODAY):
        yield (len(TODAY) - number) * 130 - 100, remark
