"""The operator speaks as the agent, and sends or dismisses its drafts."""

import anyio
import pytest

from host_core import HostError, NotRunning, UnknownTarget
from host_core.testing import StandInServer, channel
from support import A, B, found, notices, place


@pytest.fixture
async def held(rig):
    """A host with one draft, which was written for an inbound-only channel."""
    chat = StandInServer("chat", [channel("a"), channel("b"), channel("news", direction="inbound")])
    await rig.start(chat)
    await rig.turn(chat, "news", "We need a hall.")
    return chat, (await rig.host.drafts())[0].id


async def test_speaking_by_name_tells_the_model(rig, chat, other, control):
    await rig.start(chat, other)
    assert (await control().speak("#b", "Doors at six.")).place == place("b")
    assert await control().resolve("a", "chat") == place("a")
    with pytest.raises(UnknownTarget, match="other"):
        await control().speak("a", "Which one?")
    with pytest.raises(ValueError, match="no words"):
        await control().speak(A, " ")
    await rig.turn(chat, "a")
    assert chat.posts == [("b", "Doors at six.")]
    assert any("Doors at six." in each for each in notices(rig))


async def test_a_draft_is_sent_once(rig, held, control):
    chat, draft_id = held
    assert (await control().send_draft(draft_id)).outcome == "failed"
    assert (await control().send_draft(draft_id, B)).outcome == "delivered"
    with pytest.raises(HostError, match="already delivered"):
        await control().send_draft(draft_id, B)
    assert (chat.posts, await control().drafts()) == ([("b", "We need a hall.")], [])
    assert await found(rig, chat, "need a hall", channelId="b") == ["We need a hall."]


async def test_two_who_send_a_draft_at_once_post_it_once(rig, held):
    chat, draft_id = held
    async with anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(rig.host.control.send_draft, draft_id, B)
    assert chat.posts == [("b", "We need a hall.")]


async def test_a_draft_that_may_have_been_posted_needs_the_risk_accepted(rig, chat, control):
    chat.on["channels/publish"] = lambda _: {}
    await rig.start(chat)
    await rig.turn(chat, "a", "Maybe.")
    del chat.on["channels/publish"]
    [draft] = await control().drafts()
    with pytest.raises(HostError, match="may already have been posted"):
        await control().send_draft(draft.id)
    assert (await control().send_draft(draft.id, risk_repeat=True)).outcome == "delivered"


async def test_with_no_host_a_draft_can_be_dismissed_but_not_sent(rig, held, remote):
    _, draft_id = held
    await rig.stop()
    with pytest.raises(NotRunning, match="Nothing was posted"):
        await remote.send_draft(draft_id, B)
    with pytest.raises(HostError, match="there is no draft 'd-9'"):
        await remote.dismiss_draft("d-9")
    assert ((await remote.dismiss_draft(draft_id)).state, await remote.drafts()) == (
        "dismissed",
        [],
    )
