"""A stand-in that speaks as the older or the later builds of the server do."""

import pytest

from host_core import PluginFailed
from host_core.testing import StandInServer, channel

WHISPER_TAGS = ["chat:dm", "chat:private", "chat:addressed", "eidoverse:whisper"]


def world_channel(name):
    return channel(f"world:{name}", f"eidoverse — {name}", type="world", address={"world": name})


class World(StandInServer):
    def __init__(self, rig, id="w", *, later=False):
        tools = {
            "say": "said",
            "whisper": lambda arguments: f"whispered to {arguments['to']}",
            "world_verb": lambda arguments: f"sent {arguments['verb']}",
            "travel": lambda arguments: self.move(arguments["world"]),
            **dict.fromkeys(("look", "spawn", "walk_to", "newly_added"), "done"),
        }
        super().__init__(id, [world_channel("commons")], name="eidoverse-worlds", tools=tools)
        self.rig, self.later = rig, later

    @property
    def here(self):
        return self.channels[-1]["id"]

    @property
    def whispers(self):
        return [(each["to"], each["text"]) for each in self.calls("whisper")]

    async def start(self, *others, **tables):
        await self.rig.start(self, *others, plugins=["eidoverse"], **tables)

    async def move(self, name):
        old = self.here
        await self.register(world_channel(name))
        await self.unregister(old)
        return f'Arrived in "{name}"'

    async def speaks(self, who, *lines, text="hello", tags=("chat:mention",)):
        author = {"id": who, "name": f"{who.title()} the Bold" if self.later else who}
        text = f"{who}: {text}"
        await self.rig.turn(self, self.here, *lines, text=text, tags=tags, author=author)

    async def whispers_in(self, who, *lines, text="hello"):
        await self.speaks(who, *lines, text=f"(whispers to you) {text}", tags=WHISPER_TAGS)

    async def notices(self, text, kind, *lines, tags=None):
        if tags is None and kind in ("approach", "reach", "touch"):
            tags = ["chat:addressed"]
        elif tags is None:
            tags = ["chat:ambient", *(["chat:system"] if self.later and kind != "act" else [])]
        tags, author = [*tags, f"eidoverse:{kind}"], {"id": "world", "name": "commons"}
        await self.rig.turn(self, self.here, *lines, text=text, tags=tags, author=author)


@pytest.fixture
def make_world(mcpl_rig):
    yield lambda id="w", **more: World(mcpl_rig, id, **more)
    assert mcpl_rig.events(PluginFailed) == []


@pytest.fixture
async def world(make_world):
    await (world := make_world()).start()
    return world
