"""A send tool times out, a plugin judges that, and then the server's real answer arrives."""

import anyio
import pytest

from host_core import Limits, PluginFailed, SendOutcome
from host_core.testing import call, reply
from support import SEND_ROW, Gate, after, plugin


async def start(rig, chat, at_the_timeout, late, **hooks):
    """The first call of the send tool is answered only once the returned function is awaited."""
    gate, answered = Gate(), anyio.Event()

    async def answer_late():
        gate.opened.set()
        await answered.wait()
        await chat.catch_up()

    async def send(params):
        if len(chat.calls("send")) == 1:
            await gate()
            answered.set()
        return {"content": []}

    def judge(result):
        return SendOutcome(at_the_timeout if result is None else late)

    chat.settings["tool_seconds"] = 0.2
    chat.on["tools/call"] = send
    await rig.start(chat, plugins=[plugin(mcpl_read_send=judge, **hooks)], send_tools=[SEND_ROW])
    return answer_late


@pytest.mark.parametrize("at_the_timeout", ["yes", "no", "maybe"])
@pytest.mark.parametrize(
    ("late", "posts", "drafts"),
    [("yes", [], []), ("no", [("a", "words")], []), ("maybe", [], ["words"])],
)
async def test_the_late_answer_decides(rig, chat, caplog, at_the_timeout, late, posts, drafts):
    answer_late = await start(rig, chat, at_the_timeout, late)
    send = reply(call("chat--send", text="words", channelId="a"))
    await rig.turn(chat, "a", send, after(answer_late, "words"))
    assert (chat.posts, await rig.drafts()) == (posts, drafts)
    assert ("a write to the store failed" in caplog.text, rig.events(PluginFailed)) == (False, [])


async def test_long_words_go_on_once_if_a_timeout_is_judged_a_success(rig, chat):
    answer_late = await start(rig, chat, "yes", "yes", mcpl_limits=lambda: Limits(length=32))
    parts = ["a" * 30, "b" * 30, "c" * 30]
    send = reply(call("chat--send", text=" ".join(parts), channelId="a"))
    await rig.turn(chat, "a", send, after(answer_late, ""))
    assert ([each["text"] for each in chat.calls("send")], await rig.drafts()) == (parts, [])
