"""A plugin that makes the terminal a channel. `mcpl-host chat` adds it to the host."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import anyio
from rich.console import Console
from rich.text import Text

from host_core import LocalChannel, hookimpl


class Terminal:
    """Delivers each line of standard input as a message, and prints the agent's posts.

    `printable` makes a post safe to print. `input_ended` is set at the end of the input.
    """

    name = "terminal"

    def __init__(self, agent_name: str, printable: Callable[[str], str]) -> None:
        self.input_ended = anyio.Event()
        self._agent_name = agent_name
        self._printable = printable
        self._console = Console(soft_wrap=True)

    @hookimpl
    def mcpl_channels(self) -> list[LocalChannel]:
        return [LocalChannel(name=self.name, listen=self._listen, post=self._post, is_owner=True)]

    async def _listen(self) -> AsyncIterator[str]:
        rest = b""
        while data := await _read_stdin():
            *lines, rest = (rest + data).split(b"\n")
            for text in filter(None, map(_decode, lines)):
                yield text
        if text := _decode(rest):
            yield text
        self.input_ended.set()

    async def _post(self, text: str) -> None:
        speaker = (f"{self._agent_name}: ", "bold cyan")
        self._console.print(Text.assemble(speaker, self._printable(text)))


async def _read_stdin() -> bytes:
    """Returns the next bytes of standard input, or no bytes at its end.

    It uses no thread, because a thread that is waiting for a line cannot be stopped.
    """
    descriptor = sys.stdin.fileno()
    # Waiting fails if the input is a regular file, but such a file is always ready to read.
    with suppress(OSError):
        await anyio.wait_readable(descriptor)
    return os.read(descriptor, 1 << 16)


def _decode(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace").strip()
