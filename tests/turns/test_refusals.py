"""No stored message can make every later request fail."""

import pytest

from host_core import ModelError, ToolCall, TurnEnded
from host_core.providers import failure_of
from host_core.testing import call, reply
from support import overhear, results


def refuse(rig, word, kind="refused"):
    """Has the model refuse any request that holds this word, and otherwise say "fine"."""

    async def line():
        rig.model.will(line)
        return ModelError("no", kind) if word in rig.model.seen() else "fine"

    rig.model.will(line)


@pytest.mark.parametrize("source", ["asked", "overheard", "result"])
async def test_it_costs_one_turn_and_leaves_the_older_context(rig, chat, source):
    chat.tools["read"] = "poison"
    await rig.start(chat)
    await rig.turn(chat, "a", text="long ago")
    rig.model.will(*[reply(call("chat--read"))] * (source == "result"))
    refuse(rig, "poison")
    await overhear(chat, "b", *["innocent"] * 5, *["poison"] * (source == "overheard"), "innocent")
    await rig.turn(chat, "a", text="poison" if source == "asked" else "hello")
    for _ in range(2):
        await rig.stop()
        await rig.start(chat)
        before = len(rig.model.requests)
        await rig.turn(chat, "a", text="and now?")
    assert [bool(each.error) for each in rig.events(TurnEnded)] == [False, True, False, False]
    assert len(rig.model.requests) == before + 1
    assert "long ago" in rig.model.seen() and "API refused" in rig.model.seen()
    assert rig.model.seen().count("innocent") == 6


async def test_what_was_accepted_once_and_is_refused_now_is_left_out_in_the_end(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", text="poison")
    refuse(rig, "poison")
    for _ in range(4):
        await rig.turn(chat, "a")
    assert chat.posts == [("a", "fine")] * 2


@pytest.mark.parametrize(("kind", "requests"), [("fatal", 4), ("refused", 7)])
@pytest.mark.slow
async def test_a_failure_that_no_message_causes_withholds_none(rig, chat, kind, requests):
    await rig.start(chat)
    refuse(rig, "", kind)
    for number in range(4):
        await rig.turn(chat, "a", text=f"question {number}")
    assert len(rig.model.requests) == requests
    rig.model.script.clear()
    await rig.turn(chat, "a")
    assert rig.model.seen().count("question") == 4


async def test_arguments_nested_too_deep_are_refused_and_do_no_later_harm(rig, chat):
    deep = []
    for _ in range(900):
        deep = [deep]
    await rig.start(chat)
    await rig.turn(chat, "a", reply(ToolCall("1", "chat--read", {"x": deep})), "one")
    await rig.turn(chat, "a", "two")
    assert ("not made" in results(rig)[0], len(chat.posts)) == (True, 2)


async def test_an_api_that_recovers_during_the_trial_withholds_nothing(rig, chat):
    no = ModelError("no", "refused")
    await rig.start(chat)
    await rig.turn(chat, "a", no, text="the door code")
    await rig.turn(chat, "a", no, "without it", "with it")
    assert (chat.posts, "the door code" in rig.model.seen()) == ([("a", "with it")], True)


@pytest.mark.parametrize(("status", "posts"), [(500, [("a", "fine")]), (429, [])])
async def test_only_an_error_that_a_message_can_cause_leads_to_a_trial(rig, chat, status, posts):
    async def line():
        rig.model.will(line)
        error = failure_of(status, "no", {"retry-after": "0"})
        return error if "poison" in rig.model.seen() else "fine"

    await rig.start(chat)
    await rig.turn(chat, "a", line, text="poison")
    await rig.turn(chat, "a")
    assert chat.posts == posts


@pytest.mark.parametrize(("fits", "are_new"), [(15, False), (2, False), (2, True)])
async def test_an_unknown_refusal_of_a_long_request_folds_and_blames_nobody(
    rig, chat, fits, are_new
):
    async def line():
        rig.model.will(line)
        return ModelError("E1042", "refused") if rig.model.seen().count("page") > fits else "fine"

    await rig.start(chat)
    await overhear(chat, "b", *[f"page {n} {'word ' * 200}" for n in range(20)])
    if not are_new:
        await rig.turn(chat, "a")
    await rig.turn(chat, "a", line, text="the question")
    before = len(rig.model.requests)
    await rig.turn(chat, "a")
    assert (chat.posts, len(rig.model.requests)) == ([("a", "fine")] * 2, before + 1)
    assert "I remember." in rig.model.seen() and "API refused" not in rig.model.seen()


@pytest.mark.parametrize("poison", ["poison", None])
async def test_a_bad_message_or_a_passing_refusal_does_not_cost_a_long_context(rig, chat, poison):
    await rig.start(chat)
    await overhear(chat, "b", *[f"page {n} {'word ' * 200}" for n in range(20)])
    await rig.turn(chat, "a")
    if poison:
        await overhear(chat, "b", poison, *["word " * 100] * 2)
    else:
        rig.model.will(ModelError("no", "refused"))
    refuse(rig, "poison")
    for _ in range(2):
        await rig.turn(chat, "a")
    assert (rig.model.seen().count("page"), len(chat.posts)) == (20, 1 if poison else 2)
