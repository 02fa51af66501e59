"""A failing model uses up no turn, and fallbacks take over from it."""

import re
from contextlib import nullcontext

import anyio
import pytest

from host_core import (
    MessageReceived,
    ModelError,
    ModelProvider,
    ModelReply,
    Posted,
    Text,
    Thinking,
    TroubleBegan,
    TroubleEnded,
    TurnEnded,
)
from host_core.providers import failure_of
from host_core.testing import ScriptedModel, StandInServer, call, channel, reply
from host_core.turns import failover
from support import SEND_ROW, notices, plugin, results

BAD_KEY = ModelError("bad key")


def keep_failing(model, error):
    async def line():
        model.will(line)
        return error

    model.will(line)
    model.probe = error


def recover(model, *lines):
    model.script.clear()
    model.will(*lines)
    model.probe = "ready"


def finished(rig):
    return [each for each in rig.events(TurnEnded) if not each.is_paused]


def names(request):
    return [tool.name for tool in request.tools]


@pytest.mark.slow
@pytest.mark.parametrize(
    "error",
    [
        BAD_KEY,
        failure_of(404, "no such route", {}),
        failure_of(400, "a spending limit in words that no provider knows", {}),
        RuntimeError("a bug in the provider"),
    ],
    ids=str,
)
async def test_thirty_rooms_wait_out_an_outage_and_are_each_answered_once(rig, error):
    rooms = [f"r{number}" for number in range(30)]
    await rig.start(server := StandInServer("chat", map(channel, rooms)))
    keep_failing(rig.model, error)
    for room in rooms:
        await server.hear(room, f"a question in {room}")
    await rig.until(lambda: rig.events(TurnEnded))
    assert {(each.turn_id, each.is_paused) for each in rig.events(TurnEnded)} == {(1, True)}

    recover(rig.model, *rooms)
    await rig.until(lambda: len(finished(rig)) == 30)
    assert server.posts == [(room, room) for room in rooms]
    assert [each.error for each in finished(rig)] == [None] * 30
    assert (len(rig.events(TroubleBegan)), len(rig.events(TroubleEnded))) == (1, 1)


async def test_a_program_that_waits_for_the_turn_learns_of_the_outage(rig, chat):
    await rig.start(chat)
    keep_failing(rig.model, BAD_KEY)
    await rig.turn(chat, "a")
    assert rig.events(TurnEnded) == [TurnEnded(1, "the model failed: bad key")]


async def test_a_question_outlasts_any_number_of_restarts_in_an_outage(rig, chat):
    await rig.start(chat)
    keep_failing(rig.model, BAD_KEY)
    await rig.turn(chat, "a")
    for _ in range(6):
        await rig.stop()
        await rig.start(chat)
        await rig.settle()
    await rig.stop()
    recover(rig.model, "Here.")
    await rig.start(chat)
    await rig.settle()
    assert (chat.posts, finished(rig)) == ([("a", "Here.")], [TurnEnded(1, None)])


async def test_a_half_done_turn_goes_on_and_repeats_no_post_or_call(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", reply("Let me look.", call("chat--read")), BAD_KEY, "Found it.")
    await rig.until(lambda: finished(rig))
    assert chat.posts == [("a", "Let me look."), ("a", "Found it.")]
    assert (len(chat.calls("read")), results(rig)) == (1, ["contents"])


async def test_the_agent_is_told_once_how_late_it_is(rig, chat):
    await rig.start(chat)
    keep_failing(rig.model, BAD_KEY)
    await rig.turn(chat, "a")
    for _ in range(2):
        await rig.stop()
        rig.advance_clock(90 * 60)
        await rig.start(chat)
        await rig.settle()
    [late] = (each for each in notices(rig) if "late" in each)
    assert "because you could not be reached. You were woken 3 hours ago" in late


async def test_a_prompt_answer_is_not_called_late(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "Hi.")
    assert not any("late" in each for each in notices(rig))


async def test_the_pauses_double_from_a_second_to_a_minute(rig, chat, caplog, monkeypatch):
    clock = rig._clock
    monkeypatch.setattr(clock, "monotonic", clock.now)
    await rig.start(chat)
    keep_failing(rig.model, BAD_KEY)
    for tries in range(1, 9):
        await chat.hear("a", "Anyone?")
        await rig.until(lambda: len(rig.events(TurnEnded)) == tries)  # noqa: B023
        rig.advance_clock(60)
    pauses = [int(each) for each in re.findall(r"again in (\d+) s", caplog.text)]
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]
    assert len(rig.model.requests) == 8


async def test_a_long_retry_after_pauses_the_turn_for_as_long(rig, chat, caplog):
    await rig.start(chat)
    await rig.turn(chat, "a", failure_of(429, "slow down", {"retry-after": "600"}), "Too soon.")
    await rig.turn(chat, "b", "Too soon.")
    assert (len(rig.model.requests), "again in 600 s" in caplog.text) == (1, True)
    assert (chat.posts, [each.is_paused for each in rig.events(TurnEnded)]) == ([], [True, True])


async def test_a_transient_failure_that_outlasts_the_retries_pauses_the_turn(rig, chat, caplog):
    await rig.start(chat)
    keep_failing(rig.model, failure_of(503, "overloaded", {"retry-after": "0"}))
    await rig.turn(chat, "a")
    [ended] = rig.events(TurnEnded)
    assert (ended.is_paused, "overloaded" in ended.error) == (True, True)
    assert re.findall(r"again in (\d+) s", caplog.text) == ["0"] * 7 + ["1"]


async def test_tools_that_outgrow_the_context_pause_turns_until_they_fit(rig, chat):
    tool = {"name": "big", "description": "word" * 9000, "inputSchema": {}}
    chat.on["tools/list"] = lambda _: {"tools": [tool]}
    await rig.start(chat, model={"context_tokens": 10_000, "max_output_tokens": 500})
    await rig.turn(chat, "a", "Now it fits.")
    assert (finished(rig), rig.model.requests) == ([], [])
    del chat.on["tools/list"]
    chat.notify("notifications/tools/list_changed")
    await rig.until(lambda: finished(rig))
    assert chat.posts == [("a", "Now it fits.")]


@pytest.mark.parametrize("error", [BAD_KEY, ModelError("overloaded", "transient")], ids=str)
async def test_a_question_deleted_during_an_outage_is_not_answered(rig, chat, error):
    await rig.start(chat)
    rig.model.will(error, "For b.")
    await chat.hear("a", "hello", messageId="q1")
    await rig.until(lambda: rig.events(TroubleBegan))
    await chat.hear("a", "[deleted]", messageId="q1", tags=["chat:deleted"])
    await chat.hear("b", "hello")
    await rig.until(lambda: len(finished(rig)) == 2)
    assert chat.posts == [("b", "For b.")]


async def test_a_refusal_of_every_request_with_tools_costs_no_question(rig, chat):
    async def probe():
        has_tools = rig.model.probes[-1].tools
        return ModelError("does not support tools", "refused") if has_tools else "ready"

    await rig.start(chat)
    rig.model.probe = probe
    await rig.turn(chat, "a", ModelError("does not support tools", "refused"), "Hi.")
    await rig.until(lambda: finished(rig))
    assert (chat.posts, finished(rig)) == ([("a", "Hi.")], [TurnEnded(1, None)])


async def test_one_message_that_always_breaks_the_stream_cannot_hold_up_every_room(
    rig, chat, monkeypatch
):
    async def line():
        rig.model.will(line)
        return ModelError("broke off", "transient") if "poison" in rig.model.seen() else "Fine."

    monkeypatch.setattr(failover, "LONGEST_PAUSE_SECONDS", 0)
    await rig.start(chat)
    rig.model.will(line)
    for room, text in ("a", "poison"), ("b", "hello"), ("b", "again"):
        await chat.hear(room, text)
        await rig.until(lambda: len(finished(rig)) == len(rig.events(MessageReceived)) > 0)
        await rig.settle()
    assert [bool(each.error) for each in finished(rig)] == [True, False, False]
    assert (chat.posts, "poison" in rig.model.seen()) == ([("b", "Fine.")] * 2, False)


async def test_each_waiting_room_gets_the_outage_reply_once(rig, chat):
    agent, bot = {"outage_reply": "Back soon."}, ["chat:mention", "chat:from-bot"]
    await rig.start(chat, agent=agent)
    keep_failing(rig.model, failure_of(429, "slow down", {"retry-after": "600"}))
    await rig.turn(chat, "old", tags=bot)
    for room in "aab":
        await rig.turn(chat, room)
    await rig.stop()
    await rig.start(chat, agent=agent)
    await rig.turn(chat, "a")
    assert chat.posts == [("a", "Back soon."), ("b", "Back soon.")]

    await rig.stop()
    recover(rig.model, "", "A.", "B.")
    await rig.start(chat, agent=agent)
    await rig.settle()
    assert chat.posts[2:] == [("a", "A."), ("b", "B.")]


# Fallbacks.


@pytest.fixture
def spare():
    return ScriptedModel()


@pytest.fixture
def start(rig, chat, spare):
    """Starts a host that has `spare` as its fallback."""
    provider = ModelProvider("spare", lambda settings: nullcontext(spare))

    async def start(fallback=None, **model):
        model["fallbacks"] = [{"provider": "spare", "name": "two", **(fallback or {})}]
        await rig.start(chat, plugins=[plugin(mcpl_models=lambda: [provider])], model=model)

    return start


@pytest.mark.parametrize("error", [BAD_KEY, failure_of(503, "down", {"retry-after": "0"})], ids=str)
async def test_a_fallback_takes_over_and_the_first_model_is_left_alone(
    rig, chat, spare, start, error
):
    await start()
    keep_failing(rig.model, error)
    spare.will("One.", "Two.")
    await rig.turn(chat, "a")
    tried = len(rig.model.requests)
    await rig.turn(chat, "b")
    assert chat.posts == [("a", "One."), ("b", "Two.")]
    assert len(rig.model.requests) == tried <= 2


async def test_it_hands_back_after_the_cooldown_but_not_within_a_turn(rig, chat, spare, start):
    async def once_the_first_is_well():
        await rig.until(lambda: rig.events(TroubleEnded))
        return reply(call("chat--read"))

    await start(cooldown_seconds=0.01)
    spare.will(once_the_first_is_well, "From the spare.")
    await rig.turn(chat, "a", ModelError("bad key", retry_after=0), "From the first.")
    await rig.turn(chat, "a")
    assert [text for _, text in chat.posts] == ["From the spare.", "From the first."]


async def test_a_model_that_answers_only_probes_stays_in_trouble(rig, chat, spare, start):
    await start(cooldown_seconds=0.01)
    no_tools = ModelError("no endpoint supports tools", retry_after=0)
    for number in range(1, 4):
        await rig.turn(chat, "a", no_tools)
        while len(rig.model.probes) < number:
            await anyio.sleep(0.01)  # A probe that changes nothing has no event to wait for.
    assert (len(rig.events(TroubleBegan)), len(rig.events(TroubleEnded))) == (2, 1)
    await rig.turn(chat, "a", "From the first.")
    assert (len(rig.events(TroubleEnded)), chat.posts) == (2, [("a", "From the first.")])


async def test_a_model_is_sent_only_its_own_reasoning(rig, chat, spare, start):
    def thought(name, *more):
        return ModelReply((Thinking("same-api", {"signed": name}), *more))

    def signatures(model):
        blocks = (block for message in model.requests[-1].messages for block in message.content)
        return [block.data["signed"] for block in blocks if isinstance(block, Thinking)]

    await start(cooldown_seconds=0.01)
    spare.will(thought("spare", call("chat--read")), "Done.")
    bad_key = ModelError("bad key", retry_after=0)
    await rig.turn(chat, "a", thought("first", call("chat--read")), bad_key)
    await rig.until(lambda: rig.events(TroubleEnded))
    await rig.turn(chat, "a")
    assert (signatures(spare), signatures(rig.model)) == (["spare"], ["first"])


async def test_a_fallback_gets_a_request_of_its_own_size(rig, chat, spare, start):
    await start({"context_tokens": 8000}, max_output_tokens=500)
    for number in range(10):
        await rig.turn(chat, "a", "Noted.", text=f"Item {number}. " + "Some words. " * 400)
    spare.will("Short.")
    await rig.turn(chat, "a", BAD_KEY, text="The last question.")
    assert ("Item 0." in rig.model.seen(), "Item 0." in spare.seen()) == (True, False)
    assert ("The last question." in spare.seen(), chat.posts[-1]) == (True, ("a", "Short."))


async def test_turns_wait_while_every_model_fails_and_go_to_the_one_that_returns(
    rig, chat, spare, start
):
    await start()
    keep_failing(rig.model, BAD_KEY)
    spare.will(BAD_KEY, "From the spare.")
    await rig.turn(chat, "a")
    assert (chat.posts, finished(rig)) == ([], [])
    await rig.until(lambda: rig.events(Posted))
    assert chat.posts == [("a", "From the spare.")]


async def test_a_refusal_of_the_content_is_not_taken_to_a_fallback(rig, chat, spare, start):
    await start()
    await rig.turn(chat, "a", ModelError("unsafe", "refused"))
    assert (finished(rig), spare.requests) == ([TurnEnded(1, "the model failed: unsafe")], [])


# Tools that the API will not take.


async def test_a_rejected_tool_is_left_out_and_named_once(rig, chat, caplog):
    await rig.start(chat)
    rejection = ModelError("bad property DateSent<", "refused", rejected_tool="chat--read")
    await rig.turn(chat, "a", rejection, "One.")
    await rig.turn(chat, "a", "Two.")
    first, second, third = map(names, rig.model.requests)
    assert second == third == [name for name in first if name != "chat--read"]
    assert caplog.text.count("is not offered chat--read. bad property DateSent<") == 1
    assert (len(chat.posts), rig.events(TroubleBegan)) == (2, [])


async def test_a_rejected_tool_is_offered_again_once_its_server_changes_it(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", ModelError("no", "refused", rejected_tool="chat--read"), "One.")
    mended = {"name": "read", "description": "Mended.", "inputSchema": {"type": "object"}}
    chat.on["tools/list"] = lambda _: {"tools": [mended]}
    chat.notify("notifications/tools/list_changed")
    await chat.until(lambda: len(chat.sent("tools/list")) == 2)
    await rig.turn(chat, "a", "Two.")
    assert "chat--read" in names(rig.model.requests[-1])


async def test_an_api_that_rejects_every_tool_is_failing(rig, chat):
    async def line():
        rig.model.will(line)
        return ModelError("no", "refused", rejected_tool=names(rig.model.requests[-1])[0])

    await rig.start(chat)
    await rig.turn(chat, "a", line)
    assert rig.events(TurnEnded)[0].error == "the model failed: every tool was rejected: no"
    recover(rig.model, "Hi.")
    await rig.until(lambda: finished(rig))
    assert names(rig.model.requests[-1]) == names(rig.model.requests[0])


async def test_a_surplus_comes_from_the_largest_server_and_spares_sends(rig, chat, other, caplog):
    chat.tools = {**{f"t{number}": "ok" for number in range(140)}, "send": "sent"}
    other.tools["search"] = "found"
    await rig.start(chat, other, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", ModelError("too many", "refused", max_tools=128), "Hi.")
    first, second = map(names, rig.model.requests)
    left_out = sorted({*first} - {*second})
    assert left_out == [f"chat--t{number}" for number in range(140 - len(left_out), 140)]
    assert (len(second), chat.posts) == (128, [("a", "Hi.")])
    assert all(name in caplog.text for name in left_out)


async def test_a_summary_that_is_cut_off_is_asked_for_again_in_fewer_words(rig, chat):
    answers = [ModelReply((Text("The first half"),), truncated=True)]

    async def summary():
        return answers.pop() if answers else "The whole of it."

    rig.model.summary = summary
    await rig.start(chat, model={"context_tokens": 10_000, "max_output_tokens": 500})
    while "own_summary" not in (rig.model.seen() if rig.model.requests else ""):
        await rig.turn(chat, "a", "Noted.", text="Some words. " * 200)
    assert "The whole of it." in rig.model.seen() and "first half" not in rig.model.seen()
    cut_off, again = (each.messages[0].content[-1].text for each in rig.model.summaries[:2])
    assert int(re.search(r"\d+", again)[0]) < int(re.search(r"\d+", cut_off)[0])
