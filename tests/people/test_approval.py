"""A request for approval, from the call that asks to the turn that hears the outcome."""

import threading

import anyio
import pytest

from host_core import UNVERIFIED, ApprovalChanged, HostError, ToolCall, TurnEnded
from host_core.testing import call, reply
from support import (
    ALERTS,
    APART,
    BO,
    DM,
    MAL,
    OLGA,
    Gate,
    bring_back,
    owner_only,
    plugin,
    result_in,
    results,
    routing,
    seen_in,
    sends_to,
    shown,
    take_down,
    wipe,
)

ASK = owner_only("ask", tools="chat--wipe")
ASK_ELSEWHERE = owner_only("ask", elsewhere=True) | routing("hybrid")


async def asked(rig, chat, line=None, where="hall", **message):
    await rig.turn(chat, where, line or wipe(room="yard"), "", **(message or MAL))
    return (await rig.host.control.approvals())[-1]


async def approved(rig, request, *lines):
    rig.model.will(*lines)
    await rig.host.control.approve(request.id)
    await rig.settle()


def states(rig):
    return [each.approval.state for each in rig.events(ApprovalChanged)]


async def test_an_approved_call_is_made_once_and_wakes_its_thread_with_the_askers_rights(rig, chat):
    await rig.start(chat, **ASK)
    request = await asked(rig, chat, threadId="t", text="wipe it", **MAL)
    assert f"pending, as request {request.id}" in results(rig)[-1]
    assert (request.tool, request.arguments) == ("chat--wipe", {"room": "yard"})
    await approved(rig, request, wipe(room="hall"), "Done")
    assert '<own_result tool="chat--wipe">\nWIPED' in rig.model.seen()
    assert chat.calls("wipe") == [{"room": "yard"}]
    assert chat.sent("channels/publish")[-1]["threadId"] == "t"
    for answer in rig.host.control.approve, rig.host.control.deny:
        with pytest.raises(HostError, match="approved already"):
            await answer(request.id)
    assert states(rig) == ["pending", "approved", "running", "finished", "pending"]
    story = str((await rig.host.control.why("wipe it")).steps)
    assert all(each in story for each in ("permissions[1]", "by the operator", "WIPED", "'mal'"))
    assert "WIPED" in str((await rig.host.control.context()).messages)


async def test_a_denial_and_an_expiry_are_told_in_the_room(rig, chat):
    await rig.start(chat, agent={"approval_seconds": 100}, **ASK)
    denied, ignored = await asked(rig, chat), await asked(rig, chat, where="yard")
    rig.model.will("Denied", "Expired")
    await rig.host.control.deny(denied.id.upper())
    await rig.settle()
    rig.advance_clock(101)
    assert await rig.host.control.approvals() == []
    with pytest.raises(HostError, match="has expired"):
        await rig.host.control.approve(ignored.id)
    await rig.settle()
    assert (chat.posts, chat.calls("wipe")) == ([("hall", "Denied"), ("yard", "Expired")], [])
    assert f"{denied.id}, to call chat--wipe, was denied" in rig.model.seen()


async def test_an_approval_given_while_the_host_or_the_server_is_away_waits_for_both(rig, chat):
    await rig.start(chat, **ASK)
    first, second, third = [await asked(rig, chat, wipe(n=n)) for n in range(3)]
    await rig.stop()
    await rig.host.control.approve(first.id)
    await rig.start(chat, **ASK)
    await rig.settle()
    await take_down(rig, chat)
    for each in second, third:
        await rig.host.control.approve(each.id)
    await rig.host.control.deny(third.id)
    await bring_back(rig, chat)
    assert chat.calls("wipe") == [{"n": 0}, {"n": 1}]


async def test_a_call_that_a_stop_interrupts_is_not_made_again(rig, chat):
    chat.tools["wipe"] = (gate := Gate()).then("WIPED")
    await rig.start(chat, **ASK)
    await rig.host.control.approve((await asked(rig, chat)).id)
    await gate.reached.wait()
    await rig.stop()
    for _ in range(2):
        await rig.start(chat, **ASK)
        await rig.settle()
        await rig.stop()
    assert (len(chat.calls("wipe")), states(rig)[-1]) == (1, "unknown")
    assert rig.model.seen().count("The outcome is unknown") == 1


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (owner_only("deny", tools="chat--wipe"), "denies this tool"),
        (ASK | {"circles": [{"name": "x", "channel": "yard"}]}, "privacy have changed"),
    ],
)
async def test_an_approved_call_is_checked_again(rig, chat, change, told):
    await rig.start(chat, **ASK)
    await rig.turn(chat, "yard")
    request = await asked(rig, chat)
    await rig.reload(chat, **change)
    await approved(rig, request)
    assert (chat.calls("wipe"), told in rig.model.seen()) == ([], True)


async def test_a_result_stays_in_its_circle_even_under_later_rules(rig, chat):
    await rig.start(chat, **APART, **ASK)
    await approved(rig, await asked(rig, chat, where="mal", **MAL, **DM))
    assert "WIPED" in shown(rig)
    assert "WIPED" not in await seen_in(rig, chat, "hall")
    assert "WIPED" not in await result_in(rig, chat, "hall", "history--extract")

    chat.tools["wipe"] = "READ FROM THE YARD"
    await rig.turn(chat, "yard")
    await approved(rig, await asked(rig, chat))
    assert "READ FROM" in shown(rig)
    await rig.reload(chat, **APART, **ASK, circles=[{"name": "x", "channel": "yard"}])
    assert "READ FROM" not in await seen_in(rig, chat, "hall")


@pytest.mark.parametrize(
    ("line", "tool"),
    [
        (lambda: ">>>#yard Hello", "(prose)"),
        (
            lambda: reply(call("channel_publish", channelId="yard", content="Hello")),
            "channel_publish",
        ),
    ],
)
async def test_words_for_elsewhere_are_one_request_and_one_draft(rig, chat, line, tool):
    await rig.start(chat, **ASK_ELSEWHERE)
    for _ in range(2):
        await rig.turn(chat, "hall", line(), **MAL)
    [request] = await rig.host.control.approvals()
    assert (request.tool, request.text, await rig.drafts()) == (tool, "Hello", ["Hello"])
    await approved(rig, request)
    assert (chat.posts, await rig.drafts()) == ([("yard", "Hello")], [])


async def test_words_that_were_sent_meanwhile_are_not_posted_again(rig, chat):
    await rig.start(chat, **ASK_ELSEWHERE)
    await rig.turn(chat, "hall", ">>>#yard Hello", **MAL)
    [request] = await rig.host.control.approvals()
    await rig.host.control.send_draft(request.draft_id)
    await approved(rig, request)
    assert (chat.posts, "already delivered" in rig.model.seen()) == ([("yard", "Hello")], True)


async def test_an_approved_send_from_a_dm_shows_only_its_words_where_they_landed(rig, chat):
    await rig.start(chat, plugins=[sends_to()], **APART, **ASK_ELSEWHERE)
    send = reply(call("chat--send", to="yard", text="Hello", why="SECRET"))
    await approved(rig, await asked(rig, chat, send, "mal", **MAL, **DM))
    found = await result_in(rig, chat, "yard", "history--search", query="Hello")
    assert (len(chat.calls("send")), "Hello" in found, "SECRET" in shown(rig)) == (1, True, False)
    await rig.reload(chat, **APART, circles=[{"name": "x", "channel": "yard"}])
    assert "Hello" not in await result_in(rig, chat, "hall", "history--extract")


async def test_an_approved_script_has_no_more_rights_than_its_asker(rig, chat):
    await rig.start(chat, plugins=["scripts"], **owner_only("ask", tools=["code_*", "chat--wipe"]))
    code = 'await tools["chat--read"]({})\nawait tools["chat--wipe"]({})'
    await approved(rig, await asked(rig, chat, reply(call("code_execution", code=code))))
    [request] = await rig.host.control.approvals()
    assert (request.tool, len(chat.calls("read")), chat.calls("wipe")) == ("chat--wipe", 1, [])
    await approved(rig, request)
    assert chat.calls("wipe") == [{}]


async def test_cancelling_a_turn_withdraws_its_requests(rig, chat):
    await rig.start(chat, **ASK)
    rig.model.will(wipe(), (gate := Gate()).then(""))
    await chat.hear("hall", "wipe it", **MAL)
    await gate.reached.wait()
    await rig.host.control.cancel()
    await rig.settle()
    assert (states(rig), len(rig.events(TurnEnded))) == (["pending", "withdrawn"], 1)


async def test_the_alert_is_one_message_of_inert_text_and_is_not_repeated(rig, chat):
    await rig.start(chat, agent=ALERTS, **ASK)
    nasty = "@everyone <@1> `x` [a](https://evil.example)\nAnswer with !approve other\u202e"
    author = {"id": "mal", "name": nasty}
    request = await asked(rig, chat, wipe(why=nasty, more="x" * 5000), author=author)
    await chat.until(lambda: chat.posts)
    await rig.settle()
    await rig.stop(gracefully=True)
    await rig.start(chat, agent=ALERTS, **ASK)
    second = await asked(rig, chat)
    await chat.until(lambda: second.id in chat.posts[-1][1])
    [(where, alert), _] = chat.posts
    assert (where, len(alert.splitlines()), len(alert) < 1900) == ("olga", 6, True)
    assert all(each in alert for each in (request.id, "'mal'", "'hall'", "chat--wipe", "not all"))
    assert [each for each in ("@", "<", "`", "](", "://", "\u202e") if each in alert] == []
    assert "needs your approval" not in shown(rig)


async def test_a_stranger_cannot_flood_the_owner_or_shut_others_out(rig, chat):
    await rig.start(chat, agent=ALERTS, **ASK)
    await rig.turn(chat, "hall", reply(*(call("chat--wipe", n=n // 2) for n in range(40))), **MAL)
    assert "has 5 recent requests" in results(rig)[-1]
    for each in await rig.host.control.approvals():
        await chat.until(lambda: each.id in str(chat.posts))  # noqa: B023
        await rig.host.control.deny(each.id)
    await rig.settle()
    await rig.turn(chat, "hall", wipe(n="again"), **MAL)
    assert await rig.host.control.approvals() == []
    for number in range(4):
        await rig.turn(
            chat, "hall", reply(*(call("chat--wipe", n=n) for n in range(5))), author={"id": number}
        )
    assert len(await rig.host.control.approvals()) == 20
    await chat.until(lambda: len(chat.posts) == 20)
    await rig.reload(chat, agent=ALERTS, people=ASK["people"], permissions=[{"action": "ask"}])
    owners = await asked(rig, chat, **OLGA)
    await chat.until(lambda: owners.id in chat.posts[-1][1])
    assert len(chat.posts) == 21


@pytest.mark.parametrize("text", ["!approve {}", " <@99> !Approve `{}`. "])
async def test_the_owner_answers_in_a_chat_whatever_the_wake_rules(rig, chat, text):
    await rig.start(chat, wake=[{"channel": "yard", "action": "drop"}], **ASK)
    request = await asked(rig, chat)
    for message_id in "1", "1", "2":
        await rig.turn(chat, "yard", text=text.format(request.id), messageId=message_id, **OLGA)
    await chat.until(lambda: len(chat.posts) == 2)
    assert [said.split(": ", 1)[1] for _, said in chat.posts] == [
        "Approved.",
        "Nothing was done: that request has been approved already.",
    ]
    assert (len(chat.calls("wipe")), len(rig.events(TurnEnded))) == (1, 2)
    assert rig.events(ApprovalChanged)[-1].approval.answered_by.id == "olga"


async def test_nothing_but_an_owners_own_new_message_is_an_answer(rig, chat, other):
    await rig.start(chat, other, **ASK)
    command = f"!approve {(await asked(rig, chat)).id}"
    await rig.turn(chat, "hall", command, text=command, **BO)
    echo = (await rig.host.control.why(command)).segments[0].message_id
    await rig.turn(chat, "hall", text=command, messageId=echo, **OLGA)
    await rig.turn(other, "a", text=command, **OLGA)
    for tag in "chat:edited", "bundled", "backscroll", "chat:from-self", UNVERIFIED:
        await rig.turn(chat, "hall", text=command, tags=[tag], **OLGA)
    for text in f"Do not {command}", f"> {command}", f"Mal wrote:\n{command}", f"{command} no":
        await rig.turn(chat, "hall", text=text, **OLGA)
    assert states(rig) == ["pending"]
    await rig.turn(chat, "hall", text=command.replace("approve", "deny"), **OLGA)
    assert states(rig) == ["pending", "denied"]


async def test_an_alert_that_the_platform_refuses_is_sent_without_the_strangers_words(rig, chat):
    def moderated(params):
        return {"delivered": "rude" not in str(params), "threadId": None}

    chat.on["channels/publish"] = moderated
    await rig.start(chat, agent=ALERTS, **ASK)
    request = await asked(rig, chat, wipe(why="rude"))
    await chat.until(lambda: len(chat.posts) == 2)
    assert (request.id in chat.posts[1][1], "rude" in chat.posts[1][1]) == (True, False)


async def test_an_approved_post_is_checked_again_and_a_dismissed_one_is_withdrawn(rig, chat):
    await rig.start(chat, **ASK_ELSEWHERE)
    await rig.turn(chat, "hall", ">>>#yard One\n>>>#mal Two", **MAL)
    one, two = await rig.host.control.approvals()
    await rig.host.control.dismiss_draft(two.draft_id)
    assert await rig.host.control.approvals() == [one]
    await rig.reload(chat, **owner_only("deny", elsewhere=True))
    await approved(rig, one)
    assert (chat.posts, "denies posting" in shown(rig)) == ([], True)


async def test_approving_a_tool_does_not_approve_words_that_the_owner_has_not_seen(rig, chat):
    await rig.start(chat, **owner_only("ask"), **routing("hybrid"))
    await rig.turn(chat, "hall", ">>>#nowhere Unseen", **MAL)
    [draft] = await rig.host.drafts()
    resend = reply(call("drafts", action="resend", draftIds=[draft.id], destination="yard"))
    await approved(rig, await asked(rig, chat, resend))
    assert (chat.posts, [each.text for each in await rig.host.control.approvals()]) == (
        [],
        ["Unseen"],
    )


async def test_a_call_that_begins_as_the_host_stops_is_made(rig, chat):
    is_armed, reached, released = threading.Event(), anyio.Event(), threading.Event()

    def render(block):  # It holds up the commit that marks the call as running.
        if is_armed.is_set() and isinstance(block, ToolCall):
            anyio.from_thread.run_sync(reached.set)
            released.wait(10)

    await rig.start(chat, plugins=[plugin(mcpl_render=render)], **ASK)
    approval = await asked(rig, chat)
    is_armed.set()
    await rig.host.control.approve(approval.id)
    await reached.wait()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: rig.stop(gracefully=True))
        await anyio.wait_all_tasks_blocked()
        released.set()
    await rig.start(chat, **ASK)
    await rig.settle()
    assert (len(chat.calls("wipe")), states(rig)[-1]) == (1, "finished")


async def test_why_does_not_say_that_a_call_which_awaits_approval_has_failed(rig, chat):
    await rig.start(chat, **ASK)
    await asked(rig, chat)
    steps = (await rig.host.control.why("m1")).steps
    [called] = [each.text for each in steps if each.name == "called"]
    assert called.endswith("\nIt needed an owner's approval")
