import json

import pytest

from host_core import Drafted
from host_core.testing import call, reply
from support import notices, results, routing

FIRST, SECOND = "d-0000001", "d-0000002"


async def use(rig, chat, action, *ids, **arguments):
    named = {"draftIds": list(ids)} if ids else {}
    await rig.turn(chat, "a", reply(call("drafts", action=action, **named, **arguments)))
    return results(rig)[-1]


async def refused(rig, chat, *lines, answer=None, **message):
    """Leaves each line as a draft for the channel `b`."""
    chat.on["channels/publish"] = lambda _: {"delivered": False} if answer is None else answer
    for line in lines:
        await rig.turn(chat, "b", line, **message)
    chat.on.clear()
    chat.received.clear()


async def test_a_draft_is_durable_and_the_agent_is_told_of_it_without_its_words(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "precious")
    await rig.stop()
    await rig.start(chat)
    await rig.turn(chat, "a")
    assert await rig.drafts() == [event.draft.text for event in rig.events(Drafted)] == ["precious"]
    told = [notice for notice in notices(rig) if FIRST in notice]
    assert len(told) == 1
    assert "precious" not in told[0]
    assert chat.posts == []


async def test_the_agent_lists_drafts_newest_first_and_reads_them_whole(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "\n".join(f">>nowhere {n} {'x' * 100}" for n in range(12)))
    page = json.loads(await use(rig, chat, "list"))
    rest = json.loads(await use(rig, chat, "list", offset=page["nextOffset"]))
    assert [int(each["preview"][:2]) for each in page["drafts"] + rest["drafts"]] == list(
        range(11, -1, -1)
    )
    assert "nextOffset" not in rest
    assert json.loads(await use(rig, chat, "read", FIRST))[0]["text"] == f"0 {'x' * 100}"


async def test_a_resend_goes_once_to_where_the_words_were_going(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x", threadId="t")
    assert "Posted to thread 't'" in await use(rig, chat, "resend", FIRST)
    assert "Already posted" in await use(rig, chat, "resend", FIRST)
    assert [(p["channelId"], p["threadId"]) for p in chat.sent("channels/publish")] == [("b", "t")]
    assert (await rig.drafts(), chat.chunks) == ([], [])


async def test_a_resend_can_name_another_destination(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x", "y")
    await use(rig, chat, "resend", SECOND, FIRST, destination="#old")
    assert chat.posts == [("old", "y"), ("old", "x")]


async def test_a_resend_silences_the_prose_beside_it(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x")
    await rig.turn(chat, "b", reply("resent!", call("drafts", action="resend", draftIds=[FIRST])))
    assert chat.posts == [("b", "x")]


async def test_words_that_may_have_been_posted_are_resent_only_knowingly(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x", answer={})
    assert "set confirmDuplicate" in await use(rig, chat, "resend", FIRST)
    assert chat.posts == []
    await use(rig, chat, "resend", FIRST, confirmDuplicate=True)
    assert (chat.posts, await rig.drafts()) == ([("b", "x")], [])


@pytest.mark.parametrize(
    ("answer", "result", "is_hinted"),
    [
        ({"delivered": False, "reason": "you may not post here"}, "you may not post here", False),
        ({}, "Unconfirmed", True),
    ],
)
async def test_only_an_uncertain_resend_suggests_confirming(rig, chat, answer, result, is_hinted):
    await rig.start(chat)
    await refused(rig, chat, "x")
    chat.on["channels/publish"] = lambda _: answer
    text = await use(rig, chat, "resend", FIRST)
    assert result in text
    assert ("confirmDuplicate" in text) == is_hinted


async def test_a_resend_stopped_as_a_possible_repeat_suggests_confirming(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x")
    chat.on["channels/publish"] = lambda _: {}
    publish = call("channel_publish", content="x")
    await rig.turn(chat, "b", reply(publish, call("drafts", action="resend", draftIds=[FIRST])))
    assert "Not sent again" in results(rig)[-1]
    assert "set confirmDuplicate" in results(rig)[-1]


async def test_a_failed_resend_keeps_the_one_draft_and_stops_the_rest(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x", "y")
    chat.on["channels/publish"] = lambda _: {}
    assert "Unconfirmed" in await use(rig, chat, "resend", FIRST, SECOND)
    assert chat.posts == [("b", "x")]
    assert [draft.state for draft in await rig.host.drafts()] == ["held", "unconfirmed"]


async def test_a_dismissed_draft_is_closed_but_can_still_be_read(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, "x")
    await use(rig, chat, "dismiss", FIRST)
    assert "already dismissed" in await use(rig, chat, "resend", FIRST)
    assert json.loads(await use(rig, chat, "read", FIRST))[0]["text"] == "x"
    assert (chat.posts, await rig.drafts()) == ([], [])


async def test_an_unconfirmed_channel_publish_leaves_a_draft(rig, chat):
    await rig.start(chat)
    await refused(rig, chat, reply(call("channel_publish", content="x")), answer={})
    assert f"kept as draft {FIRST}" in results(rig)[-1]
    assert await rig.drafts() == ["x"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"action": "burn"}, "action must be one of"),
        ({"action": "read"}, "draftIds is missing"),
        ({"action": "read", "draftIds": FIRST}, "draftIds must be a list"),
        ({"action": "dismiss", "draftIds": [FIRST, "d-9"]}, "there is no draft 'd-9'"),
        ({"action": "resend", "draftIds": [FIRST], "to": "a"}, "to is not an argument"),
        ({"action": "resend", "draftIds": [FIRST], "destination": " "}, "destination is blank"),
        ({"action": "list", "offset": -1}, "offset is out of range"),
    ],
)
async def test_a_bad_call_names_its_mistake_and_changes_nothing(rig, chat, arguments, problem):
    await rig.start(chat)
    await refused(rig, chat, "x")
    assert problem in await use(rig, chat, **arguments)
    assert (chat.posts, await rig.drafts()) == ([], ["x"])
