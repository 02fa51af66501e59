"""Runs the installed `mcpl-host` command in its own folder, and observes it only from outside."""

import json
import os
import signal
import sqlite3
import sys
import time
from bisect import bisect
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from subprocess import DEVNULL

import anyio

from endurance import agent, circles, people, reminders
from endurance.outages import Outages
from endurance.request_log import prompt_of
from endurance.scripts import ALERTS

PATIENCE_SECONDS = 40

PROMPT, MODEL_EDITION = "agent.system_prompt", "model.options.edition"

_PROGRAM = Path(sys.executable).with_name("mcpl-host")


class Ending(StrEnum):
    """How a host is ended: by SIGKILL, by one SIGTERM, or by two."""

    KILL = "kill"
    CLEAN_STOP = "clean stop"
    HURRIED_STOP = "hurried stop"


_STATUSES = {
    Ending.KILL: {-signal.SIGKILL},
    Ending.CLEAN_STOP: {0},
    # The second signal may come when the host has stopped, and Python is exiting with no handler.
    Ending.HURRIED_STOP: {0, -signal.SIGTERM},
}


@dataclass(eq=False)
class Life:
    """One run of the host, from its start to its exit."""

    ending: Ending
    began: datetime
    ended: datetime | None = None
    seconds_to_exit: float = 0
    lost_a_server: bool = False
    was_always_paused: bool = False

    @property
    def is_harmless(self):
        """Whether nothing happened in this life that could leave a post in doubt."""
        return self.ending is Ending.CLEAN_STOP and not self.lost_a_server


class HostProcess:
    """A host's folder and settings, from which the host can be started any number of times."""

    def __init__(self, folder, chat, model_latency):
        self.folder = folder
        self.log, self.settings_file = folder / "host.log", folder / "mcpl-host.toml"
        self.lives, self.bad_exits = [], []
        self.outages = Outages(folder)
        self._install_plugin()
        self.settings = {
            "plugins.enable": [agent.NAME, "schedule"],
            PROMPT: prompt_of(0),
            "agent.alerts.server": ALERTS.server,
            "agent.alerts.channel": ALERTS.channel,
            "model.provider": agent.NAME,
            "model.name": agent.NAME,
            "model.context_tokens": 24_000,  # This is small, to force a fold every few turns.
            "model.options.latency": model_latency,
            MODEL_EDITION: 0,
            **circles.SETTINGS,
            **reminders.SETTINGS,
            **people.settings_for(chat.servers),
        }
        for server in chat.all_servers:
            self.settings |= {f"servers.{server.id}.{k}": v for k, v in server.settings.items()}
        self.write_settings(self.settings)

    def write_settings(self, settings):
        """Replaces the file in one step, since a host may be reading it."""
        lines = (f"{key} = {_as_toml(value)}\n" for key, value in settings.items())
        (draft := self.settings_file.with_suffix(".new")).write_text("".join(lines))
        draft.replace(self.settings_file)

    @property
    def interruptions(self):
        """The times at which a host was ended with no chance to set its turn aside.

        A host that was paused for all of its life ran no turn, so its end interrupted none.
        """
        lives = (each for each in self.lives if not each.was_always_paused)
        return [each.ended for each in lives if each.ending is not Ending.CLEAN_STOP]

    def life_at(self, moment):
        """Returns the last life that began before `moment`."""
        return self.lives[bisect(self.lives, moment, key=lambda each: each.began) - 1]

    @asynccontextmanager
    async def running(self, ending, again_after=0):
        """Starts the host and yields its process. Ends it when the block ends.

        In a hurried stop, `again_after` is the number of seconds between the two signals.
        """
        self.lives.append(life := Life(ending, datetime.now(UTC)))
        with self.log.open("a") as log:
            process = await anyio.open_process(
                [_PROGRAM, "run"], cwd=self.folder, env=self._env, stdin=DEVNULL, stderr=log
            )
        try:
            yield process
            signalled = time.monotonic()
            _send(process, signal.SIGKILL if ending is Ending.KILL else signal.SIGTERM)
            if ending is Ending.HURRIED_STOP:
                await anyio.sleep(again_after)
                _send(process, signal.SIGTERM)
            with anyio.move_on_after(PATIENCE_SECONDS):
                await process.wait()
            life.seconds_to_exit = time.monotonic() - signalled
            if process.returncode not in _STATUSES[ending]:
                self.bad_exits.append(f"status {process.returncode} after a {ending}")
        finally:
            await anyio.aclose_forcefully(process)
            life.ended = datetime.now(UTC)

    async def wait_idle(self):
        """Polls `status` until no turn, post or alert is under way or waiting."""
        pending = "turns", "waiting", "outbox", "unsent_alerts"
        while any(map((await self.ask("status")).get, pending)):
            await anyio.sleep(0.1)

    async def ask(self, *arguments):
        """Runs a subcommand with `--json`, and returns its parsed output."""
        command = [_PROGRAM, *arguments, "--json"]
        done = await anyio.run_process(command, cwd=self.folder, env=self._env, stderr=None)
        return json.loads(done.stdout)

    async def succeeds(self, *arguments):
        """Runs a subcommand, and returns whether it succeeded."""
        command = [_PROGRAM, *arguments]
        done = await anyio.run_process(command, cwd=self.folder, env=self._env, check=False)
        return done.returncode == 0

    def query(self, sql):
        """Returns rows from the store, for what no command reports or none does fast enough."""
        with closing(sqlite3.connect(self.folder / "data" / "history.sqlite3")) as db:
            return db.execute(sql).fetchall()

    def _install_plugin(self):
        """Makes `endurance.agent` discoverable, by writing package metadata with an entry point."""
        (info := self.folder / "site" / f"{agent.NAME}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {agent.NAME}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[mcpl_host]\n{agent.NAME} = {agent.__name__}\n")
        paths = info.parent, *Path(__file__).parents[1:3]
        self._env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        # Without cached bytecode, every start would compile the host again.
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)


def _as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_as_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def _send(process, number):
    with suppress(ProcessLookupError):
        if process.returncode is None:
            process.send_signal(number)
