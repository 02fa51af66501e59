"""When, where and how often jobs fire."""

import pytest
from attrs import evolve

from host_core import Destination, Person, Place, TroubleBegan, TurnStarted, hookimpl
from host_core.testing import StandInServer, call, channel, reply

OSLO = {"agent": {"timezone": "Europe/Oslo"}}
DIGEST = {"name": "digest", "text": "Sum up.", "cron": "0 9 * * *", "server": "chat"}


class Whispers:
    """Makes every message a whisper, and records who is behind each call."""

    def __init__(self):
        self.turns = []

    @hookimpl
    def mcpl_read_message(self, message):
        return evolve(message, place=evolve(message.place, audience=message.author.id))

    @hookimpl
    def mcpl_guard(self, context):
        self.turns.append(context.turn)


async def test_a_reminder_wakes_the_exact_place_with_the_askers_rights(agent):
    await agent.start(plugins=[whispers := Whispers()])
    await agent.calls("hall", "bo", call("schedule--add", text="tea", in_seconds=60), threadId="t")
    agent.rig.model.will(reply(call("schedule--list")))
    agent.skip(60)
    await agent.fired(1)
    asked, woken = whispers.turns[0], whispers.turns[-1]
    assert woken.id != asked.id
    assert woken.place == Place(Destination("chat", "hall"), "t", "bo")
    assert woken.people == (Person("chat", "bo"),) and not woken.has_unverified_author
    assert '"tea"' in agent.wakes[0].text and " late" not in agent.wakes[0].text
    assert agent.jobs() == []


async def test_a_crash_between_the_wake_and_its_record_repeats_nothing(agent):
    await agent.start()
    await agent.add("hall", "ann", "first", in_seconds=60)
    await agent.add("hall", "ann", "second", in_seconds=120)
    before = agent.file.read_bytes()
    agent.skip(60)
    await agent.fired(1)
    await agent.rig.stop()
    agent.file.write_bytes(before)
    agent.skip(60)
    await agent.start()
    await agent.fired(2)
    assert '"second"' in agent.wakes[1].text
    assert agent.jobs() == []


async def test_after_downtime_each_job_fires_once_and_says_how_late(agent):
    settings = {"tables": OSLO, "jobs": [DIGEST | {"channel": "yard"}]}
    agent.go_to("2041-01-01T12:00Z")
    await agent.start(**settings)
    await agent.add("hall", "ann", "water", cron="0 9 * * *")
    assert "configuration" in (await agent.use("hall", "ann", "cancel", id="config.digest")).text
    await agent.rig.stop()
    agent.go_to("2041-01-07T08:30Z")
    await agent.start(**settings)
    await agent.fired(2)
    assert {each.place.channel_id for each in agent.wakes} == {"hall", "yard"}
    assert all("It is 5 days late" in each.text for each in agent.wakes)
    assert agent.jobs("due") == ["2041-01-08T08:00:00.000+00:00"] * 2


# In 2041, Oslo skips 02:00 to 03:00 on 31 March, and has that hour twice on 27 October.
@pytest.mark.parametrize(
    ("cron", "start", "runs"),
    [
        ("30 2 * * *", "03-30T12:00", ["03-31T01:30", "04-01T00:30"]),
        ("30 2 * * *", "10-26T12:00", ["10-27T00:30", "10-28T01:30"]),
        ("30 2 * * *", "10-27T01:10", ["10-28T01:30"]),
        ("*/30 2 * * *", "10-26T12:00", ["10-27T00:00", "10-27T00:30", "10-28T01:00"]),
        ("0 * * * *", "10-26T23:30", ["10-27T00:00", "10-27T01:00", "10-27T02:00"]),
    ],
)
async def test_daylight_saving(agent, cron, start, runs):
    agent.go_to(f"2041-{start}Z")
    await agent.start()
    await agent.add("hall", "ann", "check", cron=cron, timezone="Europe/Oslo")
    for count, run in enumerate(runs, 1):
        assert agent.jobs("due") == [f"2041-{run}:00.000+00:00"]
        if count < len(runs):
            agent.go_to(f"2041-{run}:01Z")
            await agent.fired(count)


async def test_a_chain_of_reminders_is_held_to_its_persons_limit(agent):
    await agent.start(max_wakes_per_hour=2)
    await agent.add("dm", "mal", "again", in_seconds=60)
    for count in 1, 2:
        agent.rig.model.will(reply(call("schedule--add", text="again", in_seconds=60)))
        agent.skip(60)
        await agent.fired(count)
    await agent.rig.stop()
    await agent.start(max_wakes_per_hour=2)
    await agent.add("hall", "ann", "tea", in_seconds=60)
    agent.skip(60)
    await agent.fired(3)
    assert '"tea"' in agent.wakes[2].text
    assert "limit" in (await agent.command("list")).stdout
    agent.skip(3600)
    await agent.fired(4)


@pytest.mark.slow
async def test_a_job_whose_server_has_gone_waits_and_blocks_nothing(agent, caplog):
    other = StandInServer("other", [channel("a")])
    await agent.start(agent.chat, other)
    await agent.rig.turn(other, "a", reply(call("schedule--add", text="lost", in_seconds=30)))
    await agent.add("hall", "ann", "first", in_seconds=60)
    await agent.add("hall", "ann", "second", in_seconds=600)
    await agent.rig.stop()
    await agent.start()
    for count in 1, 2:
        agent.skip(300)
        await agent.fired(count)
    [problem] = agent.jobs("problem")
    assert "no server 'other'" in problem and caplog.text.count("is waiting") == 1
    await agent.rig.stop()
    await agent.start(agent.chat, other)
    await agent.fired(3)


@pytest.mark.slow
async def test_a_damaged_file_is_reported_and_its_jobs_fire_once_it_is_repaired(agent):
    await agent.start()
    await agent.add("hall", "ann", "tea")
    await agent.rig.stop()
    good = agent.file.read_bytes()
    agent.file.write_bytes(good[:-9])
    await agent.start()
    await agent.rig.until(lambda: agent.rig.events(TroubleBegan))
    assert (await agent.use("hall", "ann", "add", text="x", in_seconds=5)).is_error
    assert "jobs.json is damaged at line" in (await agent.command("list")).stderr
    assert agent.file.read_bytes() == good[:-9]
    agent.file.write_bytes(good)
    agent.skip(600)
    await agent.fired(1)
    assert len(agent.rig.events(TurnStarted)) == 3
