"""The socket is private, works at any depth, and cannot harm the host."""

import json
import socket
import stat

import anyio
import pytest

from host_core import HostError, Limits, NotRunning, Posted, control_client
from host_core.control import client
from host_core.testing import Rig
from support import KEPT_STORES, A, Gate, plugin, restore


async def test_only_the_hosts_user_may_open_it_and_it_goes_with_the_host(rig):
    await rig.start()
    mode = (path := rig.folder / "data" / "control.sock").stat().st_mode
    assert (stat.S_ISSOCK(mode), stat.S_IMODE(mode)) == (True, 0o600)
    await rig.stop()
    assert not path.exists()


async def test_a_long_path_works(tmp_path, chat):
    (folder := tmp_path / ("é" * 50) / ("long" * 40)).mkdir(parents=True)
    (folder / "mcpl-host.toml").touch()
    async with Rig(folder) as rig:
        await rig.start(chat)
        assert (
            await control_client(folder / "mcpl-host.toml").speak(A, "Hi")
        ).outcome == "delivered"
        assert (folder / "data" / "control.sock").is_socket()


async def test_the_socket_of_a_killed_host_is_no_obstacle(rig, chat, remote, monkeypatch):
    (rig.folder / "data").mkdir()
    monkeypatch.chdir(rig.folder / "data")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("control.sock")
    with pytest.raises(NotRunning):
        await remote.speak(A, "Hi")
    await rig.start(chat)
    assert (await remote.speak(A, "Hi")).outcome == "delivered"


async def test_a_host_that_cannot_make_it_runs_without(rig, chat, remote, monkeypatch, caplog):
    monkeypatch.setattr(client, "STARTING_SECONDS", 0.1)
    (rig.folder / "data" / "control.sock").mkdir(parents=True)
    await rig.start(chat)
    await rig.turn(chat, "a", "Here.")
    with pytest.raises(HostError, match="does not listen"):
        await remote.pause()
    assert (await remote.status()).running and "commands cannot steer this host" in caplog.text
    assert chat.posts == [("a", "Here.")]


async def test_a_call_waits_for_a_host_that_is_starting(rig, chat, remote):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(rig.start, chat)
        while not (await remote.status()).running:  # Nothing announces that the lock is taken.
            await anyio.sleep(0)
        assert await remote.pause()
    assert [each.event.name for each in (await remote.events()).records].count("agent:paused") == 1


async def test_a_call_that_the_host_stops_during_says_that_it_may_have_worked(rig, chat, remote):
    async def stop_in_mid_post():
        await gate.reached.wait()
        await rig.stop()

    chat.on["channels/publish"] = (gate := Gate()).then({})
    await rig.start(chat)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop_in_mid_post)
        with pytest.raises(NotRunning, match="may have done as asked"):
            await remote.speak(A, "Hi")


@pytest.mark.parametrize(
    "call",
    [
        {"method": "_change", "params": {"plugin": None, "arguments": {}}},
        {"method": "pause", "params": []},
        {"method": "pause", "params": {"plugin": None, "arguments": {"now": 1}}},
        {"method": "wake", "params": {"plugin": None, "arguments": {"place": {}, "text": 1}}},
    ],
)
async def test_a_wrong_request_gets_an_error(rig, remote, monkeypatch, call):
    await rig.start()
    monkeypatch.chdir(rig.folder / "data")
    async with await anyio.connect_unix("control.sock") as stream:
        await stream.send(b"nonsense\n" + json.dumps({"id": 1} | call).encode() + b"\n")
        assert "error" in json.loads(await stream.receive())
    assert await remote.pause()


async def test_the_released_store_is_read_as_it_is_and_upgraded_by_a_write(rig, remote):
    restore(next(kept for kept in KEPT_STORES if kept.stem == "format-4"), rig.folder)
    before = (path := rig.folder / "data" / "history.sqlite3").read_bytes()
    assert ((await remote.status()).paused_since, await remote.drafts()) == (None, [])
    assert (await remote.why("launch")).answered
    with pytest.raises(HostError, match="recorded no requests"):
        await remote.context("launch")
    assert path.read_bytes() == before
    assert await remote.pause()
    assert (await remote.status()).paused_since and (await remote.why("launch")).answered


async def test_long_words_are_finished_though_their_caller_has_gone(rig, chat, remote):
    async def slowly(params):
        await gate()
        return chat.answer("channels/publish", params)

    gate, chat.on["channels/publish"] = Gate(), slowly
    await rig.start(chat, plugins=[plugin(mcpl_limits=lambda: Limits(length=50))])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(remote.speak, A, "word " * 25)
        await gate.reached.wait()
        tasks.cancel_scope.cancel()
    await remote.resume()  # By this answer, the host has seen the first connection close.
    gate.opened.set()
    await rig.until(lambda: len(rig.events(Posted)) == 3)
    assert await rig.drafts() == []
