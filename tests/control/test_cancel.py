"""A cancelled turn is over for good, and posts nothing more."""

import shutil
import sqlite3
import threading

import anyio
import pytest

from host_core import HostError, Limits, ModelError, Pace, Person, Posted, Tool, TurnEnded
from host_core.speech import sending
from host_core.store.database import Store
from host_core.testing import Rig, StandInServer, call, channel, reply
from host_core.turns import scheduler
from support import (
    SEND_ROW,
    A,
    Gate,
    after,
    bring_back,
    notices,
    plugin,
    raising,
    results,
    take_down,
    whole_store,
    working,
)

PARTS = [f"{word} " * 7 + "end." for word in ("first", "again", "third")]
SHORT_POSTS = plugin(mcpl_limits=lambda: Limits(length=50))


async def stuck(rig, chat, *earlier, answer="Too late."):
    """Starts a turn whose model does not answer until the gate that this returns is opened."""
    rig.model.will(*earlier, (gate := Gate()).then(answer))
    await chat.hear("a", "hello")
    await gate.reached.wait()
    return gate


async def test_a_cancelled_turn_is_not_resumed_and_the_next_one_runs(rig, chat, control):
    await rig.start(chat)
    gate = await stuck(rig, chat, answer=reply("Too late.", call("chat--read")))
    await chat.hear("b", "and me?")
    rig.model.will("You too.")
    assert await control().cancel() == [1]
    gate.opened.set()
    await rig.settle()
    assert rig.events(TurnEnded) == [TurnEnded(1, "it was cancelled"), TurnEnded(2, None)]
    assert any("cancelled on purpose" in each for each in notices(rig))
    assert (await control().why("hello")).verdict == "Its turn ended early: it was cancelled."
    await rig.stop()
    await rig.start(chat)
    await rig.settle()
    assert (chat.posts, chat.calls("read")) == ([("b", "You too.")], [])
    assert (len(rig.model.requests), (await control().status()).ok) == (2, True)
    assert [each["op"] for each in chat.sent("channels/typing")] == ["start", "stop"] * 2


async def test_only_a_turn_that_is_under_way_can_be_named(rig, chat, control):
    await rig.start(chat)
    assert await control().cancel() == []
    await rig.turn(chat, "a", "Done.")
    with pytest.raises(HostError, match="turn 1 is not under way"):
        await control().cancel(1)
    await stuck(rig, chat)
    with pytest.raises(HostError, match="turn 1 is not under way"):
        await control().cancel(1)
    assert await control().cancel(2) == [2]


async def test_a_call_in_flight_gets_a_result_and_the_prose_behind_it_a_draft(rig, chat):
    chat.tools["send"] = (gate := Gate()).then("sent")
    await rig.start(chat, send_tools=[{"name": "send", "words": ["text"], "silences": True}])
    rig.model.will(reply("An aside.", call("chat--send", text="Hello", to="b")))
    await chat.hear("a", "hello")
    await gate.reached.wait()
    await rig.host.control.cancel()
    await rig.turn(chat, "b", "")
    assert "Outcome unknown: the turn was cancelled" in results(rig)[0]
    assert (chat.posts, await rig.drafts()) == ([], ["An aside."])


@pytest.mark.parametrize("has_moved_on", [False, True])
async def test_the_rest_of_long_words_is_not_posted(rig, chat, monkeypatch, has_moved_on):
    gate = Gate()

    async def slowly(params):
        await gate()
        return chat.answer("channels/publish", params)

    chat.on["channels/publish"] = slowly
    await rig.start(chat, plugins=[SHORT_POSTS])
    long = working("\n\n".join(PARTS))
    if has_moved_on:  # The turn stops waiting for the server, and the post goes on in a task.
        monkeypatch.setattr(sending, "PATIENCE_SECONDS", 0.01)
        await stuck(rig, chat, long)
    else:
        rig.model.will(long)
        await chat.hear("a", "hello")
    await gate.reached.wait()
    await rig.host.control.cancel()
    gate.opened.set()
    await rig.settle()
    await rig.turn(chat, "b", "Next.")
    assert chat.posts == [("a", PARTS[0]), ("b", "Next.")]
    assert any(draft.endswith("\n\n".join(PARTS[1:])) for draft in await rig.drafts())


@pytest.mark.parametrize("restarts", [False, True])
async def test_its_words_in_the_outbox_become_drafts(rig, chat, restarts):
    await rig.start(chat)
    rig.model.will((first := Gate()).then(working("Queued.")), (second := Gate()).then("Never."))
    await chat.hear("a", "hello")
    await first.reached.wait()
    await take_down(rig, chat)
    first.opened.set()
    await second.reached.wait()
    await rig.host.control.cancel()
    assert (await rig.host.control.status()).outbox == ()
    if restarts:
        await rig.stop()
        await rig.start(chat)
    await bring_back(rig, chat)
    await rig.turn(chat, "a", "Next.")
    assert (chat.posts, await rig.drafts()) == ([("a", "Next.")], ["Queued."])


async def test_a_turn_that_waits_for_the_model_can_be_cancelled(rig, chat, control):
    await rig.start(chat)
    await rig.turn(chat, "a", ModelError("no credit", retry_after=600))
    assert await control().cancel() == [1]
    assert (await control().status()).turns == ()


async def test_a_bad_turn_can_be_cancelled_before_a_restart_resumes_it(rig, chat, remote):
    await rig.start(chat)
    await stuck(rig, chat, working("So far."))
    await rig.stop()
    assert await remote.cancel() == [1]
    await rig.start(chat)
    await rig.settle()
    assert (chat.posts, len(rig.model.requests)) == ([("a", "So far.")], 2)


async def test_a_tool_can_cancel_its_own_turn_and_its_round_is_then_useless(rig, chat):
    kept = []

    def mcpl_tools(context):
        async def stop(arguments, round):
            kept.append(round)
            await context.control.cancel(round.turn.id)
            await anyio.sleep_forever()

        return [Tool(name="stop", description="", run=stop)]

    await rig.start(chat, plugins=[plugin(mcpl_tools=mcpl_tools)])
    await rig.turn(chat, "a", reply(call("stop")), "Never.")
    assert rig.events(TurnEnded) == [TurnEnded(1, "it was cancelled")]
    with pytest.warns(DeprecationWarning):
        delivery = await kept[0].publish(kept[0].place, "Sneaky.")
        result = await kept[0].call("chat--read", {})
    await chat.catch_up()
    assert (delivery.outcome, result.is_error) == ("failed", True)
    assert (chat.posts, chat.calls("read")) == ([], [])


async def test_the_operator_can_send_what_a_cancelled_turn_left(rig, chat):
    async def hang(arguments, round):
        await gate()

    gate, tool = Gate(), Tool(name="hang", description="", run=hang, delays_prose=lambda *_: True)
    await rig.start(chat, plugins=[plugin(mcpl_tools=lambda: [tool])])
    rig.model.will(reply("Worth keeping.", call("hang")))
    await chat.hear("a", "hello")
    await gate.reached.wait()
    await rig.host.control.cancel()
    [draft] = await rig.host.drafts()
    assert draft.reason == "their turn was cancelled"
    await rig.host.control.send_draft(draft.id, A)
    assert chat.posts == [("a", "Worth keeping.")]


async def test_it_is_final_at_once_though_a_tool_cannot_be_interrupted(rig, chat, monkeypatch):
    async def block(arguments, round):
        await round.publish(round.place, "Queued.")
        blocked.set()
        await anyio.to_thread.run_sync(released.wait)
        return ""

    monkeypatch.setattr(scheduler, "ENDING_SECONDS", 0)
    blocked, released = anyio.Event(), threading.Event()
    await rig.start(
        chat, plugins=[plugin(mcpl_tools=lambda: [Tool(name="block", description="", run=block)])]
    )
    await take_down(rig, chat)
    rig.model.will(reply(call("block")), "Never.")
    await rig.host.control.wake(A, "go")
    await blocked.wait()
    try:
        assert (await rig.reload(chat, agent={"system_prompt": "New."})).is_pending
        assert await rig.host.control.cancel() == [1]
        assert await rig.drafts() == ["Queued."]
        assert [turn.is_cancelled for turn in (await rig.host.control.status()).turns] == [True]
        killed = rig.folder / "killed"
        (killed / "data").mkdir(parents=True)
        shutil.copy(whole_store(rig.folder), killed / "data")
    finally:
        released.set()
    await bring_back(rig, chat)
    await rig.stop()
    async with Rig(killed) as restarted:
        await restarted.start(StandInServer("chat", [channel("a")]))
        await restarted.settle()
        assert [each.is_cancelled for each in restarted.events(TurnEnded)] == [True]
    assert (chat.posts, len(rig.model.requests), restarted.model.requests) == ([], 1, [])


async def test_words_that_wait_for_a_rate_limit_are_held_and_not_offered_again(rig, chat):
    paced = plugin(mcpl_limits=lambda: Limits(pace=Pace(1, 0.5)))
    await rig.start(chat, plugins=[paced])
    await take_down(rig, chat)
    rig.model.will(working("First."), working("Second."), (gate := Gate()).then("Never."))
    await rig.host.control.wake(A, "go")
    await gate.reached.wait()
    del chat.on["initialize"]
    await rig.until(lambda: any(e.delivery.outcome == "delivered" for e in rig.events(Posted)))
    while (await rig.host.control.status()).outbox:  # No event says that it has left the outbox.
        await anyio.sleep(0)
    await rig.host.control.cancel()
    await rig.settle()
    await rig.turn(chat, "b", "")
    assert (chat.posts, await rig.drafts()) == ([("a", "First.")], ["Second."])
    assert "their turn was cancelled" in rig.model.seen() and "can resend" not in rig.model.seen()


async def test_a_send_tools_words_that_had_not_left_become_a_draft(rig, chat):
    paced = plugin(mcpl_limits=lambda: Limits(pace=Pace(1, 600)))
    await rig.start(chat, plugins=[paced], send_tools=[SEND_ROW])
    rig.model.will(reply(*(call("chat--send", text=text, to="b") for text in ("One.", "Two."))))
    await chat.hear("a", "hello")
    while len((await rig.host.control.why("hello")).segments) < 2:  # Nor that it has been stored.
        await anyio.sleep(0)
    await rig.host.control.cancel()
    assert [(d.text, d.reason) for d in await rig.host.drafts()] == [
        ("Two.", "their turn was cancelled")
    ]


def joining(chat, *authors):
    async def join():
        for number, author in enumerate(authors):
            await chat.hear("a", "and?", author={"id": author, "name": f"Name {number}"})

    return join


@pytest.mark.parametrize(
    ("authors", "says", "people"),
    [
        (["ann"], working(), []),
        (["bo", "ann"], working("Let me look."), [(Person("chat", "bo"),)]),
        (["bo"], reply(call("channel_publish", channelId="a", content="For Bo.")), []),
    ],
)
async def test_someone_else_who_joined_and_has_no_answer_gets_a_turn(
    rig, chat, authors, says, people
):
    seen = []
    await rig.start(chat, plugins=[plugin(mcpl_route=lambda context: seen.append(context.turn))])
    await stuck(rig, chat, after(joining(chat, *authors), working()), says)
    rig.model.will("A new turn.")
    await rig.host.control.cancel()
    await rig.settle()
    assert [turn.people for turn in seen if turn.id == 2] == people


async def test_a_wake_that_joined_gets_a_turn_with_the_people_who_asked_for_it(rig, chat):
    seen = []
    await rig.start(chat, plugins=[plugin(mcpl_route=lambda context: seen.append(context.turn))])
    await rig.turn(chat, "b", "", author={"id": "bo", "name": "Bo"})
    await stuck(
        rig, chat, after(lambda: rig.host.control.wake(A, "ring", asked_in_turn=1), working())
    )
    rig.model.will("Your reminder.")
    await rig.host.control.cancel()
    await rig.settle()
    assert [(t.people, t.is_woken_by_operator) for t in seen] == [((Person("chat", "bo"),), False)]


async def test_a_cancel_just_before_a_turn_ends_is_still_reported_as_one(rig, chat):
    async def cancel_after(seconds):
        await anyio.sleep(seconds)
        cancelled.extend(await rig.host.control.cancel())

    async def answer():
        tasks.start_soon(cancel_after, len(rig.model.requests) / 5000)
        return ""

    cancelled = []
    await rig.start(chat)
    for _ in range(20):
        async with anyio.create_task_group() as tasks:
            await rig.turn(chat, "a", answer)
    await rig.settle()
    assert cancelled == [each.turn_id for each in rig.events(TurnEnded) if each.is_cancelled]


async def test_a_full_disk_does_not_let_a_cancelled_turn_go_on(rig, chat, monkeypatch):
    await rig.start(chat)
    gate = await stuck(rig, chat)
    with monkeypatch.context() as full:
        full.setattr(Store, "_commit", raising(sqlite3.OperationalError("the disk is full")))
        with pytest.raises(HostError, match="Turn 1 has been stopped"):
            await rig.host.control.cancel()
    gate.opened.set()
    await rig.until(lambda: rig.events(TurnEnded))
    assert (rig.events(TurnEnded)[0].is_cancelled, chat.posts) == (True, [])
