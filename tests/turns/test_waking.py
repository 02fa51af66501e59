import pytest

from host_core import MessageReceived, TurnStarted
from host_core.testing import call, reply
from support import notices, place, plugin


@pytest.mark.parametrize(
    ("tags", "wakes"),
    [
        ([], True),
        (["chat:dm"], True),
        (["chat:ambient", "chat:mention"], True),
        (["chat:reply", "chat:from-human"], True),
        (["chat:reply", "chat:mention", "chat:from-bot"], True),
        (["chat:reply", "chat:from-bot"], False),
        (["chat:reply", "chat:from-agent"], False),
        (["chat:ambient"], False),
        (["chat:reaction"], False),
        (["chat:reaction-remove"], False),
        (["chat:edited", "chat:mention"], False),
        (["chat:deleted"], False),
    ],
)
@pytest.mark.parametrize("pushed", [False, True])
async def test_the_default_rules(rig, chat, tags, wakes, pushed):
    await rig.start(chat)
    await (chat.push("memorable", tags=tags) if pushed else chat.hear("a", "memorable", tags=tags))
    await rig.settle()
    assert len(rig.model.requests) == wakes
    await rig.turn(chat, "b")
    assert "memorable" in rig.model.seen()


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        ({}, True),
        ({"server": "ch*"}, True),
        ({"server": "chat", "channel": "b"}, False),
        ({"author": ["bo", "a?n"]}, True),
        ({"author": "Ann"}, False),
        ({"tags": ["x", "chat:addressed"]}, True),
        ({"tags": "chat:dm"}, False),
    ],
)
async def test_the_first_rule_that_matches_comes_before_plugins(rig, chat, rule, matches):
    rules = [rule | {"action": "never"}, {"action": "now"}]
    await rig.start(chat, wake=rules, plugins=[plugin(mcpl_wake=lambda: "drop")])
    await rig.turn(chat, "a")
    assert [event.action for event in rig.events(MessageReceived)] == [
        "never" if matches else "now"
    ]
    assert len(rig.model.requests) == (not matches)


async def test_a_dropped_message_is_acknowledged_and_never_stored(rig, chat):
    await rig.start(chat, wake=[{"author": "ann", "action": "now"}, {"action": "drop"}])
    assert (await chat.hear("a", "intruder", author={"id": "x", "name": "ann"}))["accepted"]
    await rig.turn(chat, "a", text="welcome")
    await rig.stop()
    stored = (rig.folder / "data" / "history.sqlite3").read_bytes()
    assert (b"welcome" in stored, b"intruder" in stored) == (True, False)


async def test_a_debounced_burst_gets_one_turn(rig, chat):
    await rig.start(chat, wake=[{"action": "debounce", "debounce_seconds": 0.05}])
    await chat.request("channels/incoming", {"messages": [chat.message("a", w) for w in "xy"]})
    await rig.until(lambda: rig.events(TurnStarted))
    await rig.settle()
    assert len(rig.model.requests) == 1
    assert rig.model.seen().count("<chat_message") == 2


async def test_a_debounced_message_waits_until_something_more_urgent_comes(rig, chat):
    await rig.start(chat, wake=[{"tags": "slow", "action": "debounce", "debounce_seconds": 999}])
    await rig.turn(chat, "a", text="no hurry", tags=["slow"])
    assert rig.model.requests == []
    await rig.turn(chat, "a", text="now")
    assert (len(rig.model.requests), "no hurry" in rig.model.seen()) == (1, True)


async def test_a_reaction_that_wakes_the_agent_is_answered_in_its_room(rig, chat):
    await rig.start(chat, wake=[{"action": "now"}])
    await rig.turn(chat, "a", "x", tags=["chat:reaction"])
    assert (chat.posts, await rig.drafts()) == ([("a", "x")], [])


async def test_the_timer_of_skip_reply_wakes_the_agent_at_the_same_place(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "b", reply(call("skip_reply", wake_in_seconds=1)), "time is up")
    await chat.until(lambda: chat.posts)
    assert [turn.place for turn in rig.events(TurnStarted)] == [place("b")] * 2
    assert "timer" in notices(rig)[-1]


async def test_a_rule_sees_the_channel_that_a_push_names_even_if_it_is_unregistered(rig, chat):
    await rig.start(chat, wake=[{"channel": "dm:*", "action": "drop"}])
    await chat.push("intruder", origin={"mcplChannelId": "dm:666"})
    await rig.settle()
    assert rig.events(MessageReceived) == rig.model.requests == []
