import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import pytest
from click.testing import CliRunner

from host_core.cli import main

ECHO = """
from contextlib import nullcontext

import click

from host_core import ModelError, ModelProvider, ModelReply, Text, hookimpl


class Echo:
    def __init__(self, name):
        self.name = name

    async def respond(self, request):
        heard = [b.text for b in request.messages[-1].content if "<host" not in b.text]
        if "fail" in heard[-1] + self.name:
            raise ModelError("as asked, with hunter2")
        if request.purpose == "check":
            return ModelReply((Text("ready"),))
        words = (text.split(">", 1)[1].rsplit("<", 1)[0].strip() for text in heard)
        return ModelReply((Text("echo " + " ".join(words)),))


@hookimpl
def mcpl_models():
    return [ModelProvider("echo", lambda settings: nullcontext(Echo(settings.name)))]


@hookimpl
def mcpl_commands():
    return [click.Command("hello", callback=lambda: print("hello from a plugin"))]
"""


class Command:
    """The installed `mcpl-host`, in a folder of its own, with a model that echoes."""

    def __init__(self, folder):
        self.folder = folder
        self.program = Path(sys.executable).with_name("mcpl-host")
        self.configure()

    def configure(self, more="", **servers):
        lines = ['model = { provider = "echo", name = "echo", api_key = "hunter2" }', more]
        for name, settings in servers.items():
            lines += [f"servers.{name}.{key} = {json.dumps(v)}" for key, v in settings.items()]
        (self.folder / "mcpl-host.toml").write_text("\n".join(lines))

    def __call__(self, *arguments, input=""):
        command = [self.program, *arguments]
        return subprocess.run(command, cwd=self.folder, input=input, capture_output=True, text=True)

    def on_a_terminal(self, *arguments, typed=None):
        """Returns what it showed. Given `typed` lines, its input is the terminal too."""
        near, far = os.openpty()
        os.write(near, "".join(f"{line}\n" for line in typed or ()).encode())
        stdin = subprocess.DEVNULL if typed is None else far
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
        command = [self.program, *arguments]
        subprocess.run(
            command, cwd=self.folder, stdin=stdin, stdout=far, stderr=far, env=environment
        )
        os.close(far)
        shown = b""
        with os.fdopen(near, "rb", buffering=0) as terminal, suppress(OSError):
            while more := terminal.read(1 << 16):
                shown += more
        return shown.decode()

    async def beside(self, *arguments):
        """For a command that needs this process's servers to answer."""
        return await anyio.to_thread.run_sync(self, *arguments)

    @asynccontextmanager
    async def running(self, *options):
        """Yields the process, and a function that reads its log as far as some text."""
        process = await anyio.open_process([self.program, "run", *options], cwd=self.folder)
        log = ""

        async def read_until(text):
            nonlocal log
            while text not in log:
                log += (await process.stderr.receive()).decode()
            return log

        try:
            yield process, read_until
        finally:
            await anyio.aclose_forcefully(process)


@pytest.fixture
def mcpl_host(tmp_path, install):
    install("echo", ECHO)
    return Command(tmp_path)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The command in this process, which is quicker, and in the folder where a rig has its data."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.fixture
def report(command):
    """The same, for what a command prints with --json."""

    def run(*arguments):
        done = command(*arguments, "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "mcpl-host.toml").write_text("[servers.chat]\n[servers.other]")
