"""Several turns at once, and a queue that is fair."""

import re
from collections import defaultdict, deque

import pytest

from host_core import Limits, ModelError, TurnEnded, TurnStarted
from host_core.speech import sending
from host_core.testing import ScriptedModel, call, channel, reply
from support import SEND_ROW, A, Gate, notices, overhear, plugin, routing, seen_in, shown, working

FOUR = {"agent": {"max_concurrent_turns": 4}}


def by(name):
    return {"author": {"id": name, "name": name}}


@pytest.fixture
def scripts(rig):
    """The lines for each place, by its thread or else its channel. Add `scripts.plugin`."""
    contexts, lines = [], defaultdict(deque)

    async def respond(request):
        if request.purpose == "round":
            place = contexts[-1].turn.place
            script = lines[place.thread_id or place.channel_id]
            rig.model.script = deque([script.popleft()] if script else [])
        return await ScriptedModel.respond(rig.model, request)

    def will(place, *more):
        lines[place].extend(more)

    rig.model.respond = respond
    will.plugin = plugin("peek", mcpl_tools=lambda context: contexts.append(context))
    return will


async def hold(chat, scripts, room, *lines, then="", text="hello", **more):
    """Starts a turn that plays some lines and then waits for the model. Returns its gate."""
    scripts(more.get("threadId", room), *lines, (gate := Gate()).then(then))
    await chat.hear(room, text, **more)
    await gate.reached.wait()
    return gate


async def finish(rig, gate):
    ended = len(rig.events(TurnEnded))
    gate.opened.set()
    await rig.until(lambda: len(rig.events(TurnEnded)) > ended)


def started(rig):
    return [each.place.thread_id or each.place.channel_id for each in rig.events(TurnStarted)]


async def test_no_more_than_the_limit_run_and_no_place_has_two(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], agent={"max_concurrent_turns": 2})
    first = await hold(chat, scripts, "a")
    await chat.hear("a", "again")
    second = await hold(chat, scripts, "b")
    await chat.hear("old", "third", **by("bo"))
    assert len((await rig.host.control.status()).turns) == 2
    await finish(rig, second)
    await rig.until(lambda: len(rig.events(TurnEnded)) == 2)
    assert started(rig) == ["a", "b", "old"]
    await finish(rig, first)
    await rig.settle()
    assert started(rig) == ["a", "b", "old", "a"]


async def test_a_turn_joins_the_others_as_one_block_when_it_ends(rig, chat, scripts):
    def in_order(seen):
        return re.findall(r"(?<!'query': ')[AB] (?:asks|looks|answers)", seen)

    await rig.start(chat, plugins=[scripts.plugin], **FOUR, **routing("hybrid"))
    await overhear(chat, "a", "before it")
    work = reply("A looks\n>>>nowhere A drafts", call("chat--read"))
    first = await hold(chat, scripts, "a", work, then=">>>a A answers", text="A asks")
    looks = call("history--search", query="A looks"), call("drafts", action="list")
    second = await hold(
        chat, scripts, "b", reply(*looks), then=reply("B looks", call("chat--read"))
    )
    assert "before it" in shown(rig)
    assert not any(each in rig.model.seen() for each in ("A asks", "A looks", "A drafts"))
    scripts("b", "B answers")
    await overhear(chat, "old", "meanwhile")
    await finish(rig, first)
    await finish(rig, second)
    assert ("A answers" in shown(rig), shown(rig).count("meanwhile")) == (False, 1)

    seen = await seen_in(rig, chat, "old")
    assert in_order(seen) == ["B looks", "B answers", "A asks", "A looks", "A answers"]
    assert seen.count("meanwhile") == 1
    assert str((await rig.host.control.context()).messages) == seen
    assert rig.model.seen().startswith(rig.model.seen(-2))
    await rig.stop()
    await rig.start(chat, plugins=[scripts.plugin])
    assert in_order(await seen_in(rig, chat, "old")) == [
        "A asks",
        "A looks",
        "A answers",
        "B looks",
        "B answers",
    ]


async def test_unsent_is_the_turns_own_bounce(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR, **routing("explicit"))
    first = await hold(chat, scripts, "a", "for A", then=">>a {{unsent}}")
    await finish(rig, await hold(chat, scripts, "b", "for B"))
    await finish(rig, first)
    assert chat.posts == [("a", "for A")]


async def test_long_posts_to_one_channel_do_not_interleave(rig, chat, scripts):
    gate = Gate()

    async def publish(params):
        await gate()
        return chat.answer("channels/publish", params)

    short = plugin(mcpl_limits=lambda: Limits(length=32))
    await rig.start(chat, plugins=[scripts.plugin, short], **FOUR)
    chat.on["channels/publish"] = publish
    parts = [each * 30 for each in "vwxyz"]
    scripts("1", " ".join(parts[:3]))
    await chat.hear("a", "first", threadId="1")
    await gate.reached.wait()
    (await hold(chat, scripts, "a", then=" ".join(parts[3:]), threadId="2")).opened.set()
    await rig.host.control.status()
    gate.opened.set()
    await rig.settle()
    assert [text for _, text in chat.posts] == parts


async def test_typing_stops_when_a_channels_last_turn_ends(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    gates = [await hold(chat, scripts, "a", threadId=each) for each in "12"]
    for gate in gates:
        await finish(rig, gate)
    await rig.settle()
    assert [each["op"] for each in chat.sent("channels/typing")] == ["start", "start", "stop"]


async def test_every_turn_resumes_after_a_stop_and_repeats_nothing(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    for room in "a", "b", "old":
        await hold(chat, scripts, room, reply(f"{room} looks", call("chat--read")))
        scripts(room, f"{room} answers")
    await rig.stop()
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    await rig.settle()
    assert sorted(chat.posts) == [
        (room, f"{room} {verb}") for room in ("a", "b", "old") for verb in ("answers", "looks")
    ]
    assert len(chat.calls("read")) == 3


async def test_a_turn_that_may_be_crashing_the_host_is_resumed_alone(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    gates = [await hold(chat, scripts, room) for room in "ab"]
    for is_last in False, True:
        await rig.stop()
        for room, gate in zip("ab", gates := [Gate(), Gate()], strict=True):
            scripts(room, gate.then(""))
        await rig.start(chat, plugins=[scripts.plugin], **FOUR)
        await gates[0].reached.wait()
        if not is_last:
            await gates[1].reached.wait()
    await chat.hear("old", "a new question")
    await rig.host.control.status()
    assert started(rig)[4:] == ["a"]
    for gate in gates:
        gate.opened.set()
    await rig.settle()
    assert started(rig)[4:] == ["a", "b", "old"]


async def test_cancelling_one_turn_leaves_the_others(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    gates = [await hold(chat, scripts, room, then=f"for {room}") for room in ("a", "b", "old")]
    assert await rig.host.control.cancel(1) == [1]
    await finish(rig, gates[1])
    assert (await rig.host.control.cancel(), chat.posts) == ([3], [("b", "for b")])


async def test_a_reload_waits_for_every_turn_and_starts_no_other(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    gates = [await hold(chat, scripts, room) for room in "ab"]
    assert (await rig.reload(chat, agent={"system_prompt": "Be brief."})).is_pending
    await chat.hear("old", "hello")
    for gate in gates:
        assert started(rig) == ["a", "b"]
        await finish(rig, gate)
    await rig.settle()
    assert ["Be brief." in each.system for each in rig.model.requests] == [False, False, True]


async def test_requests_that_fail_together_count_as_one_failure(rig, chat, scripts, caplog):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    busy = ModelError("busy", "transient")
    gates = [await hold(chat, scripts, room, then=busy) for room in ("a", "b", "old")]
    for room, gate in zip(("a", "b", "old"), gates, strict=True):
        scripts(room, "Here.")
        gate.opened.set()
    await chat.until(lambda: len(chat.posts) == 3)
    assert caplog.text.count("trying again") == 1


async def test_an_event_waits_while_its_home_has_a_turn(rig, chat, other, scripts):
    agent = {"max_concurrent_turns": 4, "home": {"server": "chat", "channel": "a"}}
    await rig.start(chat, other, plugins=[scripts.plugin], agent=agent)
    gate = await hold(chat, scripts, "a")
    await other.push("a tick")
    await finish(rig, await hold(chat, scripts, "b"))
    assert started(rig) == ["a", "b"]
    gate.opened.set()
    await rig.settle()
    assert started(rig) == ["a", "b", "a"]


async def test_servers_take_turns_and_then_people(rig, chat, other, scripts):
    other.channels.append(channel("dm"))
    await rig.start(chat, other, plugins=[scripts.plugin])
    gate = await hold(chat, scripts, "a", threadId="r0", **by("raider"))
    for name in "r1", "r2", "r3":
        await chat.hear("a", "spam", threadId=name, **by("raider"))
    for name in "ann", "bo":
        await chat.hear("b", "a question", threadId=name, **by(name))
    for name in "o1", "o2":
        await other.hear("a", "a question", threadId=name)
    gate.opened.set()
    await rig.settle()
    assert started(rig) == ["r0", "o1", "ann", "o2", "bo", "r1", "r2", "r3"]


async def test_one_person_cannot_fill_the_queue_for_everyone(rig, chat):
    chat.settings["max_waiting"] = 3
    await rig.start(chat)
    await rig.host.control.pause()
    people = *["raider"] * 4, "ann", "bo", "raider", "cy", "di"
    answers = [(await chat.hear("a", "hello", **by(name)))["accepted"] for name in people]
    assert answers == [True, True, True, False, True, True, False, True, False]


async def test_a_notice_about_one_turn_is_not_given_to_its_neighbour(rig, chat, scripts):
    await rig.start(chat, plugins=[scripts.plugin], **FOUR)
    await hold(chat, scripts, "a", text="A asks")
    gate = await hold(chat, scripts, "b", then=working())
    await rig.host.control.cancel(1)
    await finish(rig, gate)
    assert "cancelled" not in shown(rig)
    assert "cancelled on purpose" in (await seen_in(rig, chat, "old")).partition("A asks")[2]


async def test_words_behind_a_slow_send_wait_in_the_outbox(rig, chat, scripts, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE_SECONDS", 0.05)
    chat.tools["send"] = (gate := Gate()).then("sent")
    aimed = plugin(mcpl_aim=lambda: A)
    await rig.start(chat, plugins=[scripts.plugin, aimed], send_tools=[SEND_ROW], **FOUR)
    scripts("1", reply(call("chat--send", text="first")))
    await chat.hear("a", "hello", threadId="1")
    await gate.reached.wait()
    await finish(rig, await hold(chat, scripts, "a", then="second", threadId="2"))
    assert ([each.text for each in (await rig.host.control.status()).outbox], chat.posts) == (
        ["second"],
        [],
    )
    gate.opened.set()
    await chat.until(lambda: chat.posts == [("a", "second")])


async def test_a_turn_that_never_asks_the_model_loses_nothing_from_the_view(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "The first answer.")
    await overhear(chat, "b", "chatter")
    rig.model.will(ModelError("bad key"))
    await rig.turn(chat, "a", messageId="7")
    await chat.hear("a", "[deleted]", messageId="7", tags=["chat:deleted"])
    await rig.until(lambda: [each for each in rig.events(TurnEnded)[1:] if not each.is_paused])
    seen = await seen_in(rig, chat, "b")
    assert ("The first answer." in seen, "chatter" in seen) == (True, True)


async def test_the_last_briefing_is_the_turns_own_after_turns_that_overlapped(rig, chat):
    await rig.start(chat, agent={"max_concurrent_turns": 2})
    rig.model.will((gate := Gate()).then("slow"), "quick")
    await chat.hear("a", "one")
    await gate.reached.wait()
    await chat.hear("b", "two")
    await rig.until(lambda: rig.events(TurnEnded))
    gate.opened.set()
    await rig.settle()
    await rig.turn(chat, "a")
    assert "channel 'a'" in notices(rig)[-1]
