"""Where a send went and whether it posted, as seen in the prose that it holds."""

import pytest

from host_core.testing import RpcError, call, reply
from support import Gate, results

PLACES = ROOT, THREAD, OTHER_THREAD, LAB, DM = [
    ("C1", None),
    ("C1", "1.1"),
    ("C1", "2.2"),
    ("C2", None),
    ("D1", None),
]

SURE_FAILURES = [
    "channelId is required",
    "Feature set 'slack.messaging' is not enabled",
    "send_message is turned off on this host: ask its operator.",
    "Unknown tool: send_message",
    'There\'s no tool named "send_message" here.',
    "Writing to C1 is not allowed: see SLACK_SEND_CHANNELS",
    "Direct messages are disabled for this bot",
    "Could not open a DM with user U1",
    "Nothing was done: content is empty.",
    "An API error occurred: not_in_channel",
    "An API error occurred: ratelimited",
    "An API error occurred: rate_limited",
    "A rate-limit has been reached, you may retry this request in 30 seconds",
    "A rate limit was exceeded (url: chat.postMessage, retry-after: 30)",
    "A rate limit was hit\n\nThe message wasn't changed: try again soon.",
    "An API error occurred: restricted_action_read_only_channel",
    "An API error occurred: some_new_code\n\nNothing was posted: Slack refused it.",
    "A request error occurred: ECONNREFUSED\n\nNothing was sent: no connection was made.",
]
UNKNOWN_FAILURES = [
    "",
    "A request error occurred: socket hang up",
    "An HTTP protocol error occurred: statusCode = 503",
    "An API error occurred: internal_error",
    "An API error occurred: some_new_code",
    "An API error occurred: <p>\n\nNothing was posted: see below\n\n</p>",
    "An API error occurred: fatal_error\n\nSlack failed, so whether it was posted is unknown.",
    "Nothing was sent: at first. What the retry did is unknown.",
]


async def is_held(slack, place, tool, **arguments):
    """Whether a send holds the prose that follows it, in a turn at this place."""
    before = len(await slack.rig.drafts())
    send = reply(call(f"slack--{tool}", **arguments))
    await slack.rig.turn(slack, f"slack:{place[0]}", send, "Prose.", threadId=place[1])
    held = len(await slack.rig.drafts()) > before
    assert held != (slack.said[-1:] == [(*place, "Prose.")])
    return held


async def held_at(slack, tool, **arguments):
    return [place for place in PLACES if await is_held(slack, place, tool, **arguments)]


@pytest.mark.parametrize(
    ("tool", "arguments", "places"),
    [
        ("send_message", {"channelId": "C1", "messageId": "1.1"}, [ROOT]),
        ("send_message", {"channelId": "#lab"}, [LAB]),
        ("send_message", {"channelId": "lab"}, [LAB]),
        ("send_message", {"channelId": "U1"}, [DM]),
        ("send_message", {"channelId": "C9"}, []),
        ("send_message", {"channelId": "#renamed"}, PLACES),
        ("reply_message", {"channelId": "C1", "messageId": "1.1"}, [THREAD]),
        ("send_dm", {"userId": "U1"}, [DM]),
        ("send_dm", {"userId": "U9"}, []),
        ("edit_message", {"channelId": "C1", "messageId": "1.1"}, []),
        ("upload_file", {"channelId": "C1"}, []),
    ],
)
async def test_a_send_holds_prose_only_where_it_went(slack, tool, arguments, places):
    await slack.start()
    assert await held_at(slack, tool, content="x", **arguments) == places


@pytest.mark.parametrize("exact", [False])
async def test_a_send_holds_carried_prose_alike(slack):
    await slack.start()
    arguments = {"channelId": "C1", "messageId": "1.1", "content": "x"}
    assert await held_at(slack, "reply_message", **arguments) == [THREAD]


@pytest.mark.parametrize("ts", ["1.5", "5.6"], ids=["heard", "own"])
async def test_a_post_under_a_reply_may_be_anywhere_in_its_channel(mcpl_rig, slack, ts):
    await slack.start()
    own = call("slack--reply_message", channelId="C1", messageId="1.1", content="first")
    await mcpl_rig.turn(slack, "slack:C1", reply(own), threadId="1.1", messageId="1.5")
    held = await held_at(slack, "reply_message", channelId="C1", messageId=ts, content="x")
    assert held == [ROOT, THREAD, OTHER_THREAD]


async def test_a_sure_failure_holds_no_prose(slack):
    slack.tools["send_message"] = slack.failure("An API error occurred: not_in_channel")
    await slack.start()
    assert not await is_held(slack, ROOT, "send_message", channelId="C1", content="x")


async def test_only_a_sure_failure_may_be_tried_again(mcpl_rig, slack):
    errors = SURE_FAILURES + UNKNOWN_FAILURES
    slack.tools["edit_message"] = lambda given: slack.failure(errors[given["n"]])
    await slack.start()
    edits = ({"channelId": "C1", "content": "x", "n": n} for n in [*range(len(errors))] * 2)
    await mcpl_rig.turn(
        slack, "slack:C1", reply(*(call("slack--edit_message", **e) for e in edits))
    )
    assert [errors[each["n"]] for each in slack.calls("edit_message")] == errors + SURE_FAILURES


@pytest.mark.parametrize(("user_id", "places"), [("U1", [DM]), ("U9", PLACES)])
async def test_an_unknown_outcome_holds_prose_where_it_was_aimed(slack, user_id, places):
    def crash(_):
        raise RpcError(-32603, "Internal error")

    slack.tools["send_dm"] = crash
    await slack.start()
    assert await held_at(slack, "send_dm", userId=user_id, content="x") == places


async def test_a_send_with_no_answer_may_have_posted_at_its_aim(slack):
    slack.tools["send_message"], slack.settings["tool_seconds"] = Gate(), 0.01
    await slack.start()
    assert await held_at(slack, "send_message", channelId="C1", content="x") == [ROOT]


@pytest.mark.parametrize("exact", [False])
@pytest.mark.parametrize("answer", [{"messageId": ""}, [], "fine"])
async def test_an_answer_that_names_no_message_confirms_nothing(mcpl_rig, slack, answer):
    slack.tools["send_message"] = answer
    await slack.start()
    await mcpl_rig.turn(slack, "slack:C1", "Hi.")
    assert [draft.state for draft in await mcpl_rig.host.drafts()] == ["unconfirmed"]


@pytest.mark.parametrize(
    ("parent", "thread", "is_repeat"),
    [("1.1", "1.1", True), ("", None, True), ("1.1", None, False), (None, "1.1", False)],
)
async def test_an_uploads_comment_is_not_said_again(mcpl_rig, slack, parent, thread, is_repeat):
    await slack.start()
    upload = call("slack--upload_file", channelId="C1", messageId=parent, comment="The figures.")
    await mcpl_rig.turn(slack, "slack:C1", reply(upload), "The figures.", threadId=thread)
    assert slack.said == ([] if is_repeat else [("C1", thread, "The figures.")])
    assert await mcpl_rig.drafts() == []


async def test_a_conversation_that_is_read_only_takes_no_send(mcpl_rig, slack):
    for each in slack.channels[1:]:
        each["direction"] = "inbound"
    await slack.start()
    sends = (
        call("slack--send_dm", userId="U1", content="x"),
        call("slack--edit_message", channelId="C2", messageId="1.1", content="x"),
    )
    await mcpl_rig.turn(slack, "slack:C1", reply(*sends))
    assert slack.sent("tools/call") == []
    assert ["inbound-only" in text for text in results(mcpl_rig)] == [True, True]


async def test_a_send_by_its_mcpl_id_is_placed(slack):
    await slack.start()
    assert not await is_held(slack, ROOT, "send_message", channelId="slack:C2", content="x")
    assert await is_held(slack, ROOT, "send_message", channelId="slack:C1", content="x")


@pytest.mark.parametrize("tool", ["send_message", "edit_message", "subscribe_channel"])
async def test_every_tool_is_given_slacks_own_id(mcpl_rig, slack, tool):
    slack.id = "work"
    await slack.start()
    ids = {"slack:C1": "C1", "work:slack:G9": "G9", "C2": "C2", "#lab": "#lab", 7: 7}
    ids["home:slack:C1"] = "home:slack:C1"  # It is another server's channel.
    calls = (call(f"work--{tool}", channelId=id, content=f"To {id}") for id in ids)
    await mcpl_rig.turn(slack, "slack:C1", reply(*calls))
    assert {each["content"]: each["channelId"] for each in slack.calls(tool)} == {
        f"To {given}": sent for given, sent in ids.items()
    }
