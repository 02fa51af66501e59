import fcntl
import json
import os
import resource
import signal
import sys
from pathlib import Path

import pytest

from host_core.testing import StandInServer, channel
from support import Gate, refusal

pytestmark = pytest.mark.slow

GENTLE = """
import json, os, sys
print("token is", os.environ["BOT_TOKEN"], file=sys.stderr)
open("environment", "w").write(json.dumps(dict(os.environ)))
print("ready", file=sys.stderr, flush=True)
sys.stdin.read()
print("said goodbye", file=sys.stderr)
"""
SLOW = """
import signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
print("ready", file=sys.stderr, flush=True)
signal.sigwait({signal.SIGTERM})
time.sleep(0.2)  # The work of cleaning up.
print("cleaned up", file=sys.stderr)
"""
STUBBORN = """
import fcntl, os, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
fcntl.flock(held := open("alive", "w"), fcntl.LOCK_EX)
if os.fork():
    print("ready", file=sys.stderr, flush=True)
signal.pause()
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
async def test_a_child_gets_few_variables_and_time_to_finish(mcpl_host, monkeypatch, stop):
    monkeypatch.setenv("OPENAI_API_KEY", "the host's own")
    child = {"command": [sys.executable, "-c", GENTLE], "env.BOT_TOKEN": "hunter2"}
    mcpl_host.configure(s=child)
    async with mcpl_host.running() as (process, read_until):
        await read_until("s: ready")
        process.send_signal(stop)
        log = await read_until("s: said goodbye")
        assert await process.wait() == 0
    environment = json.loads((mcpl_host.folder / "environment").read_text())
    assert (environment["BOT_TOKEN"], environment["PATH"]) == ("hunter2", os.environ["PATH"])
    assert "OPENAI_API_KEY" not in environment
    assert "s: token is [redacted]" in log


async def test_a_second_signal_stops_at_once(mcpl_host):
    async with StandInServer("s", [channel("c")]) as server:
        server.on["channels/publish"] = gate = Gate()
        mcpl_host.configure(s=server.settings, t={"command": [sys.executable, "-c", SLOW]})
        async with mcpl_host.running() as (process, read_until):
            await read_until("connected to")
            await read_until("t: ready")
            await server.hear("c", "hello")
            await gate.reached.wait()
            process.terminate()
            await read_until("stopping")
            process.terminate()
            assert await process.wait() == 0
            rest = b"".join([each async for each in process.stderr])
    assert (b"stopping at once" in rest, b"cleaned up" in rest) == (True, False)


async def test_a_child_that_will_not_stop_is_killed_with_its_own_children(mcpl_host):
    mcpl_host.configure(s={"command": [sys.executable, "-c", STUBBORN]})
    async with mcpl_host.running() as (process, read_until):
        await read_until("s: ready")
        process.terminate()
        assert await process.wait() == 0
    with Path(mcpl_host.folder, "alive").open() as alive:
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Raises while either process lives.


async def test_a_server_behind_a_launcher_gets_time_to_clean_up(mcpl_host):
    mcpl_host.configure(s={"command": ["sh", "-c", '"$0" -c "$1"; true', sys.executable, SLOW]})
    async with mcpl_host.running() as (process, read_until):
        await read_until("s: ready")
        process.terminate()
        assert "cleaned up" in await read_until("s: cleaned up")


async def test_a_post_in_flight_at_a_kill_is_never_sent_again(mcpl_host):
    async with StandInServer("s", [channel("c")]) as server:
        mcpl_host.configure(s=server.settings)
        server.on["channels/publish"] = posting = Gate()
        async with mcpl_host.running() as (process, read_until):
            await read_until("connected to")
            await server.hear("c", "first")
            await posting.reached.wait()
            await server.hear("c", "second")
            process.kill()
        server.on.clear()
        async with mcpl_host.running():
            await server.until(lambda: server.completes)
    [draft] = json.loads(mcpl_host("drafts", "--json").stdout)
    assert server.posts == [("c", "echo first"), ("c", "echo second")]
    assert (draft["text"], draft["state"]) == ("echo first", "unconfirmed")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits another process's files")
async def test_a_full_disk_refuses_messages_until_there_is_room_again(mcpl_host):
    async with StandInServer("s", [channel("c")]) as server:
        mcpl_host.configure(s=server.settings)
        async with mcpl_host.running() as (process, read_until):
            await read_until("connected to")
            room = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, room[1]))
            assert await refusal(server.hear("c", "knock", messageId="1")) == -32030
            assert await refusal(server.push("knock")) == -32030
            await read_until("cannot write to the store")
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, room)
            assert (await server.hear("c", "knock", messageId="1"))["accepted"]
            await server.until(lambda: server.completes)
    assert server.posts == [("c", "echo knock")]
