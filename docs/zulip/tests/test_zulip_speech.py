import anyio
import pytest

from host_core import ConfigError
from host_core.testing import call, reply

SENT = {"result": "success", "id": 901}
LUNCH = ("zulip:general", "lunch")
PLACES = [LUNCH, ("zulip:general", "dinner"), ("zulip:dm:7", None), ("zulip:dm:7+42", None)]
_, DINNER, ANN, ANN_AND_BO = PLACES


def error(text):
    return {"content": [{"type": "text", "text": text}], "isError": True}


def stream(to="general", topic="lunch", **more):
    return {"type": "stream", "to": to, "topic": topic, "content": "Sent.", **more}


def said(zulip):
    """Returns the text of each `send_message` call, and then of each publish."""
    sends = [each.get("content") for each in zulip.calls("send_message")]
    return sends + [text for _, text in zulip.posts]


async def test_a_topic_is_answered_through_send_message(rig, zulip):
    await rig.turn(zulip, "zulip:ops: EU", "Noon.", threadId="lunch")
    assert zulip.calls("send_message") == [
        {"type": "stream", "to": "ops: EU", "topic": "lunch", "content": "Noon."}
    ]
    assert zulip.posts == []


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (error("Error: Channel 'general' does not exist"), "held"),
        (error("Error: fetch failed"), "unconfirmed"),
        ("<html>", "unconfirmed"),
    ],
)
async def test_an_answer_that_fails_is_a_draft(rig, zulip, answer, state):
    zulip.tools["send_message"] = answer
    await rig.turn(zulip, "zulip:general", "Noon.", threadId="lunch")
    assert [(each.text, each.state) for each in await rig.host.drafts()] == [("Noon.", state)]


@pytest.mark.parametrize(
    ("tool", "arguments", "answer", "held"),
    [
        # An older server's answer names no channel, so the plugin reads the call's arguments.
        ("send_message", stream(), SENT, [LUNCH]),
        ("send_message", stream("General", " lunch "), SENT, [LUNCH]),
        ("send_message", stream("1"), SENT, [LUNCH]),
        ("send_message", stream(topic=None), SENT, [LUNCH, DINNER]),
        ("send_message", stream("elsewhere"), SENT, []),
        ("send_message", stream(["general"]), SENT, PLACES),
        ("send_message", {"type": "private", "to": "Ann@example.org"}, SENT, [ANN]),
        ("send_message", {"type": "private", "to": "bo@example.org, 7"}, SENT, [ANN_AND_BO]),
        ("send_message", {"type": "private", "to": "cy@example.org"}, SENT, PLACES),
        ("send_message", {"reply_to": 77}, SENT, PLACES),
        ("send_dm", {"to": ["b", "a"]}, SENT | {"to_user_ids": [42, 7]}, [ANN_AND_BO]),
        ("send_dm", {"to": ["Cy"]}, SENT | {"to_user_ids": [9]}, []),
        # A newer server's answer names the channel.
        (
            "send_message",
            {"reply_to": 77},
            SENT | {"channelId": "zulip:general", "topic": "dinner"},
            [DINNER],
        ),
        (
            "send_message",
            {"reply_to": 77, "topic": "dinner"},
            SENT | {"channelId": "zulip:general"},
            [DINNER],
        ),
        ("send_message", {"reply_to": 77}, SENT | {"channelId": "zulip:dm:7"}, [ANN]),
        ("send_message", stream("General"), SENT | {"channelId": "zulip:General"}, [LUNCH]),
        # A send that returns an error may have posted, unless the error is a known refusal.
        ("send_message", stream(), error("Error: fetch failed"), [LUNCH]),
        ("send_dm", {"to": ["ann lee"]}, error("Error: fetch failed"), [ANN]),
        ("send_message", stream(), error("Error: Posted as message 5. Missing topic"), [LUNCH]),
        ("send_message", stream(), error("Error: Missing topic"), []),
        ("send_message", stream(), error("Feature set 'zulip.messaging' is not enabled"), []),
        # Sending only a file, or editing a message, does not silence prose.
        ("send_message", stream(content="", attachments=[{"file": "a/b"}]), SENT, []),
        ("edit_message", {"message_id": 900}, SENT, []),
    ],
)
async def test_where_a_send_holds_prose(rig, zulip, tool, arguments, answer, held):
    zulip.tools[tool] = lambda given: SENT if given["content"].startswith("Prose") else answer
    send = {"content": "Sent.", **arguments}
    for channel_id, topic in PLACES:
        lines = reply(f"Prose for {channel_id} {topic}", call(f"z--{tool}", **send))
        await rig.turn(zulip, channel_id, lines, threadId=topic)
    assert await rig.drafts() == [f"Prose for {channel_id} {topic}" for channel_id, topic in held]


async def test_a_send_that_repeats_the_prose_is_not_made(rig, zulip):
    first = reply("Noon.", call("think", content="Once more?"))
    again = reply(call("z--send_message", **stream("General", content="Noon.")))
    await rig.turn(zulip, "zulip:general", first, again, threadId="lunch")
    assert said(zulip) == ["Noon."]


async def test_the_host_splits_prose_and_the_server_a_send(mcpl_rig, zulip):
    await mcpl_rig.start(zulip, plugins=["zulip"], settings={"zulip": {"max_message_length": 50}})
    half = "🙂" * 20
    long = f"{half}\n\n{half}!"
    await mcpl_rig.turn(zulip, "zulip:general", long, threadId="lunch")
    await mcpl_rig.turn(
        zulip, "zulip:general", reply(call("z--send_message", **stream(content=long)))
    )
    assert said(zulip) == [half, f"{half}!", long]


async def test_too_small_a_length_stops_start_up(mcpl_rig):
    with pytest.raises(ConfigError, match="max_message_length"):
        await mcpl_rig.start(plugins=["zulip"], settings={"zulip": {"max_message_length": 5}})


async def test_a_burst_goes_at_once_and_the_rest_waits(rig, zulip):
    sends = [call("z--send_message", **stream(content=f"No. {n}")) for n in range(21)]
    rig.model.will(reply(*sends))
    await zulip.hear("zulip:general", "Count.")
    await zulip.until(lambda: len(said(zulip)) >= 20)
    with anyio.move_on_after(0.2):
        await rig.settle()
    assert len(said(zulip)) == 20
