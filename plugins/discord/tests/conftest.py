"""A stand-in that speaks as discord-mcpl does."""

import pytest

from host_core import MessageReceived, PluginFailed
from host_core.testing import StandInServer, call, channel, reply

LEAVES = ("register", "lifecycle", "publish", "incoming", "streaming", "typing", "acknowledge")


class Discord(StandInServer):
    """The guild Club has #general and #dev, and ann has a DM. The thread is not registered."""

    general, dev, thread = (f"discord:1:2000000000000000{n}" for n in (1, 2, 3))
    dm = "discord:dm:30000000000000001"

    def __init__(self, rig):
        rooms = self.room(self.general, "#general (Club)"), self.room(self.dev, "#dev (Club)")
        tools = dict.fromkeys(("send_message", "reply_message", "send_dm"), '{"messageId": "9"}')
        super().__init__("d", rooms, name="discord-mcpl", tools=tools)
        self.tools["edit_message"] = "Message edited"
        self.add(self.dm, "DM: ann", "dm", recipientId="40000000000000001", recipientName="ann")
        uses = ["tools", "pushEvents", *(f"channels.{leaf}" for leaf in LEAVES)]
        sets = [{"name": "discord.messaging", "uses": uses}]
        self.manifest = {"version": "0.4", "pushEvents": True, "channels": True}
        self.manifest["featureSets"] = sets
        self.rig = rig

    @staticmethod
    def room(id, label, kind="text", **metadata):
        address = dict(zip(("guildId", "channelId"), id.split(":")[1:], strict=True))
        more = {"address": address, "metadata": {"channelType": kind, **metadata}}
        return channel(id, label, type="discord", initiallyOpen=False, **more)

    def add(self, *room, **metadata):
        self.channels.append(self.room(*room, **metadata))

    async def start(self, *, without=(), deny=(), **tables):
        self.settings |= {"disable_quirks": list(without), "deny": list(deny)}
        await self.rig.start(self, plugins=["discord"], **tables)

    async def event(self, event_id, text, *lines, tags=(), **origin):
        """A push, and the rounds that the model plays if it is woken."""
        self.rig.model.will(*lines)
        more = {"eventId": event_id, "tags": tags, "origin": {"source": "discord", **origin}}
        await self.push(text, featureSet="discord.messaging", **more)
        await self.rig.settle()
        return self.heard

    async def held_by(self, tool, **arguments):
        """Makes this call in a turn at each channel. Returns those where it held the prose."""
        places = [self.general, self.dev, self.dm]
        self.received.clear()
        for place in places:
            send = call(f"d--{tool}", **{"content": "the answer", **arguments})
            await self.rig.turn(self, place, reply(send), "Done.")
        assert len(self.calls(tool)) == len(places)
        return [place for place in places if (place, "Done.") not in self.posts]

    @property
    def heard(self):
        return self.rig.events(MessageReceived)[-1].message


@pytest.fixture
def discord(mcpl_rig):
    yield Discord(mcpl_rig)
    assert mcpl_rig.events(PluginFailed) == []
