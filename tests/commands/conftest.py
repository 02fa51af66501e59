import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

ECHO = """
from contextlib import nullcontext

import click

from host_core import ModelError, ModelProvider, ModelReply, Text, hookimpl


class Echo:
    async def respond(self, request):
        heard = [b.text for b in request.messages[-1].content if "<host" not in b.text]
        if "fail" in heard[-1]:
            raise ModelError("as asked, with hunter2")
        return ModelReply((Text("echo " + " ".join(text.split("\\n")[1] for text in heard)),))


@hookimpl
def mcpl_models():
    return [ModelProvider("echo", lambda settings: nullcontext(Echo()))]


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

    @asynccontextmanager
    async def running(self):
        """Yields the process, and a function that reads its log as far as some text."""
        process = await anyio.open_process([self.program, "run"], cwd=self.folder)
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
