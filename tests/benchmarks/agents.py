"""Starts the host, or a baseline agent, as a process with its own stdio servers."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import tomli_w

PROGRAMS = Path(__file__).with_name("programs")
MCPL_HOST = Path(sys.executable).with_name("mcpl-host")
PATIENCE_SECONDS = 120


def server_command(channels=1, tools=10, lifecycle=False):
    """Returns the command that runs `programs/server.py` with this many channels and tools."""
    arguments = PROGRAMS / "server.py", channels, tools, int(lifecycle)
    return [sys.executable, "-S", *map(str, arguments)]


class Agent:
    """A running agent, which is driven through its first server.

    That server also does the timing, so every agent is measured between the same two points.
    """

    def __init__(self, process, orders):
        self.pid = process.pid
        self._orders = orders

    def order(self, name, *arguments):
        """Has the server run its method `name`, and returns the seconds that it took."""
        print(json.dumps([name, *arguments]), file=self._orders, flush=True)
        return float(self._orders.readline())

    def megabytes(self):
        """Returns the resident memory of the agent's own process."""
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) * 1024 / 1e6


def host(folder, model, /, servers, routing="locus", *, at_once=1, **tables):
    """Returns a context manager that runs `mcpl-host` with these servers, and yields an `Agent`.

    It runs up to `at_once` turns at a time. `tables` are further tables of its settings.
    """

    def configure(commands):
        settings = {
            "agent": {"system_prompt": "You are in a chat.", "max_concurrent_turns": at_once},
            "model": {"provider": "openai", "name": "instant", "base_url": model.base_url},
            "speech": {"routing": routing},
            "plugins": {"enable": ["openai"]},
            "servers": {f"chat{n}": {"command": each} for n, each in enumerate(commands)},
        }
        (folder / "mcpl-host.toml").write_text(tomli_w.dumps(settings | tables))

    return _running([MCPL_HOST, "run"], folder, servers, configure, len(servers))


def host_with_everything(folder, model, servers):
    """Like `host`, with the usual plugins and with every protection and limit switched on."""
    priced = {"provider": "openai", "base_url": model.base_url, "price": {"input": 1, "output": 5}}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    return host(
        folder,
        model,
        servers,
        agent={
            "system_prompt": "You are in a chat.",
            "timezone": "Europe/Oslo",
            "alerts": {"server": "chat0", "channel": "room-0"},
            "max_concurrent_turns": 4,
            "max_turns_per_person": 100_000,
            "max_tokens_per_day": 10**9,
            "max_cost_per_day": 10**6,
        },
        model=priced | {"name": "instant", "fallbacks": [priced | {"name": "spare"}]},
        plugins={
            "enable": ["openai", "notes", "schedule", "media", "console", "metrics"],
            "metrics": {"port": free_port},
        },
        privacy={"isolate_private_rooms": True, "keep_days": 36_500},
        circles=[{"name": "staff", "server": "chat0", "channel": ["room-19"]}],
        people={"owner": [{"server": "chat0", "author": "42"}]},
        permissions=[
            {"people": ["owner"], "action": "allow"},
            {"tools": ["class:destructive"], "action": "ask"},
            {"elsewhere": True, "action": "ask"},
        ],
    )


def baselines(folder, model, servers, scale):
    """Returns a context manager like that of `host` for each baseline agent, by name.

    The baselines offer the model the same tools as its last request did, so run the host first.
    """
    tools = model.last_request["tools"]

    def start(python, program):
        def configure(commands):
            settings = {"base_url": model.base_url, "tools": tools, "servers": commands}
            (folder / program / "settings.json").write_text(json.dumps(settings))

        command = [python, PROGRAMS / f"{program}.py"]
        return _running(command, folder / program, servers, configure, 1)

    found = {"a bare loop": start(sys.executable, "bare_loop")}
    if scale.nanobot:
        found["nanobot"] = start(Path(scale.nanobot).absolute(), "with_nanobot")
    return found


@contextmanager
def _running(command, folder, servers, configure, connections):
    """Starts an agent's process, and yields an `Agent` once it has made `connections`.

    `configure` is given the servers' commands, and writes the agent's settings.
    """
    folder.mkdir(exist_ok=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with (
        tempfile.TemporaryDirectory() as short,
        socket.create_server(address := f"{short}/orders", family=socket.AF_UNIX) as listener,
        (folder / "log").open("w") as log,
    ):
        configure([[*servers[0], address], *servers[1:]])
        with subprocess.Popen(command, cwd=folder, env=env, stderr=log) as process:
            try:
                _wait_connected(process, folder / "log", connections)
                with listener.accept()[0] as connection, connection.makefile("rw") as orders:
                    connection.settimeout(PATIENCE_SECONDS)
                    yield Agent(process, orders)
            finally:
                process.terminate()


def _wait_connected(process, log, connections):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while log.read_text().count("connected to") < connections:
        if process.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"{process.args} did not start:\n{log.read_text()}")
        time.sleep(0.02)
