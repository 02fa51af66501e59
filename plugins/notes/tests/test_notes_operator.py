"""The command, the file, and forgetting."""

import json
import sys
from pathlib import Path

import anyio
import pytest

from host_core.testing import call


async def test_the_operator_adds_and_deletes_whether_or_not_the_host_runs(agent):
    added = json.loads((await agent.command("add", "Closed on Sundays", "--json")).stdout)
    await agent.start()
    await agent.command("add", "a SECRET", "--server", "chat", "--channel", "dm")
    shown = await agent.shown("hall", "notes.operator")
    assert 'prompted by the operator: "Closed on Sundays"' in shown and "SECRET" not in shown
    assert "SECRET" in await agent.shown("dm", "notes.operator")
    assert (await agent.use("hall", "ann", "delete", id=added["id"])).is_error
    assert (await agent.command("delete", added["id"], "nosuch")).exit_code == 1
    assert "Closed on Sundays" in (await agent.command("list")).stdout
    await agent.command("delete", added["id"])
    assert "Sundays" not in await agent.shown("hall", "notes.operator")
    assert {each.stat().st_mode & 0o777 for each in agent.folder.iterdir()} == {0o600}


@pytest.mark.parametrize("arguments", [[" "], ["x" * 8000], ["x", "--channel", "dm"]])
async def test_a_note_that_cannot_be_added_is_refused(agent, arguments):
    assert (await agent.command("add", *arguments)).exit_code
    assert await agent.texts() == []


async def test_an_unusable_file_is_named_and_left_alone(agent):
    await agent.start()
    await agent.save("hall", "ann", "one")
    good = agent.file.read_text()
    for bad in good[:-9], "", "[]", good.replace('"one"', "1"), '{"format": 2}':
        agent.file.write_text(bad)
        result = await agent.command("add", "two")
        assert result.exit_code == 1 and "notes.json is" in result.stderr
        assert agent.file.read_text() == bad
    assert (await agent.use("hall", "ann", "save", text="two")).is_error
    agent.file.write_text(good)
    assert await agent.texts() == ["one"]


@pytest.mark.slow
async def test_commands_and_the_host_write_at_once(agent):
    await agent.start()
    await agent.command("list")
    program = Path(sys.executable).with_name("mcpl-host")

    async def add(text):
        await anyio.run_process([program, "notes", "add", text], cwd=agent.rig.folder)

    async with anyio.create_task_group() as tasks:
        for n in range(5):
            tasks.start_soon(add, f"command {n}")
        for n in range(15):
            await agent.save("hall", f"person{n}", f"turn {n}")
    assert len(await agent.texts()) == 20


@pytest.mark.parametrize(
    ("what", "left"),
    [
        ({"server_id": "chat", "author_id": "bo"}, ["the bus"]),
        ({"server_id": "chat", "channel_id": "dm"}, ["the bus", "the train"]),
        ({"server_id": "chat", "author_id": "bo", "channel_id": "dm"}, ["the bus", "the train"]),
        ({"message_ids": ["first"]}, ["the bus", "the train"]),
    ],
)
async def test_forgetting_deletes_the_notes_and_every_copy(agent, what, left):
    await agent.start()
    save = call("notes--save", text='Bo lives at "XYLOPHONE" row')
    await agent.calls("dm", "bo", save, messageId="first")
    await agent.save("hall", "ann", "the bus")
    await agent.save("hall", "bo", "the train")
    await agent.use("dm", "cy", "list")
    agent.file.with_suffix(".new").write_bytes(agent.file.read_bytes())  # As a crash leaves it.
    assert not (await agent.rig.host.control.forget(**what)).unfinished
    assert await agent.texts() == left
    files = (each for each in (agent.rig.folder / "data").rglob("*") if each.is_file())
    assert [each.name for each in files if b"XYLOPHONE" in each.read_bytes()] == []
