"""The terminal as one more channel. `mcpl-host chat` adds it."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import anyio
from rich.console import Console
from rich.text import Text

from host_core import LocalChannel, hookimpl


class Terminal:
    name = "terminal"

    def __init__(self, agent_name: str, printable: Callable[[str], str]) -> None:
        self.input_ended = anyio.Event()
        self._agent_name = agent_name
        self._printable = printable
        self._console = Console(soft_wrap=True)

    @hookimpl
    def mcpl_channels(self) -> list[LocalChannel]:
        return [LocalChannel(name=self.name, listen=self._listen, post=self._post)]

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
    """Without a thread, which could not be stopped while it waited for a line."""
    descriptor = sys.stdin.fileno()
    with suppress(OSError):  # A plain file cannot be waited on, and needs no waiting.
        await anyio.wait_readable(descriptor)
    return os.read(descriptor, 1 << 16)


def _decode(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace").strip()
