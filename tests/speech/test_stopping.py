"""A clean stop lets posts in flight finish, and leaves the rest for the next start."""

import anyio
import pytest

from host_core import Limits, TurnEnded, tasks
from host_core.testing import call, reply
from support import SEND_ROW, Gate, plugin, results

PARTS = [f"This is part {number} of the reply." for number in range(4)]
SHORT = plugin(mcpl_limits=lambda: Limits(length=40))


def texts(chat):
    return [text for _, text in chat.posts]


async def stop_at_the_gate(rig, gate):
    """Begins a clean stop while a request is held at the gate, and then lets that request go."""
    await gate.reached.wait()
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: rig.stop(gracefully=True))
        await anyio.wait_all_tasks_blocked()
        gate.opened.set()


@pytest.fixture
def gate(chat):
    gate = Gate()
    chat.on["channels/publish"] = gate.then({"delivered": True})
    return gate


async def test_a_long_reply_is_finished_before_the_host_stops(rig, chat, gate):
    await rig.start(chat, plugins=[SHORT])
    rig.model.will("\n\n".join(PARTS))
    await chat.hear("old", "hello")
    await stop_at_the_gate(rig, gate)
    assert texts(chat) == PARTS
    await rig.start(chat, plugins=[SHORT])
    await rig.settle()
    assert (texts(chat), await rig.drafts(), len(rig.model.requests)) == (PARTS, [], 1)


async def test_parts_that_there_is_no_time_for_go_at_the_next_start(rig, chat, gate, monkeypatch):
    monkeypatch.setattr(tasks, "SENDING_GRACE_SECONDS", 0)
    await rig.start(chat, plugins=[SHORT])
    rig.model.will("\n\n".join(PARTS))
    await chat.hear("old", "hello")
    await stop_at_the_gate(rig, gate)
    assert texts(chat) == PARTS[:1]
    await rig.start(chat, plugins=[SHORT])
    await rig.settle()
    assert (texts(chat), await rig.drafts()) == (PARTS, [])


async def test_a_hurried_stop_leaves_only_the_part_in_flight_in_doubt(rig, chat, gate):
    await rig.start(chat, plugins=[SHORT])
    rig.model.will("\n\n".join(PARTS))
    await chat.hear("old", "hello")
    await gate.reached.wait()
    await rig.stop()
    gate.opened.set()
    await rig.start(chat, plugins=[SHORT])
    await rig.settle()
    [draft] = await rig.host.drafts()
    assert (texts(chat), draft.text, draft.state) == (PARTS, PARTS[0], "unconfirmed")


async def test_a_send_gets_its_real_result_and_the_prose_behind_it_is_posted(rig, chat):
    chat.tools["send"] = (gate := Gate()).then({"channelId": "b"})
    await rig.start(chat, send_tools=[SEND_ROW])
    rig.model.will(reply("I told them.", call("chat--send", text="Hi.")))
    await chat.hear("a", "hello")
    await stop_at_the_gate(rig, gate)
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.settle()
    assert (results(rig), len(chat.calls("send"))) == (['{"channelId": "b"}'], 1)
    assert (chat.posts, await rig.drafts()) == ([("a", "I told them.")], [])


async def test_clean_stops_never_use_up_a_turn(rig, chat):
    await rig.start(chat)
    for number in range(6):
        rig.model.will(gate := Gate())
        await (rig.start(chat) if number else chat.hear("a", "hello"))
        await gate.reached.wait()
        await rig.stop(gracefully=True)
    rig.model.will("At last.")
    await rig.start(chat)
    await rig.settle()
    assert (chat.posts, rig.events(TurnEnded)) == ([("a", "At last.")], [TurnEnded(1, None)])


async def test_a_split_send_tells_the_model_which_parts_are_left(rig, chat, monkeypatch):
    monkeypatch.setattr(tasks, "SENDING_GRACE_SECONDS", 0)
    chat.tools["send"] = (gate := Gate()).then("sent")
    await rig.start(chat, send_tools=[SEND_ROW], plugins=[SHORT])
    rig.model.will(reply(call("chat--send", text="\n\n".join(PARTS))))
    await chat.hear("a", "hello")
    await stop_at_the_gate(rig, gate)
    await rig.start(chat, send_tools=[SEND_ROW], plugins=[SHORT])
    await rig.settle()
    [draft] = await rig.host.drafts()
    assert (len(chat.calls("send")), draft.text, draft.state) == (1, "\n\n".join(PARTS[1:]), "held")
    assert f"kept as draft {draft.id}" in results(rig)[0]


async def test_an_ordinary_call_gets_a_moment_to_return(rig, chat):
    chat.tools["read"] = (gate := Gate()).then("contents")
    await rig.start(chat)
    rig.model.will(reply(call("chat--read")))
    await chat.hear("a", "hello")
    await stop_at_the_gate(rig, gate)
    await rig.start(chat)
    await rig.settle()
    assert results(rig) == ["contents"]
