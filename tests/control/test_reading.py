"""The operator reads rooms, conversations, history, summaries and rights through `Control`."""

import pytest

from host_core import (
    Destination,
    HistoryQuery,
    HistoryScope,
    HostError,
    Person,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    control_client,
    text_of,
)
from host_core.testing import StandInServer, call, channel, reply
from support import (
    APART,
    DM,
    KEPT_STORES,
    STAFF,
    A,
    overhear,
    owner_only,
    past,
    place,
    restore,
    routing,
)


def texts(transcript):
    return [text_of(message.content) for message in transcript.messages]


async def test_rooms_come_with_their_circles_and_the_latest_first(rig, remote):
    ids = "hall", "quiet", "ann", "staff-1", "gone"
    await rig.start(chat := StandInServer("chat", [*map(channel, ids)]), circles=[STAFF], **APART)
    await overhear(chat, "gone", "first")
    await rig.turn(chat, "ann", "Safe with me.", **DM)
    await overhear(chat, "staff-1", "rota")
    await overhear(chat, "hall", "last")
    await chat.request("channels/changed", {"removed": ["gone"]})
    await rig.stop()
    rooms = {each.channel_id: each for each in await remote.rooms()}
    assert [(name, each.latest and each.latest.text) for name, each in rooms.items()] == [
        ("hall", "last"),
        ("staff-1", "rota"),
        ("ann", "Safe with me."),
        ("gone", "first"),
        ("quiet", None),
    ]
    assert (rooms["hall"].circle, rooms["hall"].reads) == ("shared", ("shared",))
    assert (rooms["staff-1"].circle, rooms["staff-1"].reads) == ("staff", ("shared", "staff"))
    assert rooms["ann"].reads == ("private:chat:ann", "shared")
    assert (rooms["ann"].is_private, rooms["gone"].label) == (True, "#gone")


async def test_events_with_no_channel_are_a_room_of_their_server(rig, chat, remote):
    await rig.start(chat)
    rig.model.will("Nobody to tell.")
    await chat.push("tick")
    await rig.settle()
    room = (await remote.rooms())[0]
    assert (room.server_id, room.channel_id, room.reads) == ("chat", None, ("*",))
    assert texts(await remote.transcript("chat", None)) == ["tick", "Nobody to tell."]


async def test_a_transcript_has_reasoning_calls_and_what_became_of_the_words(rig, chat, control):
    await rig.start(chat)
    await rig.turn(
        chat, "a", reply(Thinking("p", {"text": "Hmm."}), call("chat--read")), "Found.", text="Look"
    )
    await control().speak(A, "By the way.")
    question, look, answer, spoken = (await control().transcript("chat", "a")).messages
    assert (question.kind, question.content, question.place) == (
        "heard",
        (Text("Look"),),
        place("a"),
    )
    assert [type(each) for each in look.content] == [Thinking, ToolCall, ToolResult]
    assert (look.content[2].text, look.posts) == ("contents", ())
    assert (look.answering, answer.answering) == (question.id, question.id)
    assert [(each.text, each.state) for each in answer.posts] == [("Found.", "delivered")]
    assert (spoken.kind, spoken.content, spoken.turn_id) == ("said", (Text("By the way."),), None)


async def test_held_words_and_words_for_another_room_are_beside_their_question(rig, chat, remote):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", ">>#b Over here.", text="Tell b")
    await rig.turn(chat, "a", "No target.", text="Again")
    here, there = [(await remote.transcript("chat", each)).messages for each in "ab"]
    posts = [(p.text, p.state) for each in here for p in each.posts]
    assert posts == [("Over here.", "delivered"), ("No target.", "bounced")]
    assert [each.id for each in there] == [here[1].id]


@pytest.mark.parametrize("has_imported", [False, True])
async def test_pages_show_each_message_once(rig, chat, remote, has_imported):
    await rig.start(chat)
    for n in range(3):
        await rig.turn(chat, "a", reply(f"s{n}", call("chat--read")), "NO_REPLY", text=f"q{n}")
        await overhear(chat, "b", "elsewhere")
    if has_imported:
        await rig.host.control.import_messages([past("long ago", channel_id="a")])
    whole = await remote.transcript("chat", "a")
    expected = [each for n in range(3) for each in (f"q{n}", f"s{n}", "NO_REPLY")]
    assert (texts(whole), whole.earlier) == (["long ago"] * has_imported + expected, None)
    for limit in 1, 2, 5:
        seen = [*(page := await remote.transcript("chat", "a", limit=limit)).messages]
        while page.earlier:
            page = await remote.transcript("chat", "a", limit=limit, before=page.earlier)
            seen += page.messages
        assert sorted(each.id for each in seen) == sorted(each.id for each in whole.messages)
    middle = await remote.transcript("chat", "a", limit=2, around=whole.messages[-6].id)
    assert texts(middle) == ["s0", "q1", "s1", "NO_REPLY"]


@pytest.mark.parametrize("ranked", [False, True])
async def test_a_search_can_be_made_as_seen_from_a_room(rig, chat, remote, ranked):
    await rig.start(chat, **APART)
    await overhear(chat, "a", "lemon cake")
    await rig.turn(chat, "b", text="lemon secret", **DM)
    await rig.stop()

    async def find(scope=None, **more):
        if ranked:
            page = await remote.recall("any lemons?", scope, **more)
        else:
            page = await remote.search(HistoryQuery("lemon"), scope, **more)
        return sorted(each.text for each in page.entries)

    assert await find() == await find(seen_from=place("b")) == ["lemon cake", "lemon secret"]
    assert await find(seen_from=A) == await find(seen_from=Destination("x", "y")) == ["lemon cake"]
    assert await find(HistoryScope(channel_id="b")) == ["lemon secret"]
    assert await find(HistoryScope(channel_id="b"), seen_from=A) == []


@pytest.mark.slow
async def test_summaries_name_their_circles(rig, chat, remote):
    await rig.start(chat, model={"context_tokens": 12_000, "max_output_tokens": 1000}, **APART)
    rig.model.summary = "They talked."
    for room, more in ("b", DM), ("a", {}):
        before = len(rig.model.summaries)
        while len(rig.model.summaries) == before:
            await rig.turn(chat, room, "Noted.", text="Some words. " * 100, **more)
    found = [(each.circles, each.text) for each in await remote.summaries()]
    assert found == [(("shared",), "They talked."), (("private:chat:b",), "They talked.")]
    assert [each.circles for each in await remote.summaries(offset=1)] == [("private:chat:b",)]


async def test_the_rights_of_each_group(rig, chat, control):
    settings = owner_only("ask", tools="chat--send")
    settings["permissions"].append({"elsewhere": True, "action": "deny"})
    await rig.start(chat, **settings)
    owner, others = await control().rights()
    assert (owner.name, owner.members, others.name) == ("owner", (Person("chat", "olga"),), None)
    assert [[rule.number for rule in each.rules] for each in (owner, others)] == [[0, 1, 2], [1, 2]]
    assert (owner.tools["chat--send"], owner.elsewhere) == ("allow", "allow")
    assert (others.tools["chat--send"], others.tools["chat--read"]) == ("ask", "allow")
    assert others.elsewhere == "deny"


async def test_reading_needs_no_host_no_store_and_no_secrets(tmp_path):
    (path := tmp_path / "mcpl-host.toml").write_text(
        'agent.name = "wren"\npermissions = [{ elsewhere = true, action = "ask" }]\n'
        '[model]\nprovider = "p"\nname = "${UNSET}"\napi_key = "${UNSET}"\n'
        'fallbacks = [{ provider = "p", name = "spare" }]'
    )
    control = control_client(path)
    status = await control.status(brief=True)
    assert (status.name, status.models) == ("wren", ("p/${UNSET}", "p/spare"))
    assert [(each.tools, each.elsewhere) for each in await control.rights()] == [({}, "ask")] * 2
    assert await control.rooms() == await control.summaries() == []
    assert (await control.transcript("chat", "a")).messages == ()
    assert (await control.search(HistoryQuery("x"))).entries == ()
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("kept", KEPT_STORES[3:], ids=lambda path: path.stem)
async def test_a_released_store_is_read_without_upgrading_it(rig, remote, kept):
    restore(kept, rig.folder)
    rooms = [each for each in await remote.rooms() if each.latest]
    assert rooms
    for room in rooms:
        messages = (await remote.transcript(room.server_id, room.channel_id)).messages
        assert room.latest.id in [each.id for each in messages]
    assert (await remote.search(HistoryQuery("e"), seen_from=A)).entries
    assert {each.circles for each in await remote.summaries()} <= {("shared",)}


async def test_wrong_arguments_name_their_cause(rig, chat, remote):
    await rig.start(chat)
    with pytest.raises(ValueError, match="limit must be from 1"):
        await remote.transcript("chat", "a", limit=0)
    with pytest.raises(ValueError, match="no page"):
        await remote.summaries(offset=1 << 70)
    with pytest.raises(HostError, match="there is no message 'm99'"):
        await remote.transcript("chat", "a", around="m99")
    with pytest.raises(HostError, match="query is empty"):
        await remote.search(HistoryQuery(""))
    assert (await remote.transcript("\ud83d", "\0")).messages == ()


async def test_a_brief_status_has_costs_and_no_tokens(rig, chat, remote):
    await rig.start(chat)
    await rig.turn(chat, "a", "Hello.")
    whole, brief = await remote.status(), await remote.status(brief=True)
    assert (len(whole.tokens), brief.tokens, brief.costs) == (1, (), whole.costs)


@pytest.mark.parametrize("kept", [None, *KEPT_STORES[3:]], ids=lambda path: path and path.stem)
async def test_a_dry_run_of_forgetting_changes_no_store(rig, remote, kept):
    def stored():
        return [each.read_bytes() for each in rig.folder.glob("data/history.sqlite3")]

    if kept:
        restore(kept, rig.folder)
    before = stored()
    report = await remote.forget(server_id="chat", channel_id="a", dry_run=True)
    assert (stored(), bool(report.messages)) == (before, bool(kept))
    erased = await remote.forget(server_id="chat", channel_id="a")
    assert (erased.messages, erased.turns) == (report.messages, report.turns)
