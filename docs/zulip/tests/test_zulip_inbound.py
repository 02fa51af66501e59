import pytest

from host_core import MessageReceived

HEADER = "[10:02 id=77] [#general > lunch] Ann Lee (mention): "
NOTE = "<system>Direct message from Ann Lee.</system>"


async def push(rig, zulip, channel_id, topic, text="hello", **origin):
    """Pushes a mention in a closed channel, with its thread in `topic` and not in `threadId`."""
    rig.model.will("Noon.")
    origin |= {"mcplChannelId": channel_id, "messageId": "77", "topic": topic}
    await zulip.push(text, featureSet="zulip.messaging", origin=origin, tags=["chat:mention"])
    await rig.settle()


def heard(rig):
    return rig.events(MessageReceived)[-1].message


async def test_a_push_is_answered_in_its_topic(rig, zulip):
    await push(rig, zulip, "zulip:general", "lunch", HEADER + "When?", attributionHeader=HEADER)
    assert heard(rig).text == "When?"
    assert [(each["to"], each["topic"]) for each in zulip.calls("send_message")] == [
        ("general", "lunch")
    ]
    assert zulip.posts == []


async def test_without_the_quirk_the_server_picks_the_topic(mcpl_rig, zulip):
    zulip.settings["disable_quirks"] = ["topic_as_thread"]
    await mcpl_rig.start(zulip, plugins=["zulip"])
    await push(mcpl_rig, zulip, "zulip:general", "lunch")
    assert (zulip.calls("send_message"), zulip.posts) == ([], [("zulip:general", "Noon.")])


@pytest.mark.parametrize(
    ("channel_id", "topic"),
    [("zulip:dm:7", ""), ("zulip:dm:7+42", "x"), ("zulip:general", None), ("zulip:general", 5)],
)
async def test_a_dm_or_a_push_with_no_topic_is_answered_by_publish(rig, zulip, channel_id, topic):
    await push(rig, zulip, channel_id, topic)
    assert heard(rig).place.thread_id is None
    assert zulip.posts == [(channel_id, "Noon.")]


async def test_an_edit_is_filed_under_its_topic(rig, zulip):
    metadata = {"topic": "lunch", "attributionHeader": f"[edited] {HEADER}"}
    edit = {"messageId": "edit:77:1.1", "tags": ["chat:edited"], "metadata": metadata}
    await rig.turn(zulip, "zulip:general", text=f"[edited] {HEADER}At one?", **edit)
    assert (heard(rig).place.thread_id, heard(rig).text) == ("lunch", "At one?")


@pytest.mark.parametrize(
    ("header", "sent", "kept"),
    [
        (HEADER, [HEADER + "When?", "[attachments: 1]"], ["When?", "[attachments: 1]"]),
        (HEADER, [NOTE, HEADER + "When?"], [NOTE, "When?"]),
        (HEADER, [HEADER + HEADER, HEADER + "a log"], [HEADER, HEADER + "a log"]),
        (HEADER.rstrip(), [HEADER.rstrip()], []),
        (HEADER, ["See " + HEADER], ["See " + HEADER]),
        (None, [HEADER + "quoted"], [HEADER + "quoted"]),
    ],
)
async def test_only_the_servers_own_header_is_stripped(rig, zulip, header, sent, kept):
    content = [{"type": "text", "text": text} for text in sent]
    await rig.turn(zulip, "zulip:general", content=content, metadata={"attributionHeader": header})
    assert [block.text for block in heard(rig).content] == kept
