import anyio
import pytest

from host_core import Posted
from host_core.testing import call, reply

ANN, CLUB = "home:dm:42", "home:supergroup:77"
LONG = " ".join(f"🙂{n}" for n in range(750))  # Under the limit in characters, over it in units.


def placing(tg):
    keys = "threadId", "replyToMessageId"
    return [{key: each[key] for key in keys if key in each} for each in tg.publishes]


def assert_split_in_two(parts):
    assert len(parts) == 2 and " ".join(parts) == LONG
    assert 4080 < len(parts[0].encode("utf-16-le")) // 2 <= 4096


@pytest.mark.parametrize(
    ("build", "topic", "expected"),
    [
        ({}, "500", {"replyToMessageId": "612"}),
        ({}, None, {}),
        ({"off": ["topics_by_reply"]}, "500", {}),
        ({"targets": True}, "500", {"threadId": "500"}),
        ({"targets": True}, None, {"threadId": None}),
    ],
)
async def test_every_part_of_an_answer_goes_to_the_asking_topic(tg, build, topic, expected):
    await tg.start(**build)
    await tg.turn(CLUB, LONG, threadId=topic, messageId="612")
    assert placing(tg) == [expected, expected]
    assert_split_in_two([text for _, text in tg.posts])
    assert tg.rig.events(Posted)[0].delivery.placed_by_server == (not expected)


@pytest.mark.parametrize(
    ("chat", "topic", "expected"),
    [(CLUB, "900", [{"replyToMessageId": "900"}]), (CLUB, "news", []), (ANN, "900", [{}])],
)
async def test_another_topic_is_reached_by_its_own_id(tg, chat, topic, expected):
    await tg.start()
    publish = call("channel_publish", content="FYI", channelId=f"telegram:{chat}", threadId=topic)
    await tg.turn(CLUB, reply(publish), threadId="500")
    assert placing(tg) == expected


@pytest.mark.parametrize(
    ("tool", "key"), [("send_message", "message"), ("reply_to_message", "text")]
)
async def test_a_long_send_is_made_in_parts(tg, tool, key):
    await tg.start(tools={tool: "Message sent (message_id 1, chat_id 42)."})
    assert await tg.send(ANN, tool, {"chat_id": 42, "parse_mode": "md", key: LONG})
    assert_split_in_two([each[key] for each in tg.server.calls(tool)])


async def test_a_send_that_would_not_survive_splitting_is_made_whole(tg):
    sends = [
        ("send_message", {"message": LONG, "parse_mode": "Rich_markdown"}),
        ("send_message", {"message": LONG, "format_date": "13/09"}),
        ("send_message", {"message": LONG, "custom_emojis": [{"emoji": "🙂", "id": "1"}]}),
        ("edit_message", {"new_text": LONG}),
        ("send_file", {"caption": LONG}),
    ]
    await tg.start(tools={tool: "Message sent successfully." for tool, _ in sends})
    for tool, arguments in sends:
        await tg.send(ANN, tool, arguments)
    assert [(each["name"], each["arguments"]) for each in tg.server.sent("tools/call")] == sends


async def test_the_eleventh_message_of_a_burst_waits_and_other_chats_do_not(tg):
    await tg.start(tools={"create_poll": "Poll created successfully in chat 42."})
    polls = [call("tg--create_poll", chat_id=42, question=f"{n}?") for n in range(10)]
    await tg.turn(CLUB, reply(*polls), "Asked.")
    assert (len(tg.server.calls("create_poll")), tg.posts) == (10, [(CLUB, "Asked.")])
    with anyio.move_on_after(0.3) as waiting:
        await tg.turn(ANN, "One more")
    assert waiting.cancelled_caught and len(tg.posts) == 1
