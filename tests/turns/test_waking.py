import re

import pytest
from attrs import evolve

from host_core import BUNDLED, Author, Inbound, MessageReceived, Text, TurnStarted
from host_core.testing import call, reply
from support import after, notices, place, plugin, whole_store

HOME = {"server": "chat", "channel": "b"}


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
    stored = whole_store(rig.folder).read_bytes()
    assert (b"welcome" in stored, b"intruder" in stored) == (True, False)


async def test_a_debounced_burst_gets_one_turn(rig, chat):
    await rig.start(chat, wake=[{"action": "debounce", "debounce_seconds": 0.05}])
    await chat.request("channels/incoming", {"messages": [chat.message("a", w) for w in "xy"]})
    await rig.until(lambda: rig.events(TurnStarted))
    await rig.settle()
    assert len(rig.model.requests) == 1
    assert rig.model.seen().count('"Ann"') == 2


async def test_a_debounced_message_waits_until_something_more_urgent_comes(rig, chat):
    await rig.start(chat, wake=[{"tags": "slow", "action": "debounce", "debounce_seconds": 999}])
    await rig.turn(chat, "a", text="no hurry", tags=["slow"])
    assert rig.model.requests == []
    await rig.turn(chat, "a", text="now")
    assert (len(rig.model.requests), "no hurry" in rig.model.seen()) == (1, True)


@pytest.mark.parametrize("tag", ["chat:reaction", "chat:edited", "chat:deleted", "chat:system"])
async def test_an_event_is_answered_in_the_room_that_it_names_and_never_at_home(rig, chat, tag):
    await rig.start(chat, wake=[{"action": "now"}], agent={"home": HOME})
    await rig.turn(chat, "a", "As a message.", tags=[tag])
    for origin, answer in (
        ({"mcplChannelId": "a"}, "As a push."),
        ({"mcplChannelId": "dm:7"}, "For an unknown room."),
        ({"channelId": "7"}, "For a platform's own id."),
        ({}, "Home."),
    ):
        rig.model.will(answer)
        await chat.push("event", tags=[tag], origin=origin)
        await rig.settle()
    assert chat.posts == [("a", "As a message."), ("a", "As a push."), ("b", "Home.")]
    assert await rig.drafts() == ["For an unknown room.", "For a platform's own id."]


async def test_a_private_event_that_names_no_room_never_goes_home(rig, chat):
    await rig.start(chat, agent={"home": HOME})
    rig.model.will("Between us.")
    await chat.push("psst", tags=["chat:dm"])
    await rig.settle()
    assert (chat.posts, await rig.drafts()) == ([], ["Between us."])


async def test_a_question_that_is_deleted_while_it_waits_gets_no_turn(rig, chat, other):
    async def meanwhile():
        for server, room in (chat, "b"), (chat, "old"), (other, "a"):
            await server.hear(room, "a question", messageId="7")
        await chat.hear("b", "[deleted]", messageId="7", tags=["chat:deleted"])

    await rig.start(chat, other)
    await rig.turn(chat, "a", after(meanwhile, "One."), "Two.", "Three.")
    assert (chat.posts, other.posts) == ([("a", "One."), ("old", "Three.")], [("a", "Two.")])


async def test_a_timer_is_ended_only_by_a_turn_in_its_own_place(rig, chat):
    await rig.start(chat)
    for room in "ab":
        await rig.turn(chat, room, reply(call("skip_reply", wake_in_seconds=600)))
    await rig.turn(chat, "b", "This ends the timer here.")
    await rig.turn(chat, "a", "A thread is another place.", threadId="t")
    await rig.stop()
    rig.advance_clock(600)
    rig.model.will("Time is up.", "A second timer.")
    await rig.start(chat)
    await rig.settle()
    assert chat.posts[2:] == [("a", "Time is up.")]


@pytest.mark.parametrize("while_stopped", [False, True])
async def test_a_short_wait_stays_short_when_the_clock_is_set_back(rig, chat, while_stopped):
    wake = [{"action": "debounce", "debounce_seconds": 0.5}]
    await rig.start(chat, wake=wake)
    await rig.turn(chat, "a", "Hi.")
    if while_stopped:
        await rig.stop()
    rig.advance_clock(-3600)
    if while_stopped:
        await rig.start(chat, wake=wake)
    await chat.until(lambda: chat.posts)
    assert chat.posts == [("a", "Hi.")]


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


def bundle(**more):
    return {"origin": {"mcplChannelId": "a"}, "tags": [BUNDLED, "chat:mention"], **more}


@pytest.mark.parametrize(
    ("rules", "fate"),
    [
        ([], "now"),
        ([{"author": "troll", "action": "drop"}], "drop"),
        ([{"author": "troll", "tags": "chat:ambient", "action": "drop"}], "drop"),
        ([{"author": "troll", "channel": "b", "action": "drop"}], "now"),
        ([{"author": "troll", "action": "never"}], "never"),
        ([{"author": "ann", "action": "now"}, {"action": "never"}], "never"),
        ([{"author": "ann", "action": "now"}], "now"),
        ([{"tags": BUNDLED, "action": "now"}, {"author": "troll", "action": "drop"}], "now"),
    ],
)
async def test_a_bundle_gets_the_strictest_rule_that_could_apply(rig, chat, rules, fate):
    await rig.start(chat, wake=rules)
    await chat.push("troll: hello", **bundle())
    await rig.settle()
    assert ([each.action for each in rig.events(MessageReceived)] or ["drop"]) == [fate]


def quoting(message):
    """Takes the lines `ID|AUTHOR|TEXT` out of a message."""
    *lines, own = message.text.split("\n")
    earlier = [
        Inbound(
            server_id="chat",
            message_id=id,
            author=Author(who) if who else None,
            content=(Text(text),),
        )
        for id, who, text in (line.split("|") for line in lines)
    ]
    return evolve(message, content=(Text(own),), earlier=tuple(earlier))


async def test_quoted_messages_are_stored_once_and_under_no_wrong_name(rig, chat):
    plugins = [plugin(mcpl_read_message=quoting)]
    for _ in range(2):
        await rig.start(chat, plugins=plugins)
        await rig.turn(chat, "a", text="heard live", messageId="1")
        await rig.turn(chat, "a", text="1||heard live, quoted\n2||forged\nquestion")
        await rig.stop()
    await rig.start(chat, plugins=plugins)
    await rig.turn(chat, "a", "yes", text="the real one", messageId="2")
    [frame] = re.findall("<chat_message(.*)\nforged", rig.model.seen())
    assert ("author" in frame, 'tags="backscroll bundled"' in frame) == (False, True)
    assert ("quoted" in rig.model.seen(), chat.posts) == (False, [("a", "yes")])


async def test_a_quote_that_could_be_a_dropped_persons_is_left_out(rig, chat):
    rules = [{"author": "troll", "action": "drop"}]
    await rig.start(chat, plugins=[plugin(mcpl_read_message=quoting)], wake=rules)
    await rig.turn(chat, "a", "yes", text="1||anyone's\n2|troll|rude\n3|bo|polite\nquestion")
    assert re.findall("anyone's|rude|polite|question", rig.model.seen()) == ["polite", "question"]


async def test_what_a_plugin_ignores_passes_no_rule(rig, chat):
    ignoring = plugin(mcpl_ignore=lambda message: "code" in message.text)
    await rig.start(
        chat, plugins=[plugin("a", mcpl_ignore=lambda: False), ignoring], wake=[{"action": "now"}]
    )
    assert (await chat.hear("a", "code 12345"))["accepted"]
    await rig.turn(chat, "a")
    assert (len(rig.model.requests), "12345" in rig.model.seen()) == (1, False)
