import pytest

from host_core import MessageReceived, PluginFailed
from host_core.testing import StandInServer, channel

MENTION = ("chat:mention", "chat:addressed", "chat:from-human")


class Slack(StandInServer):
    """Has #ops (C1), #lab (C2) and a DM (D1) with Ann (U1). If `exact`, it keeps to RFC-011."""

    def __init__(self, rig, exact):
        def conversation(id, label, **more):
            address = {"channelId": id, **more}
            return channel(f"slack:{id}", label, threads=exact, type="slack", address=address)

        channels = [
            conversation("C1", "#ops (Club)"),
            conversation("C2", "#lab (Club)"),
            conversation("D1", "DM: @Ann (Club)", userId="U1"),
        ]
        tools = {
            "send_message": {"messageId": "5.5"},
            "reply_message": lambda given: {"messageId": "5.6", "threadTs": given["messageId"]},
            "send_dm": lambda given: {"messageId": "5.7", "channelId": f"D{given['userId'][1:]}"},
            "edit_message": "Message edited",
            "upload_file": {"fileId": "F1"},
            "subscribe_channel": "Subscribed",
        }
        super().__init__("slack", channels, name="slack-mcpl", tools=tools)
        self.rig = rig

    async def start(self, *disable_quirks, **tables):
        self.settings["disable_quirks"] = list(disable_quirks)
        await self.rig.start(self, plugins=["slack"], **tables)

    @staticmethod
    def failure(error):
        return {"content": [{"type": "text", "text": error}], "isError": True}

    async def pushed_turn(self, *lines, text="Ann: hello", **origin):
        self.rig.model.will(*lines)
        origin = {"messageId": "3.3", "authorId": "U1", "authorName": "Ann", **origin}
        await self.push(text, origin=origin, tags=MENTION)
        await self.rig.settle()

    @property
    def heard(self):
        """The latest message, as the host read it."""
        return self.rig.events(MessageReceived)[-1].message

    @property
    def said(self):
        """The conversation, thread and words of each publish, send and reply."""
        said = []
        for method, params in self.received:
            if method == "channels/publish":
                conversation = params["channelId"].removeprefix("slack:")
                said.append((conversation, params.get("threadId"), params["content"][0]["text"]))
            elif params.get("name") in ("send_message", "reply_message"):
                given = params["arguments"]
                said.append((given.get("channelId"), given.get("messageId"), given.get("content")))
        return said


@pytest.fixture
def exact():
    """Tests of both generations parametrize this."""
    return True


@pytest.fixture
def slack(mcpl_rig, exact):
    yield Slack(mcpl_rig, exact)
    assert mcpl_rig.events(PluginFailed) == []
