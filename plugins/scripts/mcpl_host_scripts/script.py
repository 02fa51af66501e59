"""The host's side of one running script: its output, its calls, and the limits on both."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any

import anyio
from attrs import define, field

from host_core import Content, Image, Round, Text, body_of
from mcpl_host_scripts.arguments import parsed
from mcpl_host_scripts.report import ANSWERED, FAILED, Call, Report, shortened
from mcpl_host_scripts.settings import Settings


class CallFailed(Exception):
    """The script gets this as a `RuntimeError`."""


@define
class Script:
    """A script started by another counts its calls in that one's `call_numbers`."""

    code: str
    settings: Settings
    round: Round
    is_too_late: Callable[[str], bool]
    call_numbers: Iterator[int]
    depth: int
    report: Report = field(factory=Report)
    scope: anyio.CancelScope = field(factory=anyio.CancelScope)
    waiting_at: int | None = None
    """The offset, in bytes, of the `await` at which it last waited."""
    _written: int = 0

    def stop_at(self, limit: str) -> None:
        """No script can catch this."""
        self.fail(f"The script was stopped: {self.settings.passed(limit)}.")
        self.scope.cancel()

    def fail(self, reason: str) -> None:
        self.report.failure = self.report.failure or reason

    def write(self, text: str) -> None:
        room = self.settings.max_output_chars - self._written
        if kept := text[:room]:
            self.report.output.append(kept)
            self._written += len(kept)
        if len(text) > room:
            self.stop_at("max_output_chars")

    def write_value(self, pieces: Iterable[str]) -> None:
        if self.report.output and not self.report.output[-1].endswith("\n"):
            self.write("\n")
        for piece in pieces:
            self.write(piece)
            if self.report.failure:
                return

    def admit(self, name: str, text: str) -> Callable[[], Awaitable[str]]:
        """Counts and lists a call now, and returns the work of making it. Raises `CallFailed`."""
        if next(self.call_numbers) > self.settings.max_calls:
            self.stop_at("max_calls")
        if self.scope.cancel_called:
            raise CallFailed("the script was stopped")
        self.report.calls.append(call := Call(shortened(name, 100)))
        try:
            if self.is_too_late(name):
                raise ValueError("this round's text did not wait for it. Call it in a later round")
            return partial(self._make, call, parsed(text, self.settings))
        except ValueError as error:
            raise _failed(call, f"The call was not made: {error}.") from None

    async def _make(self, call: Call, arguments: dict[str, Any]) -> str:
        result = await self.round.call(call.name, arguments)
        text = body_of(map(_readable, result.content))
        if result.is_error:
            raise _failed(call, text)
        call.outcome, call.detail = ANSWERED, ""
        return text


def _readable(block: Content) -> Content:
    return (
        Text("[an image: call the tool directly to see it]") if isinstance(block, Image) else block
    )


def _failed(call: Call, text: str) -> CallFailed:
    call.outcome, call.detail = FAILED, shortened(text, 200).replace("\n", " ")
    return CallFailed(f"{call.name}: {text}")
