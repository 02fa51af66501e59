"""A store that is damaged, full, read-only or open to others, and messages that could block it."""

import json
import os
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from host_core import Image, Limits, MessageReceived, Text, TroubleBegan, TroubleEnded
from host_core.search.entries import EntryRenderer
from host_core.servers.sizes import MAX_TEXT_CHARACTERS
from host_core.testing import StandInServer, channel
from host_core.turns import buffer
from support import Gate, found, overhear, plugin, refusal, whole_store

pytestmark = pytest.mark.slow

SHARED = "history.sqlite3-shm"
ALERTS = {"alerts": {"server": "chat", "channel": "b"}}
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it limits another process")


def zero_a_page(folder, table):
    path = whole_store(folder)
    with closing(sqlite3.connect(path)) as db:
        [[page]] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
        [[size]] = db.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))


@contextmanager
def full_disk(rig):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = (rig.folder / "data" / "history.sqlite3-wal").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def notify(server, text, **more):
    server.notify("channels/incoming", {"messages": [server.message("a", text, **more)]})


@pytest.fixture
async def stopped(rig, chat):
    """A data folder with one answered question, whose host has stopped."""
    await rig.start(chat)
    await rig.turn(chat, "a", "At seven.", text="When do we meet?")
    await rig.stop()
    return rig.folder / "data"


async def test_a_zeroed_page_is_reported_by_the_commands_with_the_way_to_recover(
    rig, stopped, mcpl_host
):
    zero_a_page(rig.folder, "receipts")
    for done in mcpl_host("check"), mcpl_host("status", "--check"):
        assert (done.returncode, "restore a backup" in done.stdout + done.stderr) == (1, True)


async def test_a_zeroed_page_in_any_table_raises_an_alert(rig, chat, stopped, configured, command):
    intact = (path := whole_store(rig.folder)).read_bytes()
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage"
        tables = [name for [name] in db.execute(query)]
    for table in tables:
        shutil.rmtree(stopped)
        stopped.mkdir()
        path.write_bytes(intact)
        zero_a_page(rig.folder, table)
        chat.received.clear()
        await rig.start(chat, agent=ALERTS)
        await chat.until(lambda: chat.posts)
        [(where, alert)] = chat.posts
        assert where == "b" and re.search("The store is damaged.*restore a backup", alert), table
        done = command("status", "--check")
        assert (done.exit_code, "The store is damaged" in done.output) == (1, True), table
        await rig.stop()


async def test_a_zeroed_page_within_a_long_message_is_damage_too(rig, chat, configured, command):
    await rig.start(chat)
    await rig.turn(chat, "a", "Noted.", text="word " * 3000 + "The End.")
    await rig.stop()
    stored = (path := whole_store(rig.folder)).read_bytes()
    start = stored.index(b'The End."') // 4096 * 4096
    path.write_bytes(stored[:start] + bytes(4096) + stored[start + 4096 :])
    assert "it is damaged" in command("backup").output
    await rig.start(chat)
    await rig.turn(chat, "b", "Never asked for.")
    assert [each.kind for each in rig.events(TroubleBegan)] == ["damage"]
    assert "Its turn has not ended. The store is damaged" in command("why").output


async def test_the_damage_ends_once_a_backup_is_restored(rig, chat, stopped, configured, command):
    assert command("backup", "copy.sqlite3").exit_code == 0
    zero_a_page(rig.folder, "drafts")
    await rig.start(chat)
    await rig.until(lambda: rig.events(TroubleBegan))
    await rig.stop()
    for each in stopped.glob("history.sqlite3*"):
        each.unlink()
    shutil.copy("copy.sqlite3", stopped / "history.sqlite3")
    await rig.start(chat)
    await rig.until(lambda: rig.events(TroubleEnded))
    assert command("status", "--check").exit_code == 0


@pytest.mark.parametrize("after_a_crash", [False, True])
async def test_the_reading_commands_and_backup_work_on_a_read_only_disk(
    rig, chat, mcpl_host, after_a_crash
):
    await rig.start(chat, agent={"data_dir": "live"})
    await rig.turn(chat, "a", "At seven.", text="When do we meet?")
    if not after_a_crash:
        await rig.stop()
    transient = shutil.ignore_patterns(SHARED, "control.sock")
    data = shutil.copytree(rig.folder / "live", rig.folder / "data", ignore=transient)
    for each in *data.iterdir(), data:
        each.chmod(0o500)
    # Root may write anywhere, unless it gives up that right.
    is_root = os.geteuid() == 0
    if is_root and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to obey a folder's mode")
    prefix = ["setpriv", "--bounding-set=-dac_override"] * is_root
    before = sorted(data.iterdir())
    for arguments, shown in (
        ("status", "not running"),
        ("why meet", "It was answered"),
        ("history search seven", "At seven."),
        ("history search --regex s.ven", "At seven."),
        ("backup copy.sqlite3", "copy.sqlite3"),
    ):
        line = [*prefix, mcpl_host.program, *arguments.split()]
        done = subprocess.run(line, cwd=rig.folder, capture_output=True, text=True)
        assert (done.returncode, shown in done.stdout) == (0, True), done.stderr
    assert sorted(data.iterdir()) == before
    with closing(sqlite3.connect(rig.folder / "copy.sqlite3")) as db:
        assert db.execute("SELECT count(*) FROM posts").fetchone() == (1,)
    data.chmod(0o700)


@needs_linux
async def test_notifications_outlast_a_full_disk_and_the_operator_is_told(mcpl_host):
    async with StandInServer("chat", [channel("a"), channel("b")]) as server:
        mcpl_host.configure(
            'agent.alerts = { server = "chat", channel = "b" }', chat=server.settings
        )
        async with mcpl_host.running() as (process, read_until):
            await read_until("connected to")
            await server.hear("a", "before", tags=["chat:ambient"])
            limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
            size = (mcpl_host.folder / "data" / "history.sqlite3-wal").stat().st_size
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
            notify(server, "one", tags=["chat:ambient"])
            await server.until(lambda: server.posts)
            notify(server, "two")
            assert (await mcpl_host.beside("status", "--check")).returncode == 1
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
            await server.until(lambda: len(server.posts) == 3)
    began, ended = (text for where, text in server.posts if where == "b")
    assert ("cannot be written" in began, "can be written again" in ended) == (True, True)
    assert ("a", "echo before one two") in server.posts


@needs_linux
async def test_what_the_buffer_cannot_hold_is_counted_as_lost(rig, chat, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_MESSAGES", 2)
    await rig.start(chat, agent=ALERTS)
    await overhear(chat, "a", "before")
    with full_disk(rig):
        for number in range(5):
            notify(chat, f"kept {number}", tags=["chat:ambient"])
        await refusal(chat.hear("a", "Once this is refused, every earlier write has failed too."))
        await chat.until(lambda: any("were lost" in text for _, text in chat.posts))
    await rig.until(lambda: len(rig.events(MessageReceived)) == 3)
    assert [each.message.text for each in rig.events(MessageReceived)[1:]] == ["kept 0", "kept 1"]
    rig.advance_clock(3600)
    await chat.until(lambda: "lost for an hour (3 were)" in chat.posts[-1][1])


async def test_a_disk_that_fills_between_two_parts_only_delays_the_second(rig, chat):
    parts = "This is the first of two parts.", "And this is the second of them."
    chat.on["channels/publish"] = (gate := Gate()).then({"delivered": True})
    await rig.start(chat, plugins=[plugin(mcpl_limits=lambda: Limits(length=40))])
    rig.model.will("\n\n".join(parts))
    await chat.hear("old", "hello")
    await gate.reached.wait()
    with full_disk(rig):
        gate.opened.set()
        await rig.until(lambda: rig.events(TroubleBegan))
    await rig.settle()
    assert (chat.posts, await rig.drafts()) == ([("old", each) for each in parts], [])


async def test_a_channel_that_is_registered_on_a_full_disk_is_stored_later(rig, chat):
    await rig.start(chat)
    await rig.settle()
    with full_disk(rig):
        await chat.register(channel("new"))
        await rig.until(lambda: rig.events(TroubleBegan))
    await rig.until(lambda: rig.events(TroubleEnded))
    assert "new" in [room.channel_id for room in await rig.host.control.rooms()]


async def test_a_clock_that_is_set_back_on_a_full_disk_keeps_a_wait_short(rig, chat):
    await rig.start(chat, wake=[{"action": "debounce", "debounce_seconds": 0.5}])
    await rig.turn(chat, "a", "Hi.")
    with full_disk(rig):
        rig.advance_clock(-3600)
        await rig.until(lambda: rig.events(TroubleBegan))
    await chat.until(lambda: chat.posts)
    assert chat.posts == [("a", "Hi.")]


async def test_a_notification_that_must_be_refused_counts_as_lost(rig, chat):
    await rig.start(chat)
    notify(chat, "x" * (MAX_TEXT_CHARACTERS + 1))
    await rig.until(lambda: rig.events(TroubleBegan))
    assert [(each.kind, each.subject) for each in rig.events(TroubleBegan)] == [("lost", "chat")]


@needs_linux
async def test_a_30_mib_message_costs_under_five_times_its_size_and_blocks_nothing(mcpl_host):
    def peak(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10

    size = 30 << 20
    async with StandInServer("s", [channel("a")]) as server:
        # The semantic plugin loads its model in the background, which would add to the peak.
        mcpl_host.configure('plugins.disable = ["semantic"]', s=server.settings)
        async with mcpl_host.running() as (process, read_until):
            await read_until("connected to")
            await server.hear("a", "before")
            await server.until(lambda: server.completes)
            before = peak(process)
            result = await server.hear("a", "word " * (size // 5))
            assert (result["refusal"], "2,000,000" in result["reason"]) == ("too_large", True)
            assert peak(process) - before < 5 * size
            await server.hear("a", "after")
            await server.until(lambda: len(server.posts) == 2)
            status = json.loads((await mcpl_host.beside("status", "--json")).stdout)
    assert [(each["kind"], each["count"]) for each in status["troubles"]] == [("refused", 1)]


async def test_attachments_past_the_limit_are_left_out_and_the_question_is_answered(rig, chat):
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA" * (5 << 18)}
    await rig.start(chat)
    await rig.turn(chat, "a", "Nice.", content=[{"type": "text", "text": "Look!"}, *[image] * 4])
    [received] = rig.events(MessageReceived)
    assert [type(each) for each in received.message.content] == [Text, Image, Image, Image, Text]
    assert (chat.posts, "was left out, because" in rig.model.seen()) == ([("a", "Nice.")], True)


async def test_the_longest_text_that_is_allowed_is_stored_and_found(rig, chat):
    await rig.start(chat)
    await overhear(chat, "a", "word " * (MAX_TEXT_CHARACTERS // 5 - 100) + "needle")
    assert len(await found(rig, chat, "needle")) == 1


async def test_a_message_that_cannot_be_indexed_blocks_no_other(rig, chat, monkeypatch, caplog):

    def labelled(self, db, message, purpose, real=EntryRenderer.labelled):
        if "huge" in repr(message.content):
            raise MemoryError
        return real(self, db, message, purpose)

    monkeypatch.setattr(EntryRenderer, "labelled", labelled)
    await rig.start(chat)
    await overhear(chat, "a", "huge", "small")
    assert await found(rig, chat, "small") == ["small"]
    assert caplog.text.count("cannot be indexed") == 1


async def test_every_file_is_private_and_old_ones_are_mended(rig, chat, stopped):
    def open_to_others():
        return [each.name for each in stopped.rglob("*") if each.stat().st_mode & 0o077]

    def writes(context):
        (context.data_dir / "old").touch()

    for each in stopped, *stopped.iterdir():
        each.chmod(0o755)
    (old := stopped / "plugins" / "mine" / "old").parent.mkdir(parents=True)
    old.touch(0o644)
    await rig.start(chat, plugins=[plugin(mcpl_tools=writes)])
    await rig.turn(chat, "a", "Hi.")
    assert (open_to_others(), stopped.stat().st_mode & 0o777) == ([], 0o755)


@pytest.mark.parametrize("arguments", ["run", "check", "status"])
def test_an_old_sqlite_gets_one_line_that_says_what_is_needed(mcpl_host, install, arguments):
    mcpl_host("chat")
    pretend = (
        "import sqlite3; sqlite3.sqlite_version_info = 3, 31, 1; sqlite3.sqlite_version = '3.31'"
    )
    (mcpl_host.folder / "site" / "sitecustomize.py").write_text(pretend)
    done = mcpl_host(arguments)
    [line] = (each for each in (done.stdout + done.stderr).splitlines() if "SQLite" in each)
    assert line.endswith("needs SQLite 3.34 or later, and this Python has 3.31")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
