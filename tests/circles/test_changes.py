"""New rules, and new knowledge of a channel, cover the past."""

import json
import sqlite3
from contextlib import closing

import pytest

from host_core import Privacy, TurnEnded
from host_core.testing import call, reply
from support import (
    APART,
    DM,
    KEPT_STORES,
    STAFF,
    Gate,
    overhear,
    plugin,
    restore,
    result_in,
    seen_in,
    shown,
)


async def test_a_turn_that_could_read_a_room_is_hidden_with_it_and_comes_back(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "hall", reply(call("think", content="early thought")))
    await overhear(chat, "staff-1", "the code is SECRET")
    await rig.turn(chat, "hall", reply(call("history--search", query="code")), "I cannot say.")

    await rig.reload(chat, circles=[STAFF])
    seen = await seen_in(rig, chat, "hall")
    assert ("early thought" in seen, "I cannot say." in seen, "SECRET" in seen) == (
        True,
        True,
        False,
    )
    found = await result_in(rig, chat, "hall", "history--search", query="cannot say")
    assert len(json.loads(found)["matches"]) == 1
    assert "snippet" in await seen_in(rig, chat, "staff-2")

    await rig.reload(chat)
    assert (await seen_in(rig, chat, "hall")).count("SECRET") == 2
    assert "<own_reply" not in shown(rig)


async def test_what_a_turn_could_not_read_is_not_held_against_it_later(rig, chat):
    await rig.start(chat, circles=[STAFF])
    await overhear(chat, "staff-1", "SECRET")
    await rig.turn(chat, "hall", reply(call("think", content="a public thought")))
    await rig.reload(chat)
    await rig.turn(chat, "hall", reply(call("think", content="a thought that could have read it")))
    await rig.reload(chat, circles=[STAFF, {"name": "board", "channel": "board"}])
    seen = await seen_in(rig, chat, "hall")
    assert ("a public thought" in seen, "could have read" in seen) == (True, False)


async def test_a_room_that_only_a_servers_tool_showed_is_covered_too(rig, chat):
    tools = [{"name": "fetch", "argument": "room"}]
    await rig.start(chat, read_tools=tools)
    await result_in(rig, chat, "hall", "chat--fetch", room="staff-1")
    await rig.reload(chat, read_tools=tools, circles=[STAFF])
    assert "past of staff-1" not in await seen_in(rig, chat, "hall")


async def test_a_room_that_turns_out_to_be_private_takes_its_past_with_it(rig, chat):
    await rig.start(chat, **APART)
    await rig.turn(chat, "hall", reply(call("think", content="early thought")))
    await overhear(chat, "ann", "SECRET with no tag")
    await rig.turn(chat, "hall", reply(call("think", content="SECRET repeated")))
    assert "SECRET repeated" in await seen_in(rig, chat, "ann", **DM)
    seen = await seen_in(rig, chat, "hall")
    assert ("early thought" in seen, "SECRET" in seen) == (True, False)


async def test_an_unfinished_turn_does_not_take_what_it_read_into_new_rules(rig, chat):
    await rig.start(chat)
    await overhear(chat, "staff-1", "the code is SECRET")
    rig.model.will(reply(call("history--search", query="code")), (gate := Gate()).then(""))
    await chat.hear("hall", "the question")
    await gate.reached.wait()
    await rig.stop()
    asked = len(rig.model.requests)
    rig.model.will("The answer.")
    await rig.start(chat, circles=[STAFF])
    await rig.settle()
    assert (len(rig.model.requests) - asked, chat.posts) == (1, [("hall", "The answer.")])
    assert ("the question" in shown(rig), "SECRET" in shown(rig)) == (True, False)
    assert "circles changed" in rig.events(TurnEnded)[-2].error


@pytest.mark.parametrize("kept", KEPT_STORES, ids=lambda path: path.stem)
async def test_rules_cover_a_store_of_each_format(rig, chat, kept):
    restore(kept, rig.folder)
    await chat_with_old_rooms(rig, chat)
    seen = await seen_in(rig, chat, "b")
    assert ("Bring a torch" in seen, "unread chatter" in seen) == (True, True)
    assert [
        each for each in ("launch", "Friday.", "contents", "forty", "'a'") if each in seen
    ] == []
    assert "Friday." not in await result_in(rig, chat, "b", "history--extract")
    seen = await seen_in(rig, chat, "a")
    assert all(each in seen for each in ("launch", "Friday.", "contents"))


async def chat_with_old_rooms(rig, chat):
    chat.channels += [chat.channels[0] | {"id": each} for each in "ab"]
    await rig.start(chat, circles=[{"name": "staff", "channel": "a"}], **APART)


async def test_isolation_hides_an_old_list_that_names_a_private_room(rig, chat):
    family = plugin(mcpl_privacy=lambda channel: Privacy(is_private=channel.id == "ann"))
    await rig.start(chat, plugins=[family])
    assert "#ann" in await result_in(rig, chat, "hall", "channel_list")
    await rig.reload(chat, **APART)
    assert "#ann" not in await seen_in(rig, chat, "hall")


async def test_private_messages_that_format_4_left_waiting_stay_private(rig, chat):
    restore(KEPT_STORES[3], rig.folder)
    waiting = {
        (None, None): {"tags": ["chat:private"]},
        (None, "bo"): {"tags": ["chat:private"]},
        (None, "cy"): {"metadata": {"mcplChannelId": "staff-9"}},
        ("ann", "ann"): {"tags": ["chat:private", "chat:system"]},
    }
    with closing(sqlite3.connect(rig.folder / "data" / "history.sqlite3")) as db, db:
        for (channel_id, author), details in waiting.items():
            message_id = db.execute(
                "INSERT INTO messages (kind, time, server_id, channel_id, author_id, author_name, "
                "content, details) SELECT kind, time, 'chat', ?, ?, '', ?, ? FROM messages LIMIT 1",
                (channel_id, author, '[{"text":"SECRET","type":"text"}]', json.dumps(details)),
            ).lastrowid
            db.execute("INSERT INTO decisions VALUES (?, 'now', 'kernel', NULL)", (message_id,))
            wake = "NULL, 'message', ?, 'chat', NULL, NULL, NULL, 0, 0, NULL"
            db.execute(f"INSERT INTO waiting VALUES ({wake})", (message_id,))
    home = {"home": {"server": "chat", "channel": "hall"}}
    await rig.start(chat, circles=[STAFF], agent=home, **APART)
    await rig.settle()
    assert [rig.model.seen(n).count("SECRET") for n in range(4)] == [1] * 4
    assert "SECRET" not in await seen_in(rig, chat, "hall")


async def test_private_events_with_no_author_are_kept_from_each_other(rig, chat):
    await rig.start(chat, **APART)
    for text in "first SECRET", "second":
        await chat.push(text, **DM)
        await rig.settle()
    assert ("second" in shown(rig), "SECRET" in shown(rig)) == (True, False)


@pytest.mark.parametrize("rules_at_first", [[STAFF], []])
async def test_words_posted_to_a_room_go_with_it_if_it_turns_out_private(rig, chat, rules_at_first):
    await rig.start(chat, circles=rules_at_first, **APART)
    await result_in(rig, chat, "staff-1", "channel_publish", channelId="ann", content="SECRET")
    await rig.reload(chat, circles=[STAFF], **APART)
    await rig.turn(chat, "yard")
    assert "SECRET" in await seen_in(rig, chat, "ann", **DM)
    await result_in(rig, chat, "hall", "history--extract")
    assert "SECRET" not in shown(rig)
