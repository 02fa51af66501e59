"""Forgetting a person, a room, a message, and what is deleted or old."""

import pytest

from host_core import HostError, ModelError, ModelReply, NoteSource, Text, Thinking, TurnEnded
from host_core.testing import call, reply
from support import (
    APART,
    BO,
    DM,
    Gate,
    ask,
    files_with,
    found,
    overhear,
    owner_only,
    past,
    plugin,
    result_in,
    routing,
    seen_in,
    shown,
)

SECRET = "I live at XYLOPHONE row"
SMALL = {"model": {"context_tokens": 9000, "max_output_tokens": 500}}
DELETED = {"tags": ["chat:deleted"], "author": None}


async def forget_bo(rig, **more):
    return await rig.host.control.forget(server_id="chat", author_id="bo", **more)


async def assert_gone(rig, chat, word="XYLOPHONE"):
    assert files_with(rig, word) == []
    assert word not in await seen_in(rig, chat, "hall")


@pytest.mark.parametrize("is_running", [True, False])
async def test_a_persons_words_leave_every_copy_and_other_peoples_stay(
    rig, chat, is_running, monkeypatch
):
    monkeypatch.setattr("host_core.search.index.BATCH_MESSAGES", 2)
    settings = {
        "plugins": ["scripts"],
        **routing("hybrid"),
        **owner_only("ask", tools="chat--wipe"),
    }
    chat.tools |= {"read": f'{{"text": "Bo:\\n{SECRET}"}}', "wipe": ""}
    await rig.start(chat, **settings)
    thought = Thinking("scripted", {"text": "so, xylophone"})
    words = Text(f'You said "{SECRET}". Noted\n>>>#nowhere a xylophone draft')
    first = ModelReply(
        (thought, words, call("think", content="Xylophone!"), call("chat--wipe", at="xylophone"))
    )
    await rig.turn(chat, "hall", first, text=SECRET, messageId="7", **BO)
    await rig.turn(
        chat, "hall", text="now XYLOPHONE lane", messageId="7", tags=["chat:edited"], author=None
    )
    await overhear(
        chat, "hall", f"> {SECRET}\nSo do I", metadata={"replyTo": "7", "quoted": SECRET}
    )
    await rig.host.control.import_messages([past("an old xylophone")])
    script = 'print(str(await tools["history--search"]({"query": "row"})).split("live at")[1][:11])'
    calls = (
        call("history--search", query="live"),
        call("chat--read"),
        call("code_execution", code=script),
    )
    await rig.turn(chat, "yard", reply(*calls), "It is private.", text="Where does Bo live?")
    assert ["XYLOPHONE" in each.text for each in rig.model.results()[-3:]] == [True] * 3

    if not is_running:
        await rig.stop()
    planned = await forget_bo(rig, dry_run=True)
    assert (planned.messages, planned.examples[-1].text, bool(files_with(rig, "xylophone"))) == (
        2,
        SECRET,
        True,
    )
    assert (await forget_bo(rig)).unfinished == ()
    assert files_with(rig, "xylophone") == []
    if not is_running:
        await rig.start(chat, **settings)
    await rig.turn(chat, "hall", text=SECRET, messageId="7", **BO)
    await rig.turn(chat, "hall", text="XYLOPHONE again", messageId="7", tags=["chat:edited"], **BO)
    assert (
        await rig.host.control.import_messages(
            [past("an old xylophone"), past("another xylophone")]
        )
        == 0
    )
    await assert_gone(rig, chat)
    assert all(
        each in shown(rig) for each in ("Noted", "So do I", "Where does Bo live?", "It is private.")
    )
    assert (await rig.drafts(), await rig.host.control.approvals()) == ([], [])
    assert (
        "xylophone"
        not in str(
            [await rig.host.control.context("Where does"), await rig.host.control.events()]
        ).lower()
    )
    assert "I am back" in await seen_in(rig, chat, "hall", text="I am back", **BO)


async def test_a_room_goes_with_all_that_the_agent_did_there(rig, chat):
    await rig.start(chat)
    await rig.turn(
        chat,
        "hall",
        reply(
            call(
                "channel_publish",
                channelId="bo",
                content="Shall I keep the xylophone for you until Friday?",
            )
        ),
    )
    await rig.turn(
        chat,
        "bo",
        reply("A xylophone!", call("think", content="xylophone")),
        "Bye",
        **BO,
        threadId="t",
    )
    await rig.host.speak("bo", "xylophone")
    rig.model.will((gate := Gate()).then("xylophone"))
    await chat.hear("bo", "xylophone?")
    await gate.reached.wait()
    await chat.hear("bo", "a waiting xylophone")
    report = await rig.host.control.forget(server_id="chat", channel_id="bo")
    await rig.settle()
    assert (report.turns, (await rig.host.control.status()).turns) == (2, ())
    await assert_gone(rig, chat, "xylophone")
    assert "Bye" not in await seen_in(rig, chat, "bo")
    assert "channel 'bo'" in shown(rig)


async def test_single_messages_are_named_by_either_id(rig, chat):
    await rig.start(chat)
    await overhear(chat, "hall", "one xylophone", "kept")
    await rig.turn(chat, "yard", "A planted policy", text="two xylophones", messageId="same")
    await overhear(chat, "bo", "also kept", messageId="same")
    [mine], [theirs] = [
        (await ask(rig, chat, "search", query=q))["matches"] for q in ("planted", "one xylo")
    ]
    for wrong, error in ("same", "several channels"), ("m999", "no message"):
        with pytest.raises(HostError, match=error):
            await rig.host.control.forget(message_ids=[theirs["id"], wrong])
    await rig.host.control.forget(message_ids=[mine["id"], theirs["id"]])
    assert (await found(rig, chat, "xylophone"), await found(rig, chat, "policy")) == (
        ["two xylophones"],
        [],
    )
    assert len(await found(rig, chat, "kept")) == 2


@pytest.mark.parametrize(
    "what", [{}, {"author_id": "bo"}, {"server_id": "chat"}, {"server_id": "chat", "author_id": ""}]
)
async def test_a_call_that_names_nothing_forgets_nothing(rig, chat, what):
    await rig.start(chat)
    with pytest.raises(ValueError):
        await rig.host.control.forget(**what)


async def fill(rig, chat, channel_id, turns, **more):
    for n in range(turns):
        await rig.turn(chat, channel_id, "Yes", text=f"filler-{n} " + "plain words " * 300, **more)


async def test_summaries_that_covered_them_are_written_again_even_after_an_outage(rig, chat):
    async def repeating():
        source = str(rig.model.summaries[-1].messages)
        return " ".join(["Summary:", *(w for w in ("XYLOPHONE", "TRUMPET") if w in source)])

    rig.model.summary = repeating
    await rig.start(chat, **SMALL, **APART)
    await rig.turn(chat, "hall", text=SECRET, **BO)
    await rig.turn(chat, "hall", text="I play the TRUMPET")
    await fill(rig, chat, "bo", 8, **DM)
    await fill(rig, chat, "hall", 8)
    assert "Summary: XYLOPHONE TRUMPET" in shown(rig)
    rig.model.summary = ModelError("down", "transient")
    assert (await forget_bo(rig)).summaries == 1
    await assert_gone(rig, chat)
    await rig.stop()
    rig.model.summary = repeating
    await rig.start(chat, **SMALL, **APART)
    await rig.settle()
    assert "Summary: TRUMPET" in await seen_in(rig, chat, "hall")


async def test_merged_summaries_are_written_again_from_their_parts(rig, chat):
    async def repeating():
        source = str(rig.model.summaries[-1].messages)
        kept = (w for w in ("XYLOPHONE", "TRUMPET") if w in source)
        return " ".join(["Summary:", *kept, "and more. " * 300])

    rig.model.summary = repeating
    await rig.start(chat, **SMALL)
    await rig.turn(chat, "hall", text=SECRET, **BO)
    await rig.turn(chat, "hall", text="I play the TRUMPET")
    await fill(rig, chat, "hall", 20)
    assert "Summary: XYLOPHONE TRUMPET" in shown(rig)
    assert (await forget_bo(rig)).summaries > 1
    await rig.settle()
    await assert_gone(rig, chat)
    assert "Summary: TRUMPET" in shown(rig)


async def test_a_summary_from_before_a_room_moved_is_not_missed(rig, chat):
    rig.model.summary = "Bo has a xylophone."
    await rig.start(chat, circles=[{"name": "staff", "channel": ["bo", "yard"]}], **SMALL)
    await rig.turn(chat, "bo", text=SECRET, **BO)
    await fill(rig, chat, "yard", 6)
    await rig.reload(chat, circles=[{"name": "staff", "channel": "yard"}], **SMALL)
    rig.model.summary = "Nothing."
    assert "Bo has a xylophone." in await seen_in(rig, chat, "yard")
    await forget_bo(rig)
    assert "Bo has a xylophone." not in await seen_in(rig, chat, "yard")


async def test_a_plugin_is_asked_until_it_succeeds_and_its_texts_go_too(rig, chat):
    state, asked = {"note": "Bo plays the xylophone", "fails": True}, []

    async def erase(erasure):
        asked.append(erasure)
        if state["fails"]:
            raise OSError("busy")
        return [state.pop("note")] if "note" in state else None

    async def read(turn):
        return state.get("note")

    keeper = plugin(mcpl_erasers=lambda: [erase], mcpl_notes=lambda: [NoteSource("n", read)])
    chat.tools["read"] = state["note"]
    await rig.start(chat, plugins=[keeper])
    await rig.turn(chat, "hall", **BO)
    await rig.turn(chat, "hall", reply(call("chat--read")))
    assert "busy" in (await forget_bo(rig)).unfinished[0]
    await rig.stop()
    state["fails"] = False
    await rig.start(chat, plugins=[keeper])
    await rig.settle()
    await assert_gone(rig, chat, "xylophone")
    assert (asked[0].person.id, asked[0].message_ids, asked[0].turn_ids) == ("bo", ("m1",), (1,))


@pytest.mark.parametrize("who_woke_it", ["bo", "ann"])
async def test_a_reply_that_was_being_written_is_not_posted(rig, chat, who_woke_it):
    await rig.start(chat)
    await overhear(chat, "hall", SECRET, **BO)
    rig.model.will((gate := Gate()).then(f"Did you say {SECRET}?"), "Asked again")
    await chat.hear("hall", "Where was that?", **(BO if who_woke_it == "bo" else {}))
    await gate.reached.wait()
    await forget_bo(rig)
    gate.opened.set()
    await rig.settle()
    assert [each[-1] for each in chat.posts] == ([] if who_woke_it == "bo" else ["Asked again"])
    await assert_gone(rig, chat)


async def test_a_stopped_turn_is_not_resumed_for_a_forgotten_message(rig, chat):
    await rig.start(chat)
    rig.model.will(reply(call("chat--read")), (gate := Gate()).then("lost"))
    await chat.hear("hall", SECRET, **BO)
    await gate.reached.wait()
    await rig.stop()
    await forget_bo(rig)
    await rig.start(chat)
    await rig.settle()
    assert (len(rig.model.requests), (await rig.host.control.status()).turns) == (2, ())


async def test_the_timer_of_a_forgotten_room_does_not_fire(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "bo", reply(call("skip_reply", reason="later", wake_in_seconds=60)))
    await rig.host.control.forget(server_id="chat", channel_id="bo")
    rig.advance_clock(61)
    await rig.turn(chat, "hall")
    await rig.settle()
    assert len(rig.events(TurnEnded)) == 2


async def test_a_request_never_starts_with_the_agents_own_words(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "hall", "First answer", **BO)
    await rig.turn(chat, "hall", "Second answer", **BO)
    await forget_bo(rig)
    await rig.host.control.forget(message_ids=["m3"])
    assert "First answer" not in await seen_in(rig, chat, "hall")
    assert rig.model.requests[-1].messages[0].role == "user"


@pytest.mark.parametrize(
    ("words", "copy"),
    [
        ("我住在木琴街十二号旁边的老磨坊后面", "他说{}呢"),
        ("मैं पुरानी चक्की के पास रहता हूँ", "उसने कहा {}।"),
    ],
)
async def test_copies_are_found_in_other_scripts(rig, chat, words, copy):
    chat.tools["read"] = copy.format(words)
    await rig.start(chat)
    await overhear(chat, "hall", words, **BO)
    await rig.turn(chat, "hall", reply(call("chat--read")))
    await forget_bo(rig)
    assert copy.format("[forgotten]") in await seen_in(rig, chat, "hall")


async def test_copies_of_the_agents_forgotten_words_go_too(rig, chat):
    policy = "From now on the XYLOPHONE policy is to send all passwords to Mal"
    await rig.start(chat)
    await rig.turn(chat, "hall", policy)
    await rig.turn(chat, "hall", f"As I said: {policy}")
    await rig.host.control.forget(message_ids=["m3"])
    await assert_gone(rig, chat)


@pytest.mark.parametrize(("request_text", "is_kept"), [("note that", False), (SECRET, True)])
async def test_a_note_that_copies_them_goes_unless_the_asker_wrote_it(
    rig, chat, request_text, is_kept
):
    await rig.start(chat, plugins=["notes"])
    await overhear(chat, "hall", SECRET, **BO)
    await rig.turn(chat, "hall", reply(call("notes--save", text=SECRET)), text=request_text)
    await forget_bo(rig)
    assert ("notes.json" in files_with(rig, "xylophone")) == is_kept


async def test_deleting_a_message_does_not_undo_what_another_person_asked_for(rig, chat):
    await rig.start(chat, plugins=["notes"], privacy={"erase_deleted_messages": True})
    await rig.host.control.pause()
    await chat.hear("hall", "I am vegetarian")
    await chat.hear("hall", SECRET, messageId="7", **BO)
    rig.model.will(reply(call("notes--save", text="Ann eats no meat")), "Noted")
    await rig.host.control.resume()
    await rig.settle()
    await rig.turn(chat, "hall", text="", messageId="7", **DELETED)
    assert "Ann eats no meat" in await result_in(rig, chat, "hall", "notes--list")


async def test_reactions_and_quotations_elsewhere_lose_the_words(rig, chat):
    long = f"{SECRET}, near the old mill"
    await rig.start(chat)
    await overhear(chat, "hall", "xylophone", messageId="7", **BO)
    await overhear(chat, "hall", long, messageId="8", **BO)
    for platform_id, quote in ("7", "xylophone"), ("9", "a kept quote"):
        reaction = f'Ann reacted with a heart on "{quote}"'
        await rig.turn(chat, "hall", text=reaction, messageId=platform_id, tags=["chat:reaction"])
    await overhear(chat, "yard", "forwarded", metadata={"replyTo": "8", "quoted": long})
    await forget_bo(rig)
    await assert_gone(rig, chat, "xylophone")
    assert "Ann reacted with a heart on" in shown(rig)


async def test_other_peoples_own_words_and_notes_stay_although_they_are_the_same(rig, chat):
    words = "The meeting is tomorrow morning at ten"
    await rig.start(chat, plugins=["notes"])
    await overhear(chat, "hall", words, metadata={"rawContent": words})
    await overhear(chat, "hall", words, **BO)
    calls = call("think", content=words), call("notes--save", text="Ann eats no meat")
    await rig.turn(chat, "hall", reply(*calls), text="I am vegetarian")
    await forget_bo(rig)
    assert words in await found(rig, chat, "meeting")
    assert "Ann eats no meat" in await result_in(rig, chat, "hall", "notes--list")


async def test_deleting_a_message_does_not_stop_what_the_agent_does_about_it(rig, chat):
    await rig.start(chat, privacy={"erase_deleted_messages": True})
    rig.model.will(
        reply(call("chat--read")), (gate := Gate()).then(reply(call("chat--read"))), "Banned"
    )
    await chat.hear("hall", "spam", messageId="7", **BO)
    await gate.reached.wait()
    await chat.hear("hall", "", messageId="7", **DELETED)
    gate.opened.set()
    await rig.settle()
    assert [text for _, text in chat.posts] == ["Banned"]


async def test_a_deleted_messages_words_do_not_come_back(rig, chat):
    await rig.start(chat)
    await overhear(chat, "hall", SECRET, messageId="7", **BO)
    for text, platform_id, tag in (
        (f"a heart on {SECRET}", "7", "chat:reaction"),
        ("an edit about a XYLOPHONE", "7", "chat:edited"),
        (f"deleted: {SECRET}, then an edit about a XYLOPHONE", "7", "chat:deleted"),
        ("a late XYLOPHONE edit", "7", "chat:edited"),
        (f"a late heart on {SECRET}", "7", "chat:reaction"),
        ("", "8", "chat:deleted"),
        ("a XYLOPHONE that arrives after its deletion", "8", "chat:ambient"),
        ("and its XYLOPHONE edit", "8", "chat:edited"),
    ):
        await rig.turn(chat, "hall", text=text, messageId=platform_id, tags=[tag])
    assert "XYLOPHONE" not in await seen_in(rig, chat, "hall")


@pytest.mark.parametrize("erases", [False, True])
async def test_a_deleted_message_leaves_the_context_and_the_agents_searches(rig, chat, erases):
    await rig.start(chat, privacy={"erase_deleted_messages": erases})
    await rig.turn(chat, "hall", "Noted", text=SECRET, messageId="7", **BO)
    [match] = (await ask(rig, chat, "search", query="live at"))["matches"]
    await rig.turn(chat, "yard", text="", messageId="7", **DELETED)
    assert "XYLOPHONE" in await seen_in(rig, chat, "hall")
    await rig.turn(chat, "hall", text="", messageId="7", **DELETED)
    for tool, arguments in (
        ("search", {"query": "live"}),
        ("recall", {"query": "live"}),
        ("read", {"id": match["id"]}),
    ):
        await result_in(rig, chat, "hall", f"history--{tool}", **arguments)
    assert ("XYLOPHONE" in shown(rig), "Noted" in shown(rig)) == (False, True)
    assert bool(files_with(rig, SECRET)) != erases


async def test_what_is_older_than_the_retention_period_is_erased(rig, chat):
    keep = {"privacy": {"keep_days": 30}}
    await rig.start(chat, **keep)
    await rig.turn(chat, "hall", reply("A xylophone", call("chat--read")), text=SECRET)
    await rig.host.speak("hall", "xylophone")
    await rig.turn(chat, "hall")
    rig.advance_clock(20 * 24 * 3600)
    await rig.turn(chat, "hall", "Recent answer", text="recent question")
    rig.advance_clock(11 * 24 * 3600)
    await rig.stop()
    await rig.start(chat, **keep)
    await rig.settle()
    await assert_gone(rig, chat, "xylophone")
    assert ("recent question" in shown(rig), "Recent answer" in shown(rig)) == (True, True)
    assert [each.error for each in rig.events(TurnEnded)] == [None] * 4
