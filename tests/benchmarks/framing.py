"""Counts the characters that a request spends on each Discord message, besides its own text.

The messages have the form that discord-mcpl sends, and the count is of what reaches the model's
API: every character after the system prompt that neither a person nor the agent wrote.
"""

import random

import anyio

from benchmarks import corpus
from benchmarks.figures import Figure
from benchmarks.model import ANSWER, instant_model
from host_core.testing import Rig, StandInServer, channel

RUN, SHORTEST_RUN = 300, 30
GUILD = "1187364529017384960"
ROOMS = {
    "general": "1187364529831079977",
    "planning": "1203918475562938418",
    "help": "1221870093415620731",
}
PEOPLE = [
    "alice",
    "marcus_t",
    "priya.k",
    "jonas",
    "sunflower42",
    "tomasz",
    "mei_ling",
    "oliver",
    "fatima",
    "danielle",
    "kev",
]
BOT = "weatherbot"


def _descriptor(name):
    address = {"guildId": GUILD, "channelId": ROOMS[name]}
    about = {"type": "discord", "address": address, "metadata": {"channelType": "text"}}
    return channel(f"discord:{GUILD}:{ROOMS[name]}", f"#{name} (Harbour Club)", **about)


def _fields(rng, number, text, room, is_mention):
    """Returns the text that the server sends for a message, and the message's other fields."""
    authors = [*PEOPLE, BOT]
    name = rng.choice(PEOPLE if is_mention else authors)
    tags = ["chat:mention", "chat:addressed"] if is_mention else ["chat:ambient"]
    tags.append("chat:from-bot" if name == BOT else "chat:from-human")
    tags += ["chat:has-image"] if rng.random() < 0.05 else []
    replying = f"[replying to @{rng.choice(PEOPLE)}]\n" if rng.random() < 0.1 else ""
    return f"{replying}{name}: {text}", {
        "messageId": str(1456789012345678901 + number * 41_943_040_007),
        "author": {"id": str(1098765432109876543 + authors.index(name) * 7**18), "name": name},
        "tags": tags,
        "metadata": {"rawContent": text, "channelName": room, "isMention": is_mention},
    }


async def _characters_each(folder, rooms, mentions):
    """Returns the framing for each message, given each one's room and which are mentions."""
    count = len(rooms)
    chat = StandInServer("discord", map(_descriptor, ROOMS), name="discord-mcpl")
    rng, texts = random.Random(1), list(corpus.texts(count))
    folder.mkdir()
    with instant_model() as model:
        async with Rig(folder) as rig:
            settings = {"provider": "openai", "name": "instant", "base_url": model.base_url}
            settings["context_tokens"] = 200_000  # No message may be folded away.
            await rig.start(chat, plugins=["discord", "openai"], model=settings)
            for number, (text, room) in enumerate(zip(texts, rooms, strict=True)):
                sent, fields = _fields(rng, number, text, room, number in mentions)
                await chat.hear(_descriptor(room)["id"], sent, **fields)
                if number in mentions:
                    await rig.settle()
        _, *messages = model.last_request["messages"]
    shown = "".join(each["content"] for each in messages)
    assert all(text in shown for text in texts), "the context has been folded"
    return (len(shown) - sum(map(len, texts)) - shown.count(ANSWER) * len(ANSWER)) / count


def measure(folder, scale):
    count = scale.of(RUN, least=SHORTEST_RUN)
    last = count - 1
    ways = {
        "overheard": {last},
        "overheard after a mention": {0, last},
        "with one in ten answered": {*range(9, count, 10), last},
    }
    # The mention is in a third room, because a turn's own room is shown together, at the end.
    two_rooms = [*(("general", "planning")[number % 2] for number in range(last)), "help"]
    by_turns = anyio.run(_characters_each, folder / "two rooms", two_rooms, {last})
    for way, mentions in ways.items():
        each = anyio.run(_characters_each, folder / way, ["general"] * count, mentions)
        name = f"Each of {count} messages in one room, {way}"
        yield Figure(name, each, "characters", at_most=80)
        yield Figure(name, each, "characters", "two rooms by turns", by_turns)
