"""A real host, the real `mcpl-host console` as a process beside it, and two kinds of client."""

import html
import http.client
import os
import re
import shutil
import signal
import sys
from contextlib import AsyncExitStack, closing
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from uuid import uuid4

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

from host_core.testing import StandInServer, channel

PROGRAM = Path(sys.executable).with_name("mcpl-host")
CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

# Neither variable is set, since the console must work without the agent's secrets.
CONFIG = """
[agent]
name = "wren"

[model]
provider = "scripted"
name = "scripted"
api_key = "${UNSET_MODEL_KEY}"

[servers.chat]
command = ["chat-server"]
env.TOKEN = "${UNSET_SERVER_TOKEN}"

[plugins]
enable = ["console", "notes", "schedule"]
"""


class Console:
    """A running console, and an HTTP client for it."""

    def __init__(self, process, line):
        self.process = process
        self.address = re.search(r"http://\S+", line)[0]
        self.port = urlsplit(self.address).port
        self.origin = f"http://127.0.0.1:{self.port}"
        self.token = urlsplit(self.address).query.removeprefix("token=")
        self.root, self.cookie = "/", ""

    async def request(self, method, path, body=None, **headers):
        """Sends just what it is given. The response has its body as `text`."""

        def exchange():
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=40)) as client:
                named = {key.replace("_", "-"): value for key, value in headers.items() if value}
                client.request(method, path, body, named)
                response = client.getresponse()
                response.text = response.read().decode()
                return response

        return await anyio.to_thread.run_sync(exchange)

    async def sign_in(self):
        response = await self.request("GET", f"/?token={self.token}")
        self.root = response.headers["location"]
        self.cookie = response.headers["set-cookie"].split(";")[0]
        return response

    async def get(self, page, **headers):
        return await self.request("GET", self.root + page, **{"cookie": self.cookie} | headers)

    async def read(self, page):
        """Returns the words on a page."""
        response = await self.get(page)
        assert response.status == 200, response.text
        return " ".join(html.unescape(re.sub("<[^>]*>", "", response.text)).split())

    async def post(self, action, fields=None, **headers):
        body = urlencode({"once": uuid4().hex} | (fields or {}))
        headers = {"cookie": self.cookie, "origin": self.origin} | headers
        return await self.request("POST", self.root + action, body, **headers)

    async def act(self, action, **fields):
        """Posts a form, and returns the words on the page that it leads to."""
        response = await self.post(action, fields)
        assert response.status == 303, response.text
        return await self.read(response.headers["location"])

    async def interrupt(self):
        """Presses Ctrl-C, and returns the rest of the output."""
        self.process.send_signal(signal.SIGINT)
        with anyio.fail_after(10):
            assert await self.process.wait() == 0
        streams = self.process.stdout, self.process.stderr
        return b"".join([chunk for each in streams async for chunk in each]).decode()


class Agent:
    """A host in which `hall` is public, `dm` is a circle of its own, and `news` takes no posts."""

    def __init__(self, rig, stack):
        self.rig, self._stack = rig, stack
        channels = [channel("hall", threads=True), channel("dm"), channel("news")]
        channels[-1]["direction"] = "inbound"
        self.chat = StandInServer("chat", channels, tools={"read": "The minutes", "wipe": "Wiped"})
        self.config = rig.folder / "mcpl-host.toml"
        self.config.write_text(CONFIG)

    @property
    def control(self):
        return self.rig.host.control

    async def start(self, **tables):
        usual = {
            "agent": {"name": "wren"},
            "circles": [{"name": "secrets", "channel": "dm"}],
            "people": {"owner": [{"server": "chat", "author": "maya"}]},
            "permissions": [
                {"people": ["owner"], "action": "allow"},
                {"tools": ["chat--wipe"], "action": "ask"},
            ],
        }
        await self.rig.start(self.chat, plugins=["notes", "schedule"], **usual | tables)

    async def turn(self, room, text, *lines, **more):
        await self.rig.turn(self.chat, room, *lines, text=text, messageId=uuid4().hex, **more)

    async def overhear(self, room, *texts):
        messages = [
            self.chat.message(room, each, tags=["chat:ambient"], messageId=uuid4().hex)
            for each in texts
        ]
        await self.chat.request("channels/incoming", {"messages": messages})

    async def run(self, *options, **environment):
        """Runs a console that is expected to stop by itself."""
        return await anyio.run_process(
            [PROGRAM, "console", *options],
            cwd=self.rig.folder,
            env=os.environ | environment,
            check=False,
        )

    async def console(self, *options, signs_in=True, **environment):
        command = [PROGRAM, "console", "--port", "0", *options]
        console = await self.launch(command, **environment)
        if signs_in:
            await console.sign_in()
        return console

    async def launch(self, command, **environment):
        """Starts a program that prints a console's address. It is stopped after the test."""
        process = await anyio.open_process(
            command, cwd=self.rig.folder, env=os.environ | environment
        )
        await self._stack.enter_async_context(process)
        self._stack.callback(lambda: process.returncode is None and process.terminate())
        lines, line = BufferedByteReceiveStream(process.stdout), ""
        while "http://" not in line:
            try:
                line = (await lines.receive_until(b"\n", 1000)).decode()
            except anyio.IncompleteRead:
                pytest.fail(b"".join([chunk async for chunk in process.stderr]).decode())
        return Console(process, line)


@pytest.fixture
async def agent(mcpl_rig):
    async with AsyncExitStack() as stack:
        yield Agent(mcpl_rig, stack)


@pytest.fixture
async def console(agent):
    await agent.start()
    return await agent.console()


@pytest.fixture
def expect():
    from playwright.async_api import expect

    expect.set_options(timeout=15_000)
    return expect


@pytest.fixture
async def visit(agent):
    """Opens a console in Chromium. The test fails on any error or request to another origin.

    A violation of the content policy is reported as such an error.
    """
    from playwright.async_api import async_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    problems = []

    async def visit(console, **options):
        def check(request):
            if not request.url.startswith(f"{console.origin}/"):
                problems.append(f"a request to {request.url}")

        def note_error(message):
            is_sign_in_page = (
                message.location["url"] == f"{console.origin}/" and "401" in message.text
            )
            if message.type == "error" and not is_sign_in_page:
                problems.append(message)

        page = await browser.new_page(**options)
        page.set_default_timeout(15_000)
        page.on("request", check)
        page.on("console", note_error)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        await page.goto(console.address)
        return page

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS)
        yield visit
        await browser.close()
    assert problems == []


@pytest.fixture
async def page(console, visit):
    return await visit(console)
