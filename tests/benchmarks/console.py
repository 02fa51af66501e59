"""Measures the web console's pages when the history is large, and when the lists are long."""

import http.client
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import urlsplit

import anyio

from benchmarks import stores
from benchmarks.agents import MCPL_HOST
from benchmarks.corpus import RARE, vocabulary
from benchmarks.figures import Figure, median_ms
from host_core.testing import Rig, StandInServer, channel

TARGET_MS, REPEATS = 200, 7
CHANNELS, DRAFTS = 10_000, 2000
CONFIG = """
model = { provider = "scripted", name = "scripted" }
servers.chat0 = {}
plugins.enable = ["console", "notes", "schedule"]
"""
ROOM = "room?server=chat0&channel=room-0"


@contextmanager
def console(folder):
    """Runs `mcpl-host console`, and yields a function that fetches one of its pages."""
    (folder / "mcpl-host.toml").write_text(CONFIG)
    command = [MCPL_HOST, "console", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = urlsplit(re.search(r"http://\S+", process.stdout.readline())[0])

            def request(path, **headers):
                with closing(http.client.HTTPConnection(address.netloc)) as connection:
                    connection.request("GET", path, headers=headers)
                    response = connection.getresponse()
                    assert response.status < 400, (path, response.read())
                    response.read()
                    return response.headers

            signed_in = request(f"/?{address.query}")
            cookie = signed_in["set-cookie"].split(";")[0]
            yield lambda page: request(signed_in["location"] + page, cookie=cookie)
        finally:
            process.terminate()


async def time_pages(folder, pages, suffix, scale):
    """Returns the median time of each page, from connecting until its last byte."""
    figures = []
    with console(folder) as fetch:
        for name, page in pages.items():
            load = partial(anyio.to_thread.run_sync, fetch, page)
            await load()  # The first request compiles the page's template.
            took = await median_ms(load, scale.of(REPEATS, least=3))
            figures.append(Figure(f"{name}, {suffix}", took, "ms", at_most=TARGET_MS))
    return figures


async def with_a_long_history(folder, count, scale):
    rooms = [channel(f"room-{number}") for number in range(stores.ROOMS)]
    async with Rig(folder) as rig:
        await rig.start(chat := StandInServer("chat0", rooms))
        await rig.turn(chat, "room-0", "Hello.", messageId="asked")
        asked = (await rig.host.control.transcript("chat0", "room-0")).messages[-1].answering
        question = "+".join(vocabulary()[100:2000:400])
        pages = {
            "Overview": "overview",
            "Rooms": "rooms",
            "A room": ROOM,
            "A room, long ago": f"{ROOM}&around=m{count // 2}",
            "An answered message": f"message?id={asked}",
            "An old message": f"message?id=m{count // 2}",
            "Inbox": "inbox",
            "Search for a common word": "search?q=the",
            "Search for a rare word": f"search?q={RARE}",
            "Search from a room": "search?q=the&seen_from=server%3Dchat0%26channel%3Droom-0",
            "Ranked search": f"search?mode=ranked&q={question}",
            "The preview of forgetting a message": f"forget?message={asked}",
            "Memory": "memory",
            "Usage": "usage?days=90",
            "Access": "access",
        }
        return await time_pages(folder, pages, f"at {count:,}", scale)


async def with_long_lists(folder, scale):
    channels, drafts = scale.of(CHANNELS), scale.of(DRAFTS)
    rooms = [channel(f"room-{n}", initiallyOpen=False) for n in range(channels)]
    async with Rig(folder) as rig:
        await rig.start(
            chat := StandInServer("chat0", [*rooms, channel("news", direction="inbound")])
        )
        for number in range(drafts):
            await rig.turn(chat, "news", f"Draft {number}.")
        assert len(await rig.drafts()) == drafts
        pages = {name.capitalize(): name for name in ("overview", "rooms", "inbox", "access")}
        suffix = f"with {channels:,} channels and {drafts:,} drafts"
        return await time_pages(folder, pages | {"A room": ROOM}, suffix, scale)


def measure(folder, scale):
    count = scale.of(stores.LARGE)
    shutil.copytree(stores.filled(scale, count), large := folder / "large")
    yield from anyio.run(with_a_long_history, large, count, scale)
    shutil.rmtree(large)
    (lists := folder / "lists").mkdir()
    yield from anyio.run(with_long_lists, lists, scale)
