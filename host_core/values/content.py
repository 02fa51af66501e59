"""The content blocks that messages are made of."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from attrs import field, frozen

from host_core.values.text import repair_surrogates


@frozen
class Text:
    """A block of text."""

    text: str = field(converter=repair_surrogates)


@frozen
class Image:
    """An image. `data` is base64. Both fields come from a server unchecked, and may be wrong."""

    mime_type: str
    data: str = field(repr=False)


@frozen
class Attachment:
    """Content that cannot be sent to a model, such as audio or a file.

    The model sees `summary` in its place. `raw` is the block as the server sent it.
    """

    summary: str
    raw: Mapping[str, Any] = field(factory=dict, repr=False)

    @property
    def is_withheld(self) -> bool:
        """Whether the server asks that no model see its data or its address (MCPL RFC-005)."""
        parts = self.raw, self.raw.get("resource")
        return any(isinstance(part, Mapping) and "disposition" in part for part in parts)


@frozen
class Thinking:
    """A model's reasoning. Only the provider that wrote `data` may read it or send it back."""

    provider: str
    data: Mapping[str, Any] = field(repr=False)


WRITTEN_AS_TEXT = "mcpl-host"
"""The `provider` of reasoning that the host took out of a reply's text. No model is sent it."""


@frozen
class ToolCall:
    """A call of a tool, under the `name` that the model was offered.

    If the model's arguments are not a JSON object, the provider puts them in `unparsed`, and the
    call is never run. For a server's tool, the kernel fills in `server_id`, and `server_tool` with
    the server's own name for the tool.
    """

    id: str
    name: str
    arguments: Mapping[str, Any] = field(factory=dict)
    unparsed: str | None = field(default=None, kw_only=True)
    server_id: str | None = field(default=None, kw_only=True)
    server_tool: str | None = field(default=None, kw_only=True)


Content: TypeAlias = Text | Image | Attachment
ReplyBlock: TypeAlias = Text | Thinking | ToolCall


@frozen
class ToolResult:
    """The result of a call. The kernel fills in `name` with the name of the call."""

    call_id: str
    content: tuple[Content, ...]
    is_error: bool = False
    name: str = field(default="", kw_only=True)

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def fields(self) -> Mapping[str, Any]:
        """The first text block parsed as a JSON object, or an empty mapping if it is not one."""
        first = next((block.text for block in self.content if isinstance(block, Text)), "")
        try:
            found = json.loads(first)
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}


Block: TypeAlias = Text | Image | Attachment | Thinking | ToolCall | ToolResult


def text_of(blocks: Iterable[Block]) -> str:
    """Joins the `Text` blocks among these with line breaks."""
    return "\n".join([block.text for block in blocks if isinstance(block, Text)])


def body_of(blocks: Iterable[Block]) -> str:
    """Returns everything in these blocks that a model can read as text, calls and results too.

    An offset into a clipped message counts characters of this text.
    """
    lines = []
    for block in blocks:
        match block:
            case Text(text):
                lines.append(text)
            case Attachment(summary):
                lines.append(f"[attachment: {summary}]")
            case ToolResult(content=content):
                lines.append(body_of(content))
            case ToolCall(name=name, arguments=arguments, unparsed=unparsed):
                written = unparsed or json.dumps(arguments, ensure_ascii=False, default=str)
                lines.append(f"[tool_use: {name}] {written}")
    return "\n".join(lines)


def calls_in(blocks: Iterable[Block]) -> list[ToolCall]:
    return [block for block in blocks if isinstance(block, ToolCall)]


def failure(call: ToolCall, message: str) -> ToolResult:
    """Returns an error result for a call."""
    return ToolResult(call.id, (Text(message),), is_error=True, name=call.name)


def not_sent(call: ToolCall, reason: object) -> ToolResult:
    """Returns the result of a call that certainly had no effect."""
    return failure(call, f"The call was not made: {reason}" + "." * (str(reason)[-1:] != "?"))


def unanswered(call: ToolCall, reason: object) -> ToolResult:
    """Returns the result of a call that was made, and whose outcome nobody knows."""
    return failure(call, f"Outcome unknown: {reason}. The call may or may not have taken effect.")
