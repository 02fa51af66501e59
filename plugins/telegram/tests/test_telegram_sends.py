import json

import anyio
import pytest

from host_core.testing import call, reply

SAVED, ANN, FAMILY = "home:saved", "home:dm:42", "home:group:55"
CLUB, NOTICES = "home:supergroup:77", "home:channel:88"
SENT, ERROR = "Message sent successfully.", "An error occurred (code: GEN-ERR-061)."


def flagged(text):
    return {"content": [{"type": "text", "text": text}], "isError": True}


async def holds(tg, chats, **arguments):
    """Which of these chats' prose one `send_message` holds."""
    arguments |= {"message": "x"}
    return [chat for chat in chats if await tg.send(chat, "send_message", arguments)]


@pytest.mark.parametrize(
    ("chat", "forms"),
    [
        (ANN, [42, "42", "@ann_k", "ANN_K"]),
        (FAMILY, [-55, "-55", 55]),
        (CLUB, [-1000000000077, "-1000000000077", 77, "the_club"]),
        (NOTICES, [-1000000000088, 88]),
        (SAVED, [7, "me"]),
        ("home:dm:123", [123]),
    ],
)
async def test_a_send_holds_the_prose_of_its_own_chat_only(tg, chat, forms):
    await tg.start("home:dm:1", tools={"send_message": SENT})
    for chat_id in forms:
        assert await holds(tg, ["home:dm:1", chat], chat_id=chat_id) == [chat], chat_id


async def test_a_chat_that_cannot_be_told_may_be_any(tg):
    await tg.start("home:group:42", tools={"send_message": SENT})
    for chat_id in "@nobody_known", 42, "", None, True, [42], "9" * 5000:
        assert await holds(tg, [CLUB], chat_id=chat_id) == [CLUB], chat_id


async def test_the_account_chooses_between_two_views_of_one_chat(tg):
    await tg.start(work := "work:dm:42", tools={"send_message": SENT})
    assert await holds(tg, [ANN, work], chat_id=42, account="WORK") == [work]
    assert await holds(tg, [ANN, work], chat_id=42, account="home") == [ANN]
    assert await holds(tg, [ANN, work], chat_id=42) == [ANN, work]
    tg.server.tools["send_message"] = "Message sent (message_id 3, chat_id 42)."
    assert await holds(tg, [ANN, work], chat_id="@nobody_known", account="work") == [work]


async def test_a_send_from_a_mistyped_account_can_be_made_again(tg):
    await tg.start(tools={"send_message": lambda a: SENT if a["account"] == "null" else ERROR})
    tries = [call("tg--send_message", chat_id=42, message="x", account=a) for a in ("hom", "null")]
    await tg.turn(ANN, *map(reply, tries), "Done.")
    assert (len(tg.server.calls("send_message")), tg.posts) == (2, [])


@pytest.mark.parametrize(
    ("answer", "chat"),
    [
        ("Message sent (message_id 3, chat_id 55).", "home:dm:55"),
        ("Message sent (message_ids 3, 4, chat_id -55).", FAMILY),
        ("Message sent (message_id not returned by Telegram, chat_id -1000000000077).", CLUB),
        ({"sent": True, "rich": True, "message_id": 3, "chat_id": -55}, FAMILY),
    ],
)
async def test_a_newer_answer_names_the_chat(tg, answer, chat):
    await tg.start(tools={"send_message": answer})
    assert await holds(tg, ["home:dm:55", FAMILY, CLUB], chat_id="@nobody_known") == [chat]


async def test_a_reply_may_be_in_any_topic_and_a_plain_send_is_in_general(tg):
    await tg.start(
        tools={"send_message": SENT, "reply_to_message": "Replied to message 3 in chat 77."}
    )
    for topic in "500", None:
        answer = {"chat_id": 77, "message_id": 3, "text": "x"}
        assert await tg.send(CLUB, "reply_to_message", answer, topic)
        plain = {"chat_id": 77, "message": "x"}
        assert await tg.send(CLUB, "send_message", plain, topic) == (topic is None)


async def test_a_caption_is_repeated_by_prose_only_where_the_file_may_be(tg):
    await tg.start(tools={"send_file": "File sent to chat 77 from a.pdf."})
    file = {"chat_id": 77, "caption": "Done."}
    assert not await tg.send(CLUB, "send_file", file, "500")
    assert await tg.send(CLUB, "send_file", file | {"topic_id": 500}, "500")
    assert not await tg.send(CLUB, "send_file", {"chat_id": 77, "topic_id": 500}, "500")


async def test_a_send_to_a_broadcast_that_is_only_read_is_not_made(tg):
    await tg.start(tools={"send_message": SENT})
    await tg.server.register({"id": f"telegram:{NOTICES}", "direction": "inbound"})
    assert await holds(tg, [ANN], chat_id=-1000000000088) == []
    assert tg.server.calls("send_message") == []


ANSWERS = {
    "yes": [
        SENT,
        "Replied to message 3 in chat @ann_k.",
        "Message 3 edited.",
        "Scheduled message 9 for 2027-01-01T09:00:00+00:00 in chat 42.",
        "Poll created successfully in chat 42.",
        "File sent to chat 42 from /a.pdf.",
        "File sent to chat 42 from /FLOOD_WAIT_90.",
        "Album sent to chat 42 with 3 files.",
        "Reply to message 3 sent (message_id 4).",
        "Poll created (message_id 4, chat_id @ann_k).",
        "File from /a (1).pdf scheduled for 2027-01-01T09:00:00 (scheduled message_id 4).",
        {"sent": True, "rich": True, "edited_message_id": 3},
    ],
    "no": [
        "Invalid chat_id: 'x (message_id 1).",
        "Error: 'account' is required. Available accounts: home, work",
        "Access to chat '42' is restricted by privacy policy.",
        "format_date '31/02' is not a valid date.",
        "custom_emojis needs plain-text messages.",
        "parse_mode='rich' is not supported for scheduled messages.",
        "Error: Poll must have at least 2 options.",
        "Invalid close_date format.",
        "schedule_date must be in the future.",
        "send_file is disabled until allowed roots are configured.",
        "File not found: a.pdf",
        "Path is outside allowed roots.",
        "Albums must contain between 2 and 10 files.",
        {"sent": False, "reason": "telegram_premium_required"},
        {"error": "unknown_contact", "nothing_sent": True},
        flagged("Error executing tool send_message: 1 validation error for send_messageArguments"),
        flagged("Unknown tool: send_message"),
        "Rate limit exceeded (FloodWait): Telegram requires waiting 90 seconds before repeating",
        flagged("Error executing tool send_message: A wait of 90 seconds is required"),
        "SLOWMODE_WAIT_90",
    ],
    "maybe": [
        ERROR,
        "Something new happened.",
        "",
        "{not JSON",
        json.dumps({"sent": "perhaps"}),
        flagged(SENT),
        flagged("Error executing tool send_message: 1 validation error for send_messageOutput"),
    ],
}


@pytest.mark.parametrize("posted", ANSWERS)
async def test_what_each_answer_proves(tg, posted):
    """The same call again shows what the host believes of the first."""
    await tg.start(tools={"send_message": SENT})
    for number, answer in enumerate(ANSWERS[posted], 100):
        tg.server.tools["send_message"] = answer
        sends = (reply(call("tg--send_message", chat_id=number, message="x")) for _ in "12")
        await tg.turn(ANN, *sends)
        second = tg.rig.model.results()[-1].text
        said = {"yes": "were already posted", "maybe": "may already have been posted"}
        assert next((key for key in said if said[key] in second), "no") == posted, answer


async def test_a_send_that_is_never_answered_holds_its_own_chat_only(tg):
    async def never(_):
        await anyio.sleep_forever()

    tg.server.settings["tool_seconds"] = 0.05
    await tg.start(tools={"send_message": never})
    assert await holds(tg, [FAMILY, ANN], chat_id=42) == [ANN]
