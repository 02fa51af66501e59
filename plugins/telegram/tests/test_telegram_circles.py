"""Which chats are kept apart, and which calls a turn may make from where."""

import pytest

from host_core.testing import call, reply

ANN, CLUB, FAMILY = "home:dm:42", "home:supergroup:77", "home:group:55"
APART = {"privacy": {"isolate_private_rooms": True}}


async def is_made(tg, chat, tool, **arguments):
    before = len(tg.server.calls(tool))
    await tg.turn(chat, reply(call(f"tg--{tool}", **arguments)), "")
    tg.rig.model.script.clear()
    return len(tg.server.calls(tool)) > before


async def register(tg, chat, **metadata):
    descriptor = {"id": f"telegram:{chat}", "type": "telegram", "label": chat, "metadata": metadata}
    await tg.server.request("channels/changed", {"added": [descriptor]})


async def test_only_a_group_that_has_always_had_a_username_is_public(tg):
    await tg.start(**APART)
    inferred, closed, opened = "home:supergroup:1", "home:supergroup:2", "home:channel:88"
    await register(tg, closed, username="open_for_now")
    chats = [ANN, "home:saved", FAMILY, inferred, closed, opened]
    for chat in chats:
        await tg.turn(chat, text=f"said in {chat}.")

    async def heard_in_public():
        await tg.turn(CLUB)
        return [chat for chat in chats if f"said in {chat}." in tg.rig.model.seen()]

    assert await heard_in_public() == [closed]
    await register(tg, closed)
    await register(tg, inferred, username="was_public")
    await register(tg, opened, username="now_public")
    assert await heard_in_public() == [inferred]


async def test_a_turn_reads_only_its_own_chats_but_posts_anywhere(tg):
    cases = [
        *((ANN, "get_history", {"chat_id": id}, True) for id in (42, "42", "@ann_k")),
        (ANN, "get_history", {"chat_id": f"telegram:{CLUB}"}, True),
        *((ANN, "get_history", {"chat_id": id}, False) for id in ("+42", "me", "@unknown", -55)),
        (CLUB, "get_history", {"chat_id": 42}, False),
        (CLUB, "forward_message", {"from_chat_id": 42, "to_chat_id": 77, "chat_id": 77}, False),
        (ANN, "forward_message", {"from_chat_id": 42, "to_chat_id": -55}, True),
        (ANN, "search_global", {"chat_id": 42}, False),
        (ANN, "new_tool", {"chat_id": 42}, False),
        (CLUB, "get_me", {}, True),
        (CLUB, "send_message", {"chat_id": "@stranger", "message": "Hi"}, True),
        (CLUB, "send_message", {"chat_id": "my sister", "message": "Hello"}, False),
    ]
    await tg.start(tools={tool: "Message sent successfully." for _, tool, _, _ in cases}, **APART)
    for chat, tool, arguments, expected in cases:
        assert await is_made(tg, chat, tool, **arguments) == expected, (tool, arguments)


async def test_a_read_must_name_one_of_several_accounts(tg):
    await tg.start("work:dm:42", tools={"get_history": "[]"}, **APART)
    for account, expected in ("HOME", True), ("work", False), (None, False):
        assert await is_made(tg, ANN, "get_history", chat_id=42, account=account) == expected


@pytest.mark.parametrize(
    "tables", [APART, {"circles": [{"name": "family", "channel": f"telegram:{FAMILY}"}]}]
)
async def test_a_late_transcript_stays_with_its_chat(tg, tables):
    tg.server.manifest["pushEvents"] = True
    tg.server.manifest["featureSets"]["telegram.transcripts"] = {"uses": ["pushEvents"]}
    await tg.start(**tables)
    for text, event_id in ("at eight", "transcript:-55:8:telegram:1"), ("at nine", "other"):
        await tg.server.push(text, featureSet="telegram.transcripts", eventId=event_id)
    await tg.rig.settle()
    for chat, expected in (CLUB, []), (FAMILY, ["at eight"]):
        await tg.turn(chat)
        assert [each for each in ("at eight", "at nine") if each in tg.rig.model.seen()] == expected
