import anyio
import pytest

from host_core import hookimpl
from host_core.testing import StandInServer, call, channel, reply
from send_tool_specs import SendTool


class ThirdParty:
    @hookimpl
    def mcpl_send_tools(self):
        return [SendTool("say", ("text",), silences=True), SendTool("edit", ("text",), False)]


class Agent:
    """A host with the plugin, and one server. Its `slow` answers once `released`."""

    def __init__(self, rig):
        self.rig, self.released = rig, anyio.Event()
        tools = {
            "read": "contents",
            "echo": lambda arguments: arguments,
            "say": {"channelId": "a"},
            "edit": {"channelId": "a"},
            "say_hello": "hello",
            "slow": self.slowly,
            "broken": {"content": [{"type": "text", "text": "no such page"}], "isError": True},
        }
        channels = [channel("a"), channel("closed", initiallyOpen=False)]
        self.chat = StandInServer("chat", channels, tools=tools)

    async def slowly(self, arguments):
        await self.released.wait()
        return {"channelId": "a"}

    async def start(self, mode="locus", *, plugins=(), tables=None, **settings):
        await self.rig.start(
            self.chat,
            plugins=["scripts", ThirdParty(), *plugins],
            settings={"scripts": settings},
            speech={"routing": mode},
            **tables or {},
        )

    def round(self, *scripts, prose=""):
        return reply(prose, *(call("code_execution", code=code) for code in scripts))

    async def run(self, *scripts, prose=""):
        """Plays one round, and returns the latest result that the model has been shown."""
        await self.rig.turn(self.chat, "a", self.round(*scripts, prose=prose))
        return self.result

    async def begin(self, *scripts, prose=""):
        """Starts such a round, and does not wait for it."""
        self.rig.model.will(self.round(*scripts, prose=prose))
        await self.chat.hear("a", "hello")

    @property
    def result(self):
        return next(reversed(self.rig.model.results()), None)

    @property
    def wire(self):
        """The tools that were called and the words that were published, in order."""
        return [
            params["name"] if method == "tools/call" else params["content"][0]["text"]
            for method, params in self.chat.received
            if method in ("tools/call", "channels/publish")
        ]

    @property
    def said(self):
        return [arguments["text"] for arguments in self.chat.calls("say")]


@pytest.fixture
def agent(mcpl_rig):
    return Agent(mcpl_rig)
