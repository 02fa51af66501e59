"""A baseline: nanobot, connected to the first server by the same pipes as the bare loop.

The other servers are configured as its MCP servers.
"""

import asyncio
import json
from pathlib import Path

import tiktoken
from chat import SETTINGS, converse, start
from loguru import logger
from nanobot import Nanobot
from nanobot.agent.tools.base import Tool


class Offered(Tool):
    """A tool with the same definition as one of the host's. It is offered but never called."""

    name = description = parameters = None

    def __init__(self, function):
        vars(self).update(function)

    async def execute(self, **arguments):
        raise NotImplementedError("the benchmark's model calls no tool")


def no_download(name):
    """Stops tiktoken from downloading its vocabulary.

    nanobot then counts bytes, which is quicker than counting tokens.
    """
    raise OSError(f"{name} is not downloaded")


async def main():
    chat, *others = SETTINGS["servers"]
    agent = {"model": "instant", "provider": "custom", "dream": {"enabled": False}}
    config = {
        "agents": {"defaults": {**agent, "workspace": str(Path("workspace").absolute())}},
        "providers": {"custom": {"apiBase": SETTINGS["base_url"], "apiKey": "none"}},
        "tools": {
            "web": {"enable": False},
            "exec": {"enable": False},
            "mcpServers": {f"s{n}": {"command": c[0], "args": c[1:]} for n, c in enumerate(others)},
        },
    }
    Path("config.json").write_text(json.dumps(config))
    async with Nanobot.from_config("config.json") as bot:
        tools = bot._loop.tools
        for name in tools.tool_names:
            tools.unregister(name)
        for each in SETTINGS["tools"]:
            tools.register(Offered(each["function"]))

        async def answer(text):
            events = [event async for event in bot.stream(text)]
            return events[-1].content

        await converse(start(chat), answer)


logger.remove()
tiktoken.get_encoding = no_download
asyncio.run(main())
