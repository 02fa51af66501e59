"""Each way to reach another circle is closed, and what is hidden seems not to exist."""

import json

import pytest

from host_core import Destination, Limits, NoteSource, Text, Tool, ToolError, TurnEnded
from host_core.testing import call, reply
from support import (
    APART,
    DM,
    STAFF,
    Gate,
    bring_back,
    overhear,
    plugin,
    raising,
    result_in,
    routing,
    seen_in,
    shown,
    take_down,
    working,
)

FETCH = {"read_tools": [{"name": "fetch", "argument": "room"}, {"name": "read", "reads": "all"}]}


@pytest.fixture
async def secrets(rig, chat):
    """A staff turn that has said, called and drafted secrets, and posted one line to the hall."""
    await rig.start(chat, circles=[STAFF], **APART, **FETCH, **routing("hybrid"))
    prose = "SECRET aside\n>>>hall We open late\n>>>nowhere SECRET draft"
    await rig.turn(chat, "staff-1", reply(prose, call("think", content="SECRET")), text="SECRET")
    await rig.turn(chat, "ann", text="SECRET", **DM)


@pytest.mark.parametrize(
    ("tool", "arguments", "hidden", "missing"),
    [
        ("history--read", lambda x: {"id": x}, "m1", "m9999"),
        ("history--extract", lambda x: {"aroundId": x, "allChannels": True}, "m1", "m9999"),
        ("history--extract", lambda x: {"channelId": x}, "staff-1", "staff-9"),
        ("history--stats", lambda x: {"channelId": x}, "#ann", "#zed"),
        ("drafts", lambda x: {"action": "read", "draftIds": [x]}, "d-0000001", "d-0000009"),
        ("drafts", lambda x: {"action": "dismiss", "draftIds": [x]}, "d-0000001", "d-0000009"),
        ("channel_open", lambda x: {"channelId": x}, "staff-1", "staff-9"),
        ("channel_close", lambda x: {"channelId": x}, "ann", "zed"),
        ("channel_acknowledge", lambda x: {"channelId": x, "messageId": "1"}, "ann", "zed"),
        ("chat--fetch", lambda x: {"room": x}, "staff-1", "staff-9"),
    ],
)
async def test_what_is_hidden_looks_like_what_does_not_exist(
    rig, chat, secrets, tool, arguments, hidden, missing
):
    calls = [call(tool, **arguments(each)) for each in (hidden, missing)]
    await rig.turn(chat, "hall", reply(*calls))
    first, second = (each.text for each in rig.model.results()[-2:])
    assert first.replace(repr(hidden), repr(missing)) == second
    assert "SECRET" not in shown(rig)


async def test_only_the_posted_words_cross(rig, chat, secrets):
    assert "We open late" in await seen_in(rig, chat, "hall")
    [match] = json.loads(await result_in(rig, chat, "hall", "history--search", query="open late"))[
        "matches"
    ]
    assert (match["channelId"], match["snippet"]) == ("hall", "We open late")
    whole = await result_in(rig, chat, "hall", "history--read", id=match["id"])
    assert json.loads(whole)["text"] == "We open late"
    assert "SECRET" not in shown(rig)
    assert str((await rig.host.control.context()).messages) == shown(rig)

    in_staff = await result_in(rig, chat, "staff-2", "history--search", query="open late")
    assert len(json.loads(in_staff)["matches"]) == 1
    assert "<own_reply" not in shown(rig)


async def test_words_posted_to_a_hidden_room_are_known_there_alone(rig, chat, secrets):
    post = call("channel_publish", channelId="#ann", content="for Ann")
    await rig.turn(chat, "staff-2", reply(post))
    assert chat.posts[-1] == ("ann", "for Ann")
    assert "for Ann" in await seen_in(rig, chat, "ann", **DM)
    assert "for Ann" not in await seen_in(rig, chat, "hall")
    found = await result_in(rig, chat, "ann", "history--search", query="for Ann")
    await result_in(rig, chat, "hall", "history--read", id=json.loads(found)["matches"][0]["id"])
    assert "for Ann" not in shown(rig)


async def test_lists_and_suggestions_have_only_what_can_be_read(rig, chat, secrets):
    listed = json.loads(await result_in(rig, chat, "hall", "channel_list"))
    assert [each["id"] for each in listed] == ["hall", "yard", "bo", "board"]
    stats = json.loads(await result_in(rig, chat, "hall", "history--stats"))
    assert [each["channelId"] for each in stats["messageCountsAllTime"]] == ["hall"]
    assert json.loads(await result_in(rig, chat, "hall", "drafts", action="list"))["drafts"] == []
    await result_in(rig, chat, "hall", "channel_publish", channelId="staf", content="Hi")
    await rig.turn(chat, "hall", ">>>staf Hi")
    assert "staff-" not in shown(rig)


async def test_unsent_words_stay_in_their_circle(rig, chat, secrets):
    await rig.turn(chat, "hall", ">>>hall {{unsent}}")
    assert "SECRET" not in str(chat.posts[2:])


async def test_a_tool_that_reads_across_rooms_needs_a_turn_that_reads_them_all(rig, chat, other):
    owner = {"name": "owner", "server": "chat", "channel": "ann", "reads": "*"}
    other.tools["read"] = "the other's contents"
    rules = [owner, {"name": "shared", "server": "other"}]
    await rig.start(chat, other, circles=rules, **APART, **FETCH)
    assert "can read only a channel" in await result_in(rig, chat, "hall", "chat--read")
    assert chat.calls("read") == []
    assert await result_in(rig, chat, "ann", "chat--read") == "contents"
    assert await result_in(rig, chat, "hall", "other--read") == "the other's contents"
    assert await result_in(rig, chat, "hall", "chat--fetch", room="yard") == "past of yard"


async def test_a_read_is_refused_if_its_plugin_cannot_say_what_it_reads(rig, chat):
    await rig.start(chat, plugins=[plugin(mcpl_reads=lambda call: raising(KeyError())())], **APART)
    await result_in(rig, chat, "hall", "chat--read")
    assert chat.calls("read") == []


async def test_a_plugins_tool_and_note_have_the_turns_view(rig, chat):
    staff, seen = Destination("chat", "staff-1"), []

    def tools(context):
        async def look(arguments, round):
            entries = await context.history.entries(["m1", "m9999"])
            seen.append(
                (len(entries), context.history.may_read(staff), round.channels.is_open(staff))
            )
            for act in round.channels.open, round.channels.close:
                with pytest.raises(ToolError, match="is not registered"):
                    await act(staff)
            with pytest.raises(ToolError, match="takes no acknowledgements"):
                await round.channels.acknowledge(staff, "1")
            return str(await context.history.feed())

        return [Tool(name="look", description="Looks.", run=look)]

    async def note(turn):
        return f"note for {turn.place.channel_id}"

    mine = plugin(mcpl_tools=tools, mcpl_notes=lambda: [NoteSource("about", note)])
    await rig.start(chat, plugins=[mine], circles=[STAFF])
    await rig.turn(chat, "staff-1", text="SECRET")
    assert "HistoryFeed" in await result_in(rig, chat, "hall", "look")
    assert seen == [(0, False, False)]
    assert "SECRET" not in shown(rig) and "staff" not in shown(rig)
    seen = await seen_in(rig, chat, "staff-1")
    assert seen.rindex("note for staff-1") > seen.index("note for hall")


async def test_notices_stay_with_the_room_that_they_are_about(rig, chat):
    await rig.start(chat, circles=[STAFF], agent={"max_bot_turns": 0})
    await rig.host.speak("staff-1", "SECRET announcement")
    await rig.turn(chat, "staff-2", tags=["chat:mention", "chat:from-bot"])
    await overhear(chat, "staff-2", "SECRET chatter")
    assert "staff" not in await seen_in(rig, chat, "hall")
    seen = await seen_in(rig, chat, "staff-1")
    assert all(each in seen for each in ("announcement", "max_bot_turns", "chatter"))


async def test_a_plugin_can_take_part_of_a_result_out_and_fails_closed(rig, chat):
    def rewrite(call, result):
        return (
            [Text(result.text.removeprefix("past "))] if call.arguments["room"] == "a" else "wrong"
        )

    await rig.start(chat, plugins=[plugin(mcpl_rewrite_result=rewrite)])
    assert await result_in(rig, chat, "hall", "chat--fetch", room="a") == "of a"
    assert "is withheld" in await result_in(rig, chat, "hall", "chat--fetch", room="b")
    assert "past of" not in shown(rig)


async def test_the_parts_of_a_post_that_were_never_sent_do_not_cross(rig, chat):
    def publish(params):
        return chat.answer("channels/publish", params) if len(chat.posts) < 2 else {}

    await rig.start(chat, plugins=[plugin(mcpl_limits=lambda: Limits(length=32))], circles=[STAFF])
    chat.on["channels/publish"] = publish
    parts = [each * 30 for each in "xyz"]
    await result_in(
        rig, chat, "staff-1", "channel_publish", channelId="hall", content=" ".join(parts)
    )
    await result_in(rig, chat, "hall", "history--extract")
    assert [shown(rig).count(each) for each in parts] == [2, 2, 0]


async def test_words_from_the_outbox_cross_when_they_arrive(rig, chat, other):
    await rig.start(chat, other, circles=[STAFF])
    await take_down(rig, other)
    await result_in(rig, chat, "staff-1", "channel_publish", channelId="#lobby", content="Later")
    assert "Later" not in await seen_in(rig, chat, "hall")
    await bring_back(rig, other)
    await other.until(lambda: other.posts)
    await rig.settle()
    assert "Later" in await seen_in(rig, chat, "hall")


async def test_a_note_from_another_circle_does_not_stand_in_for_the_turns_own(rig, chat):
    async def note(turn):
        return "It is raining."

    await rig.start(chat, plugins=[plugin(mcpl_notes=lambda: [NoteSource("sky", note)])], **APART)
    await rig.turn(chat, "ann", **DM)
    assert "It is raining." in await seen_in(rig, chat, "hall")


async def test_a_running_turn_gets_only_its_own_circles_talk(rig, chat):
    await rig.start(chat, circles=[STAFF], agent={"max_concurrent_turns": 2})
    rig.model.will((gate := Gate()).then(working()))
    await chat.hear("hall", "hello")
    await gate.reached.wait()
    await overhear(chat, "staff-2", "SECRET")
    await overhear(chat, "yard", "open talk")
    await chat.hear("staff-1", "hello")
    await rig.until(lambda: rig.events(TurnEnded))
    gate.opened.set()
    await rig.settle()
    assert ("open talk" in shown(rig), "SECRET" in shown(rig)) == (True, False)
