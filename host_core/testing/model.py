"""A model for tests that plays back a script of replies and records its requests."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeAlias
from uuid import uuid4

from host_core.hookspecs import hookimpl
from host_core.values.content import Text, ToolCall, ToolResult
from host_core.values.model import ModelProvider, ModelReply, ModelRequest

Answer: TypeAlias = str | ModelReply | Exception
Line: TypeAlias = Answer | Callable[[], Awaitable[Answer]]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """Returns a call of the tool `name`, with a new id, for use in `reply`."""
    return ToolCall(f"call_{uuid4().hex[:12]}", name, arguments)


def reply(*parts: str | ToolCall) -> ModelReply:
    """Returns a model reply made of these texts and tool calls, in order."""
    return ModelReply(tuple(Text(part) if isinstance(part, str) else part for part in parts))


class ScriptedModel:
    """A plugin that provides the model `scripted`, which answers each request from a script.

    When the script runs out, its replies are empty. Requests are recorded in `requests`. A request
    for a summary does not use the script: it is recorded in `summaries` and answered with
    `summary`. In the same way, the probe that follows a refusal is recorded in `probes` and
    answered with `probe`.
    """

    name = "scripted"

    def __init__(self) -> None:
        self.script: deque[Line] = deque()
        self.requests: list[ModelRequest] = []
        self.summaries: list[ModelRequest] = []
        self.summary: Line = "I remember."
        self.probes: list[ModelRequest] = []
        self.probe: Line = "ready"

    def will(self, *lines: Line) -> None:
        """Adds lines to the script, one for each round.

        A line is text, a `ModelReply`, an exception to raise, or an async function that returns one
        of those.
        """
        self.script.extend(lines)

    def seen(self, index: int = -1) -> str:
        """Returns the text of one request's messages and tool results, by default the latest's."""
        blocks = (block for message in self.requests[index].messages for block in message.content)
        return "\n".join(block.text for block in blocks if isinstance(block, Text | ToolResult))

    def results(self) -> list[ToolResult]:
        """Returns the tool results in the latest request, oldest first."""
        blocks = (block for message in self.requests[-1].messages for block in message.content)
        return [block for block in blocks if isinstance(block, ToolResult)]

    async def respond(self, request: ModelRequest) -> ModelReply:
        """Records the request and plays the next line of the script."""
        if request.purpose == "summary":
            self.summaries.append(request)
            line = self.summary
        elif request.purpose == "probe":
            self.probes.append(request)
            line = self.probe
        else:
            self.requests.append(request)
            line = self.script.popleft() if self.script else ""
        answer = await line() if callable(line) else line
        if isinstance(answer, Exception):
            raise answer
        return reply(answer) if isinstance(answer, str) else answer

    @hookimpl
    def mcpl_models(self) -> list[ModelProvider]:
        return [ModelProvider(self.name, lambda settings: nullcontext(self))]
