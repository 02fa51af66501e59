"""A paused agent hears everything, and answers when it is resumed."""

from host_core import AgentPaused, AgentResumed, ModelError, TurnEnded
from host_core.testing import call, reply
from support import A, Gate, after


async def test_a_pause_outlasts_a_restart(rig, chat, control, caplog):
    await rig.start(chat)
    assert [await control().pause(), await control().pause()] == [True, False]
    await rig.turn(chat, "a", "Here.", text="anyone?")
    await rig.stop()
    await rig.start(chat)
    await rig.settle()
    status = await control().status()
    assert (rig.model.requests, status.waiting[0].messages, status.ok) == ([], 1, True)
    assert status.paused_since and "the agent is paused" in caplog.text
    assert "The agent is paused" in (await control().why()).verdict

    assert [await control().resume(), await control().resume()] == [True, False]
    await rig.settle()
    assert (chat.posts, (await control().status()).paused_since) == ([("a", "Here.")], None)
    assert (len(rig.events(AgentPaused)), len(rig.events(AgentResumed))) == (1, 1)


async def test_the_round_under_way_finishes_and_the_turn_goes_on_later(rig, chat):
    await rig.start(chat)
    first = after(rig.host.control.pause, reply("Looking.", call("chat--read")))
    await rig.turn(chat, "a", first, "Found it.")
    assert (chat.posts, len(rig.model.requests)) == ([("a", "Looking.")], 1)
    assert rig.events(TurnEnded)[-1].is_paused
    await rig.host.control.resume()
    await rig.settle()
    assert (chat.posts, len(chat.calls("read"))) == ([("a", "Looking."), ("a", "Found it.")], 1)


async def test_pausing_many_times_does_not_use_up_a_turns_resumptions(rig, chat):
    await rig.start(chat)
    rounds = [after(rig.host.control.pause, reply(call("think", content=n))) for n in "abcdef"]
    await rig.turn(chat, "a", *rounds, "Done.")
    for _ in rounds:
        await rig.host.control.resume()
        await rig.settle()
    assert chat.posts == [("a", "Done.")]


async def test_a_pause_stops_the_retries_of_a_failing_model(rig, chat):
    await rig.start(chat, agent={"outage_reply": "Back soon."})
    failure = ModelError("overloaded", "transient", retry_after=0)
    await rig.turn(chat, "a", after(rig.host.control.pause, failure), "Too soon.")
    assert (len(rig.model.requests), chat.posts) == (1, [])


async def test_an_agent_can_be_paused_and_resumed_with_no_host(rig, chat, remote):
    assert await remote.pause()
    await rig.start(chat)
    await rig.turn(chat, "a", "Here.")
    await rig.stop()
    assert (rig.model.requests, await remote.resume()) == ([], True)
    await rig.start(chat)
    await rig.settle()
    assert chat.posts == [("a", "Here.")]


async def test_a_turn_that_a_stop_interrupted_waits_too(rig, chat, remote):
    await rig.start(chat)
    rig.model.will((gate := Gate()).then("Never."))
    await chat.hear("a", "hello")
    await gate.reached.wait()
    await rig.stop()
    await remote.pause()
    await rig.start(chat)
    await rig.settle()
    assert len(rig.model.requests) == 1


async def test_the_operator_can_still_speak(rig, chat, control):
    await rig.start(chat)
    await control().pause()
    assert (await control().speak(A, "Back at six.")).outcome == "delivered"
