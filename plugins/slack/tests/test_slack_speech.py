"""How prose reaches its place, and within which limits."""

import anyio
import pytest

from host_core import Destination, Place, Posted, Routing, Say
from host_core.testing import RpcError, call, reply
from support import found, plugin, routing, working

older = pytest.mark.parametrize("exact", [False])
both_generations = pytest.mark.parametrize("exact", [False, True])

LONG = " ".join(f"🙂word{n}" for n in range(700))


@both_generations
async def test_prose_goes_by_tool_only_where_a_publish_cannot_be_aimed(mcpl_rig, slack, exact):
    await slack.start()
    await mcpl_rig.turn(slack, "slack:C1", "In the thread.", threadId="1.1")
    await mcpl_rig.turn(slack, "slack:C1", "At the root.")
    assert slack.said == [("C1", "1.1", "In the thread."), ("C1", None, "At the root.")]
    tools = [each["name"] for each in slack.sent("tools/call")]
    assert tools == ([] if exact else ["reply_message", "send_message"])
    assert await mcpl_rig.drafts() == []


@older
async def test_a_target_of_root_is_not_taken_for_exact(mcpl_rig, slack):
    slack.channels[0]["capabilities"] = {"publish": {"target": "root"}}
    await slack.start()
    await mcpl_rig.turn(slack, "slack:C1", "Hi.")
    assert slack.calls("send_message") == [{"channelId": "C1", "content": "Hi."}]


@older
async def test_with_the_quirk_off_prose_is_published(mcpl_rig, slack):
    await slack.start("speech_through_tools")
    await mcpl_rig.turn(slack, "slack:C1", "Hi.", threadId="1.1")
    assert (slack.posts, slack.sent("tools/call")) == ([("slack:C1", "Hi.")], [])


@older
async def test_carried_words_are_still_prose(mcpl_rig, slack):
    await slack.start()
    await mcpl_rig.turn(slack, "slack:C1", working("Plums first."), "Then pears.", threadId="1.1")
    assert slack.said == [("C1", "1.1", "Plums first."), ("C1", "1.1", "Then pears.")]
    assert slack.chunks == []
    assert len(await found(mcpl_rig, slack, "plums")) == 1


@older
async def test_a_publish_that_the_agent_aims_is_carried_too(mcpl_rig, slack):
    await slack.start(**routing("hybrid"))
    publish = call("channel_publish", channelId="#lab", threadId="2.2", content="There.")
    await mcpl_rig.turn(slack, "slack:C1", reply(publish), ">>>@ann To you.")
    assert slack.said == [("C2", "2.2", "There."), ("D1", None, "To you.")]
    assert slack.posts == []


@older
@pytest.mark.parametrize(
    ("error", "state"),
    [("An API error occurred: is_archived", "held"), ("socket hang up", "unconfirmed")],
)
async def test_carried_words_that_fail_become_a_draft(mcpl_rig, slack, error, state):
    slack.tools["send_message"] = slack.failure(error)
    await slack.start()
    await mcpl_rig.turn(slack, "slack:C1", "Hi.")
    assert [(each.text, each.state) for each in await mcpl_rig.host.drafts()] == [("Hi.", state)]
    assert slack.said == [("C1", None, "Hi.")]


@both_generations
async def test_a_publish_has_failed_only_if_its_error_proves_it(mcpl_rig, slack):
    def refuse(params):
        raise RpcError(-32603, params["content"][0]["text"])

    slack.on["channels/publish"] = refuse
    await slack.start("speech_through_tools", "slack_markup")
    for error, outcome in {
        "An API error occurred: not_in_channel": "failed",
        "Nothing was posted: the channel is archived.": "failed",
        "An API error occurred: internal_error": "unconfirmed",
        "An API error occurred: is_archived\n\nWhether it was posted is unknown.": "unconfirmed",
        "socket hang up": "unconfirmed",
    }.items():
        await mcpl_rig.host.speak(Place(Destination("slack", "slack:C1")), error)
        assert mcpl_rig.events(Posted)[-1].delivery.outcome == outcome


@older
async def test_words_for_one_person_are_not_carried_to_the_channel(mcpl_rig, slack):
    aside = Place(Destination("slack", "slack:C1"), audience="U1")
    router = plugin(mcpl_route=lambda segment: Routing((Say(segment.text, aside),)))
    await mcpl_rig.start(slack, plugins=["slack", router])
    await mcpl_rig.turn(slack, "slack:C1", "Psst.")
    assert (slack.said, await mcpl_rig.drafts()) == ([], ["Psst."])


def assert_split(parts):
    assert " ".join(parts).split() == LONG.split()
    assert 3900 < max(len(part.encode("utf-16-le")) // 2 for part in parts) <= 4000


@both_generations
async def test_long_prose_is_split_within_its_thread(mcpl_rig, slack):
    await slack.start()
    await mcpl_rig.turn(slack, "slack:C1", LONG, threadId="1.1")
    assert_split([words for _, thread, words in slack.said if thread == "1.1"])


async def test_long_sends_are_split_but_not_edits_or_uploads(mcpl_rig, slack):
    await slack.start()
    sends = (
        call("slack--send_message", channelId="C1", content=LONG),
        call("slack--reply_message", channelId="C2", messageId="1.1", content=LONG),
        call("slack--send_dm", userId="U1", content=LONG),
        call("slack--edit_message", channelId="C1", messageId="1.1", content=LONG),
        call("slack--upload_file", channelId="C1", content=LONG, comment=LONG),
    )
    await mcpl_rig.turn(slack, "slack:C1", reply(*sends))
    for split in sends[:3]:
        assert_split([each["content"] for each in slack.calls(split.name.removeprefix("slack--"))])
    assert slack.calls("edit_message") + slack.calls("upload_file") == [
        whole.arguments for whole in sends[3:]
    ]


@pytest.mark.parametrize("tool", ["slack--send_message", "slack--upload_file", "channel_publish"])
async def test_the_eleventh_post_to_a_channel_waits(mcpl_rig, slack, tool):
    await slack.start()
    burst = [call(tool, channelId="C1", content=str(n)) for n in range(10)]
    elsewhere, eleventh = (call(tool, channelId=id, content="more") for id in ("C2", "C1"))
    mcpl_rig.model.will(reply(*burst, elsewhere, eleventh))

    def made():
        return len(slack.sent("tools/call") + slack.posts)

    await slack.hear("slack:C1", "Count.")
    with anyio.fail_after(8):
        await slack.until(lambda: made() >= 11)
    with anyio.move_on_after(0.2):
        await slack.until(lambda: made() > 11)
    assert made() == 11


async def test_a_server_that_asks_for_a_stream_gets_none(mcpl_rig, slack):
    await slack.start()
    assert "channels.streaming" in slack.sent("featureSets/update")[-1]["effectiveCapabilities"]
    await mcpl_rig.turn(slack, "slack:C1", "Once.")
    await slack.catch_up()
    assert slack.posts == [("slack:C1", "Once.")]
    assert slack.sent("channels/outgoing/chunk") + slack.sent("channels/outgoing/complete") == []
