import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime

import anyio
import pytest

from host_core import ModelReply, Text, Usage
from host_core.testing import Rig, channel
from support import found, overhear, take_down, whole_store

pytestmark = pytest.mark.usefixtures("configured")


def costing(read, cached):
    usage = Usage(input_tokens=read, output_tokens=5, cache_read_tokens=cached)
    return ModelReply((Text("Yes."),), usage=usage)


async def test_status_beside_a_running_host_and_after_it(rig, chat, other, command, report):
    chat.channels.append(channel("news", direction="inbound"))
    slow = {"channel": "old", "action": "debounce", "debounce_seconds": 99}
    await rig.start(chat, other, wake=[slow])
    for channel_id, read, cached in ("a", 1000, 0), ("a", 3000, 1000), ("news", 100, 90):
        await rig.turn(chat, channel_id, costing(read, cached))
    await take_down(rig, other)
    await rig.host.speak("#lobby", "Later.")
    for text in "one", "two":
        await chat.hear("old", text)
    status = report("status")
    assert [(s["id"], s["state"], s["channels"]) for s in status["servers"]] == [
        ("chat", "connected", 4),
        ("other", "away", 1),
    ]
    assert [(each["place"]["channel_id"], each["messages"]) for each in status["waiting"]] == [
        ("old", 2)
    ]
    assert [each["text"] for each in status["outbox"] + status["drafts"]] == ["Later.", "Yes."]
    keys = "day", "channel_id", "input_tokens", "output_tokens", "cache_hit_rate"
    today = str(datetime.now(UTC).date())
    assert [tuple(map(each.get, keys)) for each in status["tokens"]] == [
        (today, "a", 4000, 10, 0.25),
        (today, "news", 100, 5, 0.9),
    ]
    shown = command("status").stdout
    for words in "is running", "chat: #a ", "4,000", "25%", "Later.", "d-0000001", "away since":
        assert words in shown
    await rig.stop()
    status = report("status")
    assert (status["running"], {each["state"] for each in status["servers"]}) == (
        False,
        {"stopped"},
    )


async def test_tokens_go_back_as_many_days_as_asked_and_include_summaries(rig, chat, report):
    await rig.start(chat)
    await rig.turn(chat, "a", costing(10, 0))
    await rig.stop()
    with closing(sqlite3.connect(rig.folder / "data" / "history.sqlite3")) as db, db:
        db.execute("INSERT INTO spending VALUES (date('now', '-7 days'), 'summary', 8, 2, 4, 0)")
    assert [each["purpose"] for each in report("status")["tokens"]] == ["round"]
    older = report("status", "--days", 8)["tokens"][1]
    assert (older["purpose"], older["cache_hit_rate"]) == ("summary", 0.5)


def test_before_the_first_run_there_is_a_status_but_nothing_to_back_up(command, report, tmp_path):
    assert [each["state"] for each in report("status")["servers"]] == ["stopped", "stopped"]
    done = command("backup")
    assert (done.exit_code, "nothing to back up" in done.stderr) == (1, True)
    assert [each.name for each in tmp_path.iterdir()] == ["mcpl-host.toml"]


async def test_a_backup_made_under_traffic_is_a_store_that_a_host_opens(
    rig, chat, stand_in_server, command
):
    await rig.start(chat)
    await rig.turn(chat, "a", "Friday.", text="When?")
    await overhear(chat, "b", *(f"{n} {'x' * 100_000}" for n in range(40)))  # Several steps' worth.
    target, is_done = rig.folder / "elsewhere" / "data" / "history.sqlite3", threading.Event()

    async def talk():
        while not is_done.is_set():
            await overhear(chat, "b", "more")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(talk)
        done = await anyio.to_thread.run_sync(command, "backup", target)
        is_done.set()
    assert (done.exit_code, target.stat().st_mode & 0o77) == (0, 0)
    assert list(target.parent.iterdir()) == [target]
    await rig.stop()
    with closing(sqlite3.connect(target)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    async with Rig(rig.folder / "elsewhere") as restored:
        await restored.start(stand_in_server)
        assert await found(restored, stand_in_server, "friday") == ["Friday."]


async def test_a_backup_overwrites_nothing_and_is_named_in_a_folder(rig, command, report):
    await rig.start()
    (taken := rig.folder / "taken").write_text("mine")
    done = command("backup", taken)
    assert (done.exit_code, "exists" in done.stderr, taken.read_text()) == (1, True, "mine")
    made = report("backup", "copies/")
    assert [str(each) for each in (rig.folder / "copies").glob("history-2*")] == [made["path"]]


async def test_a_damaged_store_is_not_passed_off_as_a_backup(rig, command):
    await rig.start()
    await rig.stop()
    with whole_store(rig.folder).open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 4096)
    done = command("backup", "copies/")
    assert (done.exit_code, list((rig.folder / "copies").iterdir())) == (1, [])
    assert "damaged" in done.stderr or "malformed" in done.stderr
