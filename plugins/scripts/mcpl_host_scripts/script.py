"""The host's side of one running script: its output, its tool calls, and the report of both."""

import json
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import anyio
from attrs import define, field

from host_core import Content, Image, Round, Text, body_of
from mcpl_host_scripts.settings import Settings

MAX_ARGUMENT_DEPTH = 64
MAX_LISTED_LINES = 30

ANSWERED, FAILED, CUT_SHORT = "answered", "failed", "cut short"


@define
class Call:
    """One of a script's tool calls. It counts as cut short until it returns or fails."""

    name: str
    outcome: str = CUT_SHORT
    detail: str = "it may or may not have taken effect"


@define
class Report:
    """What happened in one script."""

    output: list[str] = field(factory=list)
    calls: list[Call] = field(factory=list)
    failure: str | None = None
    unawaited: str = ""
    """The names of the tools whose calls were created but never awaited."""
    tools_in_code: frozenset[str] = frozenset()
    """The tools that the code names. If the script forgets to await one of its own async
    functions, these are the only trace of the calls inside it."""

    @property
    def text(self) -> str:
        """The result for the model. Problems come first, since a long result loses its end."""
        notes = [self.failure] if self.failure else []
        if self.unawaited:
            notes.append(f"Never awaited, so not made: calls of {self.unawaited}.")
        if not notes and (unreached := self.tools_in_code - {call.name for call in self.calls}):
            names = shortened(", ".join(sorted(unreached)), 500)
            notes.append(f"In the code, but never called: {names}.")
        if self.failure or any(call.outcome != ANSWERED for call in self.calls):
            notes += (
                ["Tool calls:", *_list_calls(self.calls)] if self.calls else ["No tool was called."]
            )
        output = "".join(self.output).removesuffix("\n")
        if notes:
            return "\n".join([*notes, "Output:", output] if output else notes)
        if output.strip():
            return output
        return f"The script ended with no output. Tool calls answered: {len(self.calls)}."


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _list_calls(calls: list[Call]) -> list[str]:
    """Returns numbered lines that say how each call ended.

    Identical calls in a row share a line. If there are still too many lines, the earliest are
    replaced by one line of counts.
    """
    lines, first = [], 1
    for call, alike in groupby(calls):
        last = first + len(list(alike)) - 1
        numbers = f"{first}-{last}" if last > first else f"{first}"
        detail = f": {call.detail}" if call.detail else ""
        lines.append((first, f"{numbers}. {call.name} {call.outcome}{detail}"))
        first = last + 1
    listed = lines[-MAX_LISTED_LINES:]
    earlier = Counter(f"{call.name} {call.outcome}" for call in calls[: listed[0][0] - 1])
    counts = ", ".join(f"{kind} ({count})" for kind, count in earlier.items())
    counted = [f"1-{earlier.total()}. {shortened(counts, 1000)}"] if earlier else []
    return [*counted, *(line for _, line in listed)]


class CallFailed(Exception):
    """A tool call failed or was refused. The script sees it as a `RuntimeError`."""


@define
class Script:
    """A running script. It collects the output, makes the calls, and enforces the limits on both.

    A script that another script started shares that one's `call_numbers`, so `max_calls` covers
    them together. Cancelling `scope` stops the script.
    """

    code: str
    settings: Settings
    round: Round
    is_too_late: Callable[[str], bool]
    call_numbers: Iterator[int]
    depth: int
    report: Report = field(factory=Report)
    scope: anyio.CancelScope = field(factory=anyio.CancelScope)
    waiting_at: int | None = None
    """The byte offset in the code of the `await` at which the script last waited."""
    _output_chars: int = 0

    def stop_at(self, limit: str) -> None:
        """Stops the script because it exceeded the named limit. The script cannot catch this."""
        self.fail(f"The script was stopped: {self.settings.describe_exceeded(limit)}.")
        self.scope.cancel()

    def fail(self, reason: str) -> None:
        """Records why the script failed. Only the first reason is kept."""
        self.report.failure = self.report.failure or reason

    def write(self, text: str) -> None:
        """Adds to the output, and stops the script if that exceeds the output limit."""
        space = self.settings.max_output_chars - self._output_chars
        if kept := text[:space]:
            self.report.output.append(kept)
            self._output_chars += len(kept)
        if len(text) > space:
            self.stop_at("max_output_chars")

    def write_value(self, pieces: Iterable[str]) -> None:
        """Writes the script's final value on a new line, reading no further than the limit."""
        if self.report.output and not self.report.output[-1].endswith("\n"):
            self.write("\n")
        for piece in pieces:
            self.write(piece)
            if self.report.failure:
                return

    def prepare_call(self, name: str, text: str) -> Callable[[], Awaitable[str]]:
        """Counts and records a call, and returns a function that makes it.

        `text` is the call's arguments as JSON. Raises `CallFailed` if the call is refused.
        """
        if next(self.call_numbers) > self.settings.max_calls:
            self.stop_at("max_calls")
        if self.scope.cancel_called:
            raise CallFailed("the script was stopped")
        self.report.calls.append(call := Call(shortened(name, 100)))
        try:
            if self.is_too_late(name):
                raise ValueError("this round's text did not wait for it. Call it in a later round")
            return partial(self._make_call, call, _decode_arguments(text, self.settings))
        except ValueError as error:
            raise _record_failure(call, f"The call was not made: {error}.") from None

    async def _make_call(self, call: Call, arguments: dict[str, Any]) -> str:
        result = await self.round.call(call.name, arguments)
        text = body_of(map(_without_image, result.content))
        if result.is_error:
            raise _record_failure(call, text)
        call.outcome, call.detail = ANSWERED, ""
        return text


def _without_image(block: Content) -> Content:
    return (
        Text("[an image: call the tool directly to see it]") if isinstance(block, Image) else block
    )


def _record_failure(call: Call, text: str) -> CallFailed:
    """Marks a call as failed, and returns the exception to raise in the script."""
    call.outcome, call.detail = FAILED, shortened(text, 200).replace("\n", " ")
    return CallFailed(f"{call.name}: {text}")


def _decode_arguments(text: str, settings: Settings) -> dict[str, Any]:
    """Decodes a call's JSON arguments, or raises `ValueError`.

    The prelude checks them too, but a script can bypass it, so nothing from the sandbox is trusted.
    """
    if len(text) > settings.max_argument_chars:
        raise ValueError(settings.describe_exceeded("max_argument_chars"))
    too_deep = ValueError(f"its arguments are nested more than {MAX_ARGUMENT_DEPTH} deep")
    try:
        arguments = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise too_deep from None
    if not isinstance(arguments, dict):
        raise ValueError("its arguments are not a JSON object")
    level: list[Any] = [arguments]
    for _ in range(MAX_ARGUMENT_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
        if not level:
            return arguments
    raise too_deep


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"JSON has no {number}")
    return number
