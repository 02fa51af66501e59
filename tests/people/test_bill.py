"""The limits for each person and each day, and what things cost."""

import pytest

from host_core import UNVERIFIED, ModelReply, Text, Tool, TurnEnded, Usage
from host_core.testing import call, reply
from support import BO, MAL, OLGA, OWNER, after, place, plugin, shown, working

PRICE = {"price": {"input": 3.0, "cached_input": 0.3, "output": 15.0}}
USAGE = Usage(input_tokens=1_000_000, cache_read_tokens=500_000, output_tokens=100_000)
COST = 1.5 + 0.15 + 1.5


def costly(*blocks):
    return ModelReply(blocks or (Text("Answer"),), usage=USAGE)


def answered(rig):
    return len([each for each in rig.events(TurnEnded) if not each.is_paused])


async def test_a_persons_further_messages_are_kept_and_wake_nothing_for_an_hour(rig, chat):
    settings = {"people": OWNER, "agent": {"max_turns_per_person": 2}}
    await rig.start(chat, **settings)
    for _ in range(2):
        await rig.turn(chat, "hall", **MAL)
    await rig.stop()
    await rig.start(chat, **settings)
    await rig.turn(chat, "yard", text="the third", **MAL)
    assert "agent.max_turns_per_person" in (await rig.host.control.why("the third")).verdict
    for each in BO, OLGA, OLGA, OLGA:
        await rig.turn(chat, "yard", **each)
    assert (answered(rig), "the third" in shown(rig)) == (6, True)
    rig.advance_clock(3601)
    await rig.turn(chat, "hall", **MAL)
    assert answered(rig) == 7


async def test_a_burst_is_limited_by_the_turns_that_it_would_need(rig, chat):
    await rig.start(chat, agent={"max_turns_per_person": 3})
    threads = [1, 1, 1, 1, 2, 3, 4, 5, 3]
    burst = [chat.message("hall", f"number {n}", threadId=t) for n, t in enumerate(threads)]
    await chat.request("channels/incoming", {"messages": burst})
    await rig.settle()
    actions = [(await rig.host.control.why(f"number {n}")).wake.action for n in (3, 6, 8)]
    assert (answered(rig), actions) == (3, ["now", "never", "now"])


async def test_timers_count_against_the_person_who_caused_them(rig, chat):
    await rig.start(chat, agent={"max_turns_per_person": 2})
    rig.model.will(*(reply(call("skip_reply", wake_in_seconds=60)) for _ in range(4)))
    await rig.turn(chat, "hall")
    for _ in range(3):
        rig.advance_clock(61)
        await rig.host.control.resume()
        await rig.settle()
    assert answered(rig) == 2


@pytest.mark.parametrize("limit", [{"max_tokens_per_day": 1_000_000}, {"max_cost_per_day": 3}])
async def test_once_the_budget_is_spent_only_an_owner_is_answered(rig, chat, limit):
    settings = {"people": OWNER, "agent": limit, "model": PRICE}
    await rig.start(chat, **settings)
    await rig.turn(chat, "hall", costly(), **MAL)
    await rig.stop()
    await rig.start(chat, **settings)
    await rig.turn(chat, "yard", **BO)
    joins = after(lambda: chat.hear("olga", "me too", **MAL), working())
    await rig.turn(chat, "olga", joins, "For Olga", **OLGA)
    assert "me too" not in shown(rig)
    rig.model.will("For the operator")
    await rig.host.control.wake(place("mal"), "Say something.")
    await rig.settle()
    assert chat.posts[1:] == [("olga", "For Olga"), ("mal", "For the operator")]
    assert next(iter(limit)) in (await rig.host.control.status()).troubles[0].description
    rig.advance_clock(24 * 3600)
    await rig.host.control.resume()
    await rig.settle()
    assert answered(rig) == 5


@pytest.mark.parametrize("where", ["olga", "hall"])
async def test_the_owner_does_not_wait_behind_a_turn_that_the_budget_paused(rig, chat, where):
    await rig.start(chat, people=OWNER, agent={"max_tokens_per_day": 1000})
    await rig.turn(chat, "hall", costly(call("chat--read")), **MAL)
    assert rig.events(TurnEnded)[-1].is_paused
    await rig.turn(chat, where, "For Olga", text="Are you there?", **OLGA)
    assert (chat.posts, "Are you there?" in shown(rig)) == ([(where, "For Olga")], True)
    assert len((await rig.host.control.status()).turns) == (where == "olga")


async def test_costs_are_given_by_day_room_person_and_model(rig, chat):
    await rig.start(chat, model=PRICE)
    joins = after(lambda: chat.hear("hall", "me too", **BO), costly(call("chat--read")))
    await rig.turn(chat, "hall", joins, costly(), **MAL)
    await rig.reload(chat, model={"name": "free"})
    await rig.turn(chat, "yard", costly(), **OLGA)
    costs = (await rig.host.control.status()).costs
    assert [(each.by, each.name, each.cost) for each in costs[1:]] == [
        ("room", "#hall", pytest.approx(2 * COST)),
        ("room", "#yard", None),
        ("person", "Mal", pytest.approx(1.5 * COST)),
        ("person", "Bo", pytest.approx(0.5 * COST)),
        ("person", "Olga", None),
        ("model", "scripted/scripted", pytest.approx(2 * COST)),
        ("model", "scripted/free", None),
    ]
    assert (costs[0].by, costs[0].input_tokens) == ("day", 3_000_000)


async def test_a_chain_of_wakes_from_an_owners_turn_does_not_outrun_the_budget(rig, chat):
    def tools(context):
        async def run(arguments, round):
            return str(await context.control.wake(place(arguments["to"]), "Ring."))

        return [Tool(name="ring", description="", run=run)]

    await rig.start(
        chat, plugins=[plugin(mcpl_tools=tools)], people=OWNER, agent={"max_tokens_per_day": 1}
    )
    rings = (costly(call("ring", to=to), call("skip_reply")) for to in ["yard", "hall"] * 3)
    await rig.turn(chat, "hall", *rings, **OLGA)
    assert answered(rig) == 2


async def test_an_owners_id_that_is_not_verified_escapes_neither_limit(rig, chat):
    await rig.start(chat, people=OWNER, agent={"max_turns_per_person": 2, "max_tokens_per_day": 1})
    await rig.turn(chat, "hall", costly(), tags=[UNVERIFIED], **OLGA)
    for where in "yard", "mal":
        await rig.turn(chat, where, tags=[UNVERIFIED], **OLGA)
    waiting = (await rig.host.control.status()).waiting
    assert (answered(rig), [each.place.channel_id for each in waiting]) == (1, ["yard"])


async def test_a_full_queue_does_not_shut_the_owner_out(rig, chat):
    chat.settings["max_waiting"] = 2
    await rig.start(chat, people=OWNER, agent={"max_tokens_per_day": 1})
    await rig.turn(chat, "hall", costly())
    accepted = [(await chat.hear("hall", "hi", author={"id": n}))["accepted"] for n in "abc"]
    await rig.turn(chat, "olga", "For Olga", **OLGA)
    assert (accepted, chat.posts[-1]) == ([True, True, False], ("olga", "For Olga"))
