"""Runs the installed `mcpl-host` command in its own folder, and observes it only from outside."""

import json
import os
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL

import anyio

from endurance import agent

PATIENCE_SECONDS = 40

_PROGRAM = Path(sys.executable).with_name("mcpl-host")


class HostProcess:
    """A host's folder and settings, from which the host can be started any number of times."""

    def __init__(self, folder, chat, model_latency):
        self.folder = folder
        self.log = folder / "host.log"
        self.bad_exits = []
        self._install_plugin()
        settings = {
            "plugins.enable": [agent.NAME],
            "model.provider": agent.NAME,
            "model.name": agent.NAME,
            "model.context_tokens": 24_000,  # This is small, to force a fold every few turns.
            "model.options.latency": model_latency,
        }
        for server in chat.servers.values():
            settings |= {f"servers.{server.id}.{k}": v for k, v in server.settings.items()}
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (folder / "mcpl-host.toml").write_text("".join(lines))

    @asynccontextmanager
    async def running(self, until_signal):
        """Starts the host and yields its process. Sends it `until_signal` when the block ends."""
        with self.log.open("a") as log:
            process = await anyio.open_process(
                [_PROGRAM, "run"], cwd=self.folder, env=self._env, stdin=DEVNULL, stderr=log
            )
        try:
            yield process
            if process.returncode is None:
                process.send_signal(until_signal)
            with anyio.fail_after(PATIENCE_SECONDS):
                status = await process.wait()
            if status != (-signal.SIGKILL if until_signal == signal.SIGKILL else 0):
                self.bad_exits.append(f"status {status}, where {until_signal.name} was due")
        finally:
            await anyio.aclose_forcefully(process)

    async def ask(self, *arguments):
        """Runs a subcommand with `--json`, and returns its parsed output."""
        command = [_PROGRAM, *arguments, "--json"]
        done = await anyio.run_process(command, cwd=self.folder, env=self._env, stderr=None)
        return json.loads(done.stdout)

    def _install_plugin(self):
        """Makes `endurance.agent` discoverable, by writing package metadata with an entry point."""
        (info := self.folder / "site" / f"{agent.NAME}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {agent.NAME}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[mcpl_host]\n{agent.NAME} = {agent.__name__}\n")
        paths = info.parent, *Path(__file__).parents[1:3]
        self._env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        # Without cached bytecode, every start would compile the host again.
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)
