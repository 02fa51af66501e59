"""`context` gives the very request that the model was sent, without having stored it."""

import base64
import sqlite3
from contextlib import closing

import pytest

from host_core import (
    HostError,
    ModelError,
    ModelReply,
    NoteSource,
    NotRunning,
    Text,
    Thinking,
    Usage,
)
from host_core.testing import call, reply
from support import A, B, Gate, overhear, plugin, whole_store, working

SMALL = {"context_tokens": 10_000, "max_output_tokens": 1000}
PARAGRAPH = "Some words that take up room. " * 30


def parts(request):
    return request.system, request.tools, request.messages


def note(text):
    async def read(turn):
        return text()

    return plugin(mcpl_notes=lambda: [NoteSource("facts", read)])


@pytest.mark.slow
async def test_every_request_of_a_long_life_is_built_again_exactly(rig, chat, remote):
    picture = {
        "type": "image",
        "mimeType": "image/png",
        "data": base64.b64encode(b"x" * 99).decode(),
    }
    chat.tools["read"], asked = {"content": [{"type": "text", "text": PARAGRAPH * 40}, picture]}, []
    facts = note(lambda: f"There have been {len(asked) // 8} weeks.")
    await rig.start(chat, plugins=[facts], model=SMALL)
    for number in range(20):
        thought = ModelReply((Thinking("scripted", {"n": number}), Text("Hm."), call("chat--read")))
        first = thought if number % 5 == 0 else working()
        await overhear(chat, "b", PARAGRAPH)
        await rig.turn(chat, "a", first, PARAGRAPH, text=f"question {number}?")
        asked += [(f"question {number}?", 1), (f"question {number}?", 2)]
        if number == 8:
            await rig.reload(chat, model=SMALL, agent={"timezone": "Asia/Tokyo"})
        if number == 14:
            await rig.stop()
            await rig.start(chat, plugins=[facts], model=SMALL, agent={"system_prompt": "New."})
    await rig.stop()
    assert len(rig.model.summaries) > 2
    for (name, number), request in zip(asked, rig.model.requests, strict=True):
        assert parts(await remote.context(name, round=number)) == parts(request)

    view = await remote.context()
    sizes = view.tokens
    assert (view.turn_id, view.round, view.rounds, len(view.summaries) > 0) == (20, 2, 2, True)
    named = [sizes.prompt, sizes.tools, sizes.summaries, sizes.notes, sizes.messages]
    assert (min(named) > 0, sum(named)) == (True, sizes.total)
    assert 3000 < sizes.total < 9000


async def test_the_record_of_a_round_does_not_grow_with_the_context(rig, chat):
    await rig.start(chat, agent={"system_prompt": PARAGRAPH})
    await overhear(chat, "b", *(f"chatter {n}" for n in range(300)))
    for _ in range(10):
        await rig.turn(chat, "a", "Yes.")
    await rig.stop()
    with closing(sqlite3.connect(whole_store(rig.folder))) as db:
        [(preambles,)] = db.execute("SELECT count(*) FROM preambles")
        _, *later = (size for (size,) in db.execute("SELECT length(items) FROM requests"))
    assert (preambles, len(later), max(later) < 100) == (1, 9, True)


async def test_a_follow_up_is_shown_with_the_round_that_it_joined(rig, chat):
    async def interrupt():
        await chat.hear("a", "and the medlars?")
        return working()

    await rig.start(chat)
    await rig.turn(chat, "a", interrupt, ModelReply(usage=Usage(input_tokens=77)), text="quinces?")
    first, second = [await rig.host.control.context(name) for name in ("quinces", "medlars")]
    assert [parts(first), parts(second)] == list(map(parts, rig.model.requests))
    assert (first.round, first.counted_tokens, second.round, second.counted_tokens) == (
        1,
        None,
        2,
        77,
    )


async def test_a_request_that_failed_is_shown_too_and_only_its_latest_try_is_kept(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "One.")
    overloaded = ModelError("overloaded", "transient", retry_after=0)
    await rig.turn(chat, "a", overloaded, overloaded, ModelError("x", retry_after=600), text="why?")
    assert parts(await rig.host.control.context("why?")) == parts(rig.model.requests[-1])


async def test_what_would_be_shown_now_is_what_the_next_turn_is_shown(rig, chat, control):
    await rig.start(chat, plugins=[note(lambda: "It is raining.")])
    await rig.turn(chat, "a", "One.")
    await control().pause()
    await overhear(chat, "a", "chatter")
    await chat.hear("b", "anyone?")
    before = await control().status()
    view = await control().context_now(B)
    assert (view.turn_id, await control().status()) == (None, before)
    await control().resume()
    await rig.settle()
    assert parts(view) == parts(rig.model.requests[-1])


async def test_looking_in_the_middle_of_a_call_disturbs_nothing(rig, chat):
    chat.tools["read"] = (gate := Gate()).then("contents")
    await rig.start(chat)
    rig.model.will(reply(call("chat--read")), "Done.")
    await chat.hear("a", "hello")
    await gate.reached.wait()
    await overhear(chat, "b", "chatter")
    preview = str((await rig.host.control.context_now(A)).messages)
    assert ("chatter" in preview, "chat--read" in preview) == (True, False)
    gate.opened.set()
    await rig.settle()
    assert ([r.text for r in rig.model.results()], chat.posts) == (["contents"], [("a", "Done.")])


async def test_each_missing_request_has_its_reason(rig, chat, remote):
    async def problem(*arguments, **more):
        with pytest.raises(HostError) as caught:
            await remote.context(*arguments, **more)
        return str(caught.value)

    assert await problem() == "no request to the model is on record yet"
    await rig.start(chat)
    await rig.turn(chat, "a", "One.", text="quinces?")
    await overhear(chat, "a", "chatter")
    await remote.pause()
    await chat.hear("a", "medlars?")
    assert (await problem("pears")).startswith("no stored message has the id or the words 'pears'")
    assert "It did not wake the agent" in await problem("chatter")
    assert "It is still waiting" in await problem("medlars")
    assert (
        await problem("quinces", round=2)
        == "round 2 of turn 1 is not on record. The last on record is round 1"
    )
    await rig.stop()
    with pytest.raises(NotRunning):
        await remote.context_now(A)
