"""Adding, listing and cancelling, by the agent and by the operator, and forgetting."""

import json

import pytest

from host_core.testing import call, reply

MISTAKES = [
    ({}, "exactly one"),
    ({"in_seconds": 5, "cron": "0 9 * * *"}, "exactly one"),
    ({"in_seconds": 0}, "above 0"),
    ({"in_seconds": 1e30}, "at most"),
    ({"at": "Friday"}, "a date and a time"),
    ({"at": "2090-01-01"}, "a date and a time"),
    ({"at": "2001-01-01T09:00"}, "has passed"),
    ({"at": "9999-01-01T09:00"}, "within 1830 days"),
    ({"cron": "* * * * * *"}, "five fields"),
    ({"cron": "0 25 * * *"}, "bad hour"),
    ({"cron": "0,5 9 1 1 *"}, "300 seconds apart"),
    ({"cron": "0 9 * * *", "timezone": "Europe"}, "not a time zone"),
    ({"cron": "0 9 * * *", "timezone": "../x"}, "not a time zone"),
]


async def test_each_mistake_is_named(agent):
    await agent.start()
    calls = (call("schedule--add", text="x", **arguments) for arguments, _ in MISTAKES)
    results = await agent.calls("hall", "ann", *calls)
    for result, (_, expected) in zip(results, MISTAKES, strict=True):
        assert result.is_error and expected in result.text
    await agent.chat.push("tick")
    agent.rig.model.will(reply(call("schedule--add", text="x", in_seconds=5)))
    await agent.rig.settle()
    assert "has no channel" in agent.rig.model.results()[-1].text
    assert agent.jobs() == []


async def test_a_time_is_in_the_agents_zone_unless_another_is_given(agent):
    agent.go_to("2041-01-01T00:00Z")
    await agent.start(tables={"agent": {"timezone": "Europe/Oslo"}})
    times = {
        "03-31T01:30": {"at": "2041-03-31T02:30"},
        "07-01T00:00": {"at": "2041-07-01T09:00", "timezone": "Asia/Tokyo"},
        "07-01T07:00": {"at": "2041-07-01 09:00"},
        "07-01T09:00": {"at": "2041-07-01T09:00Z"},
        "10-27T00:30": {"at": "2041-10-27T02:30"},
    }
    await agent.calls(
        "hall", "ann", *(call("schedule--add", text="x", **t) for t in times.values())
    )
    assert [each[5:16] for each in agent.jobs("due")] == list(times)


async def test_jobs_obey_circles_and_belong_to_those_who_asked(agent):
    await agent.start()
    secret, public = await agent.add("dm", "ann", "a SECRET"), await agent.add("hall", "ann", "tea")
    listed, hidden, missing, theirs = await agent.calls(
        "hall",
        "mal",
        call("schedule--list"),
        *(call("schedule--cancel", id=each) for each in (secret, "nosuch", public)),
    )
    assert public in listed.text and "SECRET" not in agent.rig.model.seen()
    assert hidden.text == missing.text.replace("nosuch", secret)
    assert "those who asked for it" in theirs.text
    assert "another circle" in (await agent.use("dm", "ann", "cancel", id=public)).text
    assert not (await agent.use("yard", "ann", "cancel", id=public)).is_error
    assert agent.jobs() == ["a SECRET"]


async def test_the_number_of_jobs_is_limited_for_each_person_in_each_circle(agent):
    await agent.start(max_jobs_per_person=2)
    for room, who in ("dm", "mal"), ("hall", "mal"), ("hall", "ann"):
        calls = (call("schedule--add", text=f"job {n}", in_seconds=600) for n in range(3))
        assert sum(each.is_error for each in await agent.calls(room, who, *calls)) == 1


async def test_a_job_that_the_operator_cancels_does_not_fire(agent):
    await agent.start()
    id = await agent.add("hall", "ann", "first", in_seconds=60)
    await agent.add("hall", "ann", "second", in_seconds=120)
    assert (await agent.command("cancel", id, "nosuch")).exit_code == 1
    [job] = json.loads((await agent.command("cancel", id, "--json")).stdout)
    assert job["text"] == "first"
    agent.skip(120)
    await agent.fired(1)
    assert '"second"' in agent.wakes[0].text
    assert {each.stat().st_mode & 0o777 for each in agent.folder.iterdir()} == {0o600}


async def test_the_command_knows_the_configured_jobs_and_their_mistakes(agent):
    job = '[[plugins.schedule.jobs]]\nname="d"\ntext="Sum up."\nserver="chat"\nchannel="hall"\n'
    good = f'{job}cron = "0 9 * * *"\n'
    assert "[config.d]" in (await agent.command("list", more=good)).stdout
    assert "configuration" in (await agent.command("cancel", "config.d", more=good)).stderr
    for bad in f'{job}cron = "daily"', f'{good}timezone = "Mars"', good + good:
        assert (await agent.command("list", more=bad)).exit_code == 2


@pytest.mark.parametrize(
    ("what", "left"),
    [
        ({"server_id": "chat", "author_id": "bo"}, ["the bus"]),
        ({"server_id": "chat", "channel_id": "dm"}, ["the bus", "the train"]),
        ({"message_ids": ["first"]}, ["the bus", "the train"]),
    ],
)
async def test_forgetting_removes_the_jobs_and_every_copy(agent, what, left):
    await agent.start()
    add = call("schedule--add", text='go to "XYLOPHONE" row', cron="0 * * * *")
    await agent.calls("dm", "bo", add, messageId="first")
    agent.skip(3600)
    await agent.fired(1)
    await agent.add("hall", "ann", "the bus")
    await agent.add("hall", "bo", "the train")
    await agent.use("dm", "cy", "list")
    assert not (await agent.rig.host.control.forget(**what)).unfinished
    assert agent.jobs() == left
    assert ('"bo"' in agent.file.read_text()) == ("author_id" not in what)
    files = (each for each in (agent.rig.folder / "data").rglob("*") if each.is_file())
    assert [each.name for each in files if b"XYLOPHONE" in each.read_bytes()] == []
