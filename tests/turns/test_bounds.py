"""What stops the agent from running on: bots, its own wakes, time and tokens."""

import pytest

from host_core import Channel, ModelReply, Text, TurnEnded, TurnStarted, Usage
from host_core.testing import call, reply
from support import SEND_ROW, Gate, after, notices, plugin, results, routing, working

BOT = {"tags": ["chat:mention", "chat:from-bot"], "author": {"id": "hal"}}
AGENT = BOT | {"tags": ["chat:dm", "chat:from-agent"]}


def turns(rig):
    return len(rig.events(TurnStarted))


async def test_bots_get_six_turns_in_a_channel_in_any_threads_and_across_restarts(
    rig, chat, caplog
):
    for attempt in range(2):
        await rig.start(chat)
        for number in range(4):
            await rig.turn(chat, "a", threadId=f"{attempt}.{number}", **[BOT, AGENT][attempt])
        await rig.stop()
    await rig.start(chat)
    assert turns(rig) == 6
    await rig.turn(chat, "b", **BOT)
    assert (turns(rig), caplog.text.count("bots have reached agent.max_bot_turns")) == (7, 1)
    assert sum("until a person speaks" in each for each in notices(rig)) == 1


@pytest.mark.parametrize(
    ("channel_id", "message", "is_a_person"),
    [
        ("a", {"tags": ["chat:ambient"], "threadId": "t"}, True),
        ("b", {"tags": ["chat:ambient"]}, False),
        ("a", {"tags": ["chat:ambient", "chat:system"]}, False),
        ("a", {"tags": ["chat:ambient"], "author": None}, False),
        ("a", {"tags": ["chat:from-self"]}, False),
        ("a", {"tags": ["chat:reaction", "chat:from-human"]}, False),
    ],
)
async def test_only_a_person_who_speaks_there_lets_bots_in_again(
    rig, chat, channel_id, message, is_a_person
):
    await rig.start(chat, agent={"max_bot_turns": 1})
    await rig.turn(chat, "a", **BOT)
    await rig.turn(chat, channel_id, **message)
    await rig.turn(chat, "a", **BOT)
    assert turns(rig) == 1 + is_a_person


async def test_bots_that_were_already_waiting_are_stopped_too_but_a_person_is_not(rig, chat):
    await rig.start(chat, agent={"max_bot_turns": 2}, wake=[{"action": "now"}])
    batch = [chat.message("a", f"bot {n}", threadId=str(n), **BOT) for n in range(5)]
    await chat.request("channels/incoming", {"messages": [*batch, chat.message("a", "person")]})
    await rig.settle()
    assert [each.place.thread_id for each in rig.events(TurnStarted)] == ["0", None, "1", "2"]
    assert "bot 4" in rig.model.seen()


async def test_a_rally_inside_one_turn_is_stopped(rig, chat):
    async def send(arguments):
        await chat.hear("a", "and you", **BOT)
        return "sent"

    chat.tools["send"] = send
    await rig.start(chat, agent={"max_bot_turns": 3}, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", *(reply(call("chat--send", text="thanks")) for _ in range(8)), **BOT)
    assert len(chat.calls("send")) == 3


async def test_the_agent_wakes_itself_six_times_running_until_someone_else_does(rig, chat, caplog):
    await rig.start(chat, **routing("explicit"))
    for total in 7, 14:
        await rig.turn(chat, "a", *(f">>a ! {total}.{n}" for n in range(7)))
        assert turns(rig) == total
    assert "max_own_turns" in caplog.text
    assert any("You were not woken as you asked" in each for each in notices(rig))


async def test_a_timer_counts_as_the_agents_own_wake(rig, chat):
    await rig.start(chat, agent={"max_own_turns": 0})
    await rig.turn(chat, "a", reply(call("skip_reply", wake_in_seconds=1)))
    await rig.turn(chat, "b")
    assert any("agent.max_own_turns (0)" in each for each in notices(rig))


async def test_a_turn_that_runs_out_of_time_loses_nothing_and_the_next_goes_on(rig, chat, caplog):
    chat.tools["send"] = Gate()
    await rig.start(chat, agent={"max_turn_seconds": 1}, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", working("first"), reply("beside", call("chat--send", text="x")))
    assert rig.events(TurnEnded)[0].error == "it reached agent.max_turn_seconds, which is 1"
    await rig.turn(chat, "b", "next")
    assert "Outcome unknown: the turn ran out of time" in results(rig)[-1]
    assert "max_turn_seconds" in "".join(notices(rig)) and "max_turn_seconds" in caplog.text
    assert (chat.completes, await rig.drafts()) == ([("a", "first"), ("b", "next")], ["beside"])


async def test_past_the_days_tokens_messages_wait_for_tomorrow(rig, chat, caplog):
    def costly(*content):
        return ModelReply(content, usage=Usage(input_tokens=500, output_tokens=100))

    agent = {"max_tokens_per_day": 1000}
    await rig.start(chat, agent=agent)
    await rig.turn(chat, "a", costly(Text("one")))
    await rig.turn(chat, "a", costly(Text("two"), call("chat--read")), "tomorrow")
    assert "max_tokens_per_day" in rig.events(TurnEnded)[-1].error
    await rig.stop()
    await rig.start(chat, agent=agent)
    await rig.turn(chat, "b")
    assert (len(rig.model.requests), "until midnight UTC" in caplog.text) == (2, True)

    rig.advance_clock(24 * 3600)
    await rig.turn(chat, "b")
    assert chat.posts == [("a", "one"), ("a", "two"), ("a", "tomorrow")]
    assert any("rest of that day" in each for each in notices(rig))


async def test_tokens_are_estimated_for_an_api_that_counts_none(rig, chat):
    await rig.start(chat, agent={"max_tokens_per_day": 100})
    await rig.turn(chat, "a", "one")
    await rig.turn(chat, "a", "two")
    assert chat.posts == [("a", "one")]


async def test_past_the_limit_on_waiting_a_message_is_refused_and_can_come_again(rig, chat, other):
    chat.settings["max_waiting"] = 2
    await rig.start(chat, other)
    rig.model.will((gate := Gate()).then(""))
    await other.hear("a", "busy")
    await gate.reached.wait()
    answers = [await chat.hear("a", f"no. {n}", messageId=str(n)) for n in (1, 2, 3, 1)]
    assert [each.get("refusal") for each in answers] == [None, None, "unavailable", None]
    assert (await chat.push("x"))["accepted"] is False
    assert (await other.hear("a", "x"))["accepted"]
    assert (await chat.hear("a", "x", tags=["chat:ambient"]))["accepted"]
    chat.notify("channels/incoming", {"messages": [chat.message("b", "cannot be refused")]})
    await chat.catch_up()
    gate.opened.set()
    await rig.settle()
    await rig.turn(chat, "a", text="no. 3", messageId="3")
    assert [rig.model.seen().count(text) for text in ("no. 3", "cannot be refused")] == [1, 1]


async def test_a_turn_for_a_person_ends_the_run_of_turns_for_bots(rig, chat):
    await rig.start(chat, agent={"max_bot_turns": 1})
    batch = [chat.message("a", "bot", threadId="t", **BOT), chat.message("a", "person")]
    await chat.request("channels/incoming", {"messages": batch})
    await rig.settle()
    await rig.turn(chat, "a", **BOT)
    assert turns(rig) == 3


@pytest.mark.parametrize("at_once", [False, True])
async def test_threads_that_are_channels_of_their_own_share_a_budget(rig, chat, at_once):
    def find(message):
        return Channel(server_id="chat", id=message.place.channel_id)

    await rig.start(chat, plugins=[plugin(mcpl_find_channel=find)], agent={"max_bot_turns": 2})
    messages = [
        chat.message(channel_id, "x", **BOT) for channel_id in ("t1", "t2", "t3", "t4", "a")
    ]
    for batch in [messages] if at_once else ([each] for each in messages):
        await chat.request("channels/incoming", {"messages": batch})
        await rig.settle()
    assert [each.place.channel_id for each in rig.events(TurnStarted)] == ["t1", "t2", "a"]


async def test_a_follow_up_that_joins_a_turn_at_its_limit_gets_one_of_its_own(rig, chat):
    await rig.start(chat, agent={"max_rounds": 2})
    await rig.turn(chat, "a", after(lambda: chat.hear("a", "and?"), working()), working(), "this")
    assert (turns(rig), chat.posts) == (2, [("a", "this")])
