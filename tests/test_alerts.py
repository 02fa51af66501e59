"""The operator gets one alert when a trouble begins and one when it ends, and nobody else does."""

import anyio
import pytest

from host_core import ModelError, ModelReply, Text, TroubleBegan, TroubleEnded, TurnEnded, Usage
from host_core.providers import failure_of
from host_core.testing import RpcError, StandInServer, channel
from support import bring_back, plugin, raising, take_down

AGENT = {"name": "wren", "alerts": {"server": "ops", "channel": "log"}}


@pytest.fixture
def ops():
    return StandInServer("ops", [channel("log", threads=True)])


def alerts(ops):
    """Each alert without its signature. Alerts that waited together share a post."""
    lines = (line for _, text in ops.posts for line in text.split("\n\n"))
    return [line.partition(" UTC: ")[2] for line in lines]


async def wait_for(ops, count):
    await ops.until(lambda: len(alerts(ops)) >= count)
    return alerts(ops)


async def test_a_failure_that_needs_a_person_is_reported_at_once_and_its_end_too(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT)
    no_credit = ModelError("no credit", retry_after=0.1)
    await rig.turn(chat, "a", no_credit, no_credit, no_credit, "Hi.")
    assert await wait_for(ops, 2) == [
        "The model scripted/scripted is failing: no credit. Questions wait until a model answers.",
        "The model scripted/scripted answers again.",
    ]
    await rig.turn(chat, "a", "Again.")
    assert ops.posts[0][1].startswith("mcpl-host (wren), 20")
    assert chat.posts == [("a", "Hi."), ("a", "Again.")]
    assert "no credit" not in rig.model.seen()


async def test_a_transient_failure_is_reported_only_after_two_minutes(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT)
    await rig.turn(chat, "a", failure_of(503, "brief", {"retry-after": "0"}), "Hi.")
    await rig.turn(chat, "a", failure_of(429, "long", {"retry-after": "600"}))
    rig.advance_clock(115)
    await rig.turn(chat, "b")
    assert ops.posts == []
    rig.advance_clock(5)
    [alert] = await wait_for(ops, 1)
    assert "answered 429: long" in alert


async def test_a_restart_neither_repeats_an_alert_nor_loses_its_end(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT)
    await rig.turn(chat, "a", ModelError("bad key", retry_after=600))
    await wait_for(ops, 1)
    for line in ModelError("bad key", retry_after=600), "Hi.":
        await rig.stop(gracefully=True)
        rig.model.will(line)
        await rig.start(chat, ops, agent=AGENT)
        await rig.settle()
    began, ended = await wait_for(ops, 2)
    assert ("bad key" in began, "answers again" in ended) == (True, True)


async def test_a_server_is_reported_once_it_has_been_away_for_two_minutes(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT)
    await take_down(rig, chat)
    await bring_back(rig, chat)
    assert ops.posts == []
    await take_down(rig, chat)
    rig.advance_clock(120)
    await wait_for(ops, 1)
    await bring_back(rig, chat)
    began, ended = await wait_for(ops, 2)
    assert (began.startswith("Server chat is away: "), ended) == (True, "Server chat is back.")


async def test_a_server_that_is_given_up_is_reported_at_once(rig, chat, ops):
    chat.on["initialize"] = raising(RpcError(-32000, "revoked"))
    await rig.start(chat, ops, agent=AGENT, plugins=[plugin(mcpl_give_up=lambda: "a bad token")])
    [alert] = await wait_for(ops, 1)
    assert "not trying again: a bad token" in alert


async def test_the_days_tokens_are_reported_when_spent_and_at_midnight(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT | {"max_tokens_per_day": 100})
    await rig.turn(chat, "a", ModelReply((Text("Costly."),), usage=Usage(input_tokens=100)))
    await wait_for(ops, 1)
    rig.advance_clock(24 * 3600)
    began, ended = await wait_for(ops, 2)
    assert began.startswith("The day's budget is spent") and "agent.max_tokens_per_day" in began
    assert ended == "There is a budget to spend again."


async def test_a_service_that_dies_is_reported_until_it_runs_again(rig, ops):
    async def dies():
        raise OSError("port in use")

    await rig.start(ops, agent=AGENT, plugins=[plugin(mcpl_services=lambda: [dies])])
    [alert] = await wait_for(ops, 1)
    assert "A service of plugin mine has died: " in alert and "port in use" in alert
    await rig.stop(gracefully=True)
    await rig.start(ops, agent=AGENT, plugins=[plugin(mcpl_services=lambda: [anyio.sleep_forever])])
    rig.advance_clock(10)
    assert (await wait_for(ops, 2))[1] == "The services of plugin mine run again."


async def test_turns_that_end_early_share_one_alert_and_are_counted(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT | {"max_rounds": 1})
    for _ in range(3):
        await rig.turn(chat, "a", ModelError("unsafe", "refused"))
        await rig.turn(chat, "a", "Fine.")
    rig.advance_clock(3600)
    began, ended = await wait_for(ops, 2)
    assert "turn 1, for channel 'a' on server 'chat', because the model failed: unsafe" in began
    assert ended == "No turn has ended early for an hour (3 did)."


async def test_a_trouble_that_comes_and_goes_cannot_flood(rig, chat, ops):
    await rig.start(chat, ops, agent=AGENT)
    for number in range(1, 11):
        await rig.turn(chat, "a", ModelError("flaky", retry_after=0), f"Answer {number}.")
        await rig.until(lambda: len(rig.events(TroubleEnded)) == number)  # noqa: B023
    await rig.turn(chat, "a", ModelError("for good", retry_after=600))
    assert "This keeps happening" in (await wait_for(ops, 6))[4]
    rig.advance_clock(3600)
    assert "for good" in (await wait_for(ops, 7))[6]


async def test_alerts_wait_for_their_server_across_a_restart_and_go_nowhere_else(rig, chat, ops):
    agent = AGENT | {"home": {"server": "chat", "channel": "b"}}
    await rig.start(chat, ops, agent=agent)
    await take_down(rig, ops)
    await rig.turn(chat, "a", ModelError("bad key", retry_after=0), "Hi.")
    await rig.until(lambda: rig.events(TurnEnded)[-1].error is None)
    await rig.stop()
    await rig.start(chat, ops, agent=agent)
    await bring_back(rig, ops)
    assert (len(await wait_for(ops, 2)), chat.posts) == (2, [("a", "Hi.")])
    assert await rig.drafts() == []


async def test_an_alert_goes_to_its_thread_without_secrets_mentions_or_markup(rig, chat, ops):
    agent = {"alerts": AGENT["alerts"] | {"thread": "t1"}}
    await rig.start(chat, ops, agent=agent, model={"api_key": "sk-hunter2"})
    error = "sk-hunter2 @everyone <!channel>\n\n[a](https://b) `c`" + "!" * 5000
    await rig.turn(chat, "a", ModelError(error, retry_after=600))
    [alert] = await wait_for(ops, 1)
    assert ops.sent("channels/publish")[0]["threadId"] == "t1"
    assert [each for each in ("hunter2", "@", "<", "](", "`", "\n") if each in alert] == []
    assert ("everyone" in alert, len(alert) < 600) == (True, True)


async def test_with_no_place_for_alerts_a_trouble_is_only_an_event(rig, chat):
    await rig.start(chat, agent={"home": {"server": "chat", "channel": "b"}})
    await rig.turn(chat, "a", ModelError("bad key", retry_after=600))
    [began] = rig.events(TroubleBegan)
    assert (began.kind, began.subject, chat.posts) == ("model", "scripted/scripted", [])
