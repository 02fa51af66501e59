"""A model that says what it is told to."""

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
    return ToolCall(f"call_{uuid4().hex[:12]}", name, arguments)


def reply(*parts: str | ToolCall) -> ModelReply:
    return ModelReply(tuple(Text(part) if isinstance(part, str) else part for part in parts))


class ScriptedModel:
    """A plugin that provides the model `scripted`. Past the end of its script it says nothing.

    A request for a summary takes no line of the script. It is kept in `summaries`, and answered
    with `summary`.
    """

    name = "scripted"

    def __init__(self) -> None:
        self.script: deque[Line] = deque()
        self.requests: list[ModelRequest] = []
        self.summaries: list[ModelRequest] = []
        self.summary: Line = "I remember."

    def will(self, *lines: Line) -> None:
        """Each is one round: text, a reply, an error to raise, or an async function giving one."""
        self.script.extend(lines)

    def seen(self, index: int = -1) -> str:
        """The text of one request's messages, tool results included."""
        blocks = (block for message in self.requests[index].messages for block in message.content)
        return "\n".join(block.text for block in blocks if isinstance(block, Text | ToolResult))

    def results(self) -> list[ToolResult]:
        """The tool results in the latest request, oldest first."""
        blocks = (block for message in self.requests[-1].messages for block in message.content)
        return [block for block in blocks if isinstance(block, ToolResult)]

    async def respond(self, request: ModelRequest) -> ModelReply:
        if request.purpose == "summary":
            self.summaries.append(request)
            line = self.summary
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
