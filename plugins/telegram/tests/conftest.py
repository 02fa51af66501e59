import itertools

import pytest

from host_core import MessageReceived, PluginFailed
from host_core.testing import StandInServer, call, reply

CHATS = {
    "home:saved": (7, "Saved Messages", {}),
    "home:dm:42": (42, "Ann", {"username": "Ann_K"}),
    "home:group:55": (55, "Family", {}),
    "home:supergroup:77": (77, "Club", {"username": "the_club", "forum": True}),
    "home:channel:88": (88, "Notices", {}),
}
PATHS = ("register", "publish", "incoming", "lifecycle", "typing")


class Telegram:
    """A real host and a stand-in for the server. A chat is its channel's id less `telegram:`."""

    def __init__(self, rig):
        self.rig, self.ids = rig, itertools.count(1001)
        self.server = StandInServer("tg", name="telegram")
        self.server.manifest = {
            "version": "0.5",
            "channels": dict.fromkeys(PATHS, True),
            "featureSets": {
                "telegram.messaging": {"uses": ["tools", *(f"channels.{p}" for p in PATHS)]}
            },
        }
        made_up = {"id": "telegram:telegram", "type": "telegram", "label": "open-acknowledged"}
        self.server.on["channels/open"] = lambda _: {"channel": made_up}

    async def start(self, *more_chats, targets=False, off=(), tools=(), **tables):
        """With `targets` it is a build that has RFC-011."""
        chats = CHATS | {chat: (int(chat.split(":")[2]), chat, {}) for chat in more_chats}
        for chat, (peer_id, label, more) in chats.items():
            where = dict(zip(("account", "kind"), chat.split(":"), strict=False))
            target = "exact" if more.get("forum") else "root"
            self.server.channels.append(
                {
                    "id": f"telegram:{chat}",
                    "type": "telegram",
                    "label": label,
                    "address": where | {"peerId": peer_id},
                    "metadata": where | more,
                    "capabilities": {"publish": {"target": target}} if targets else {},
                }
            )
        self.server.tools.update(tools)
        self.server.settings["disable_quirks"] = list(off)
        await self.rig.start(self.server, plugins=["telegram"], **tables)

    async def turn(self, chat, *rounds, text="hello", **more):
        """The message comes as a Notification."""
        more = {"messageId": str(next(self.ids)), "tags": ["chat:addressed"]} | more
        message = self.server.message(f"telegram:{chat}", text, **more)
        self.rig.model.will(*rounds)
        self.server.notify("channels/incoming", {"messages": [message]})
        await self.rig.settle()

    async def hear(self, chat, **more):
        """Returns the message as the host read it, whether or not it woke the agent."""
        before = len(self.heard)
        await self.turn(chat, **more)
        await self.rig.until(lambda: len(self.heard) > before)
        return self.heard[-1].message

    async def send(self, chat, tool, arguments, topic=None):
        """Makes the call in a turn at this chat. Returns whether the prose after it was held."""
        before = len(self.posts)
        rounds = reply(call(f"tg--{tool}", **arguments)), "Done."
        await self.turn(chat, *rounds, threadId=topic)
        assert not self.rig.model.script
        return len(self.posts) == before

    @property
    def posts(self):
        return [(chat.removeprefix("telegram:"), text) for chat, text in self.server.posts]

    @property
    def publishes(self):
        return self.server.sent("channels/publish")

    @property
    def heard(self):
        return self.rig.events(MessageReceived)


@pytest.fixture
async def tg(mcpl_rig):
    yield Telegram(mcpl_rig)
    assert mcpl_rig.events(PluginFailed) == []
