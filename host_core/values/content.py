"""The blocks that messages are made of."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from attrs import field, frozen

from host_core.values.text import mended


@frozen
class Text:
    text: str = field(converter=mended)


@frozen
class Image:
    """`data` is base64. Both fields are a server's claims, and may be wrong."""

    mime_type: str
    data: str = field(repr=False)


@frozen
class Attachment:
    """Content that no model is sent. `summary` stands in for it; `raw` is the block as it came."""

    summary: str
    raw: Mapping[str, Any] = field(factory=dict, repr=False)

    @property
    def is_withheld(self) -> bool:
        """Its server asks that no model see its payload or its address (RFC-005)."""
        parts = self.raw, self.raw.get("resource")
        return any(isinstance(part, Mapping) and "disposition" in part for part in parts)


@frozen
class Thinking:
    """A model's reasoning. Only the provider that wrote `data` may read it or send it back."""

    provider: str
    data: Mapping[str, Any] = field(repr=False)


@frozen
class ToolCall:
    """A call, under the `name` that the model was offered.

    A provider puts arguments that are not a JSON object in `unparsed`; such a call is never run.
    The kernel fills in `server_id` and `server_tool`, the server's own name for the tool.
    """

    id: str
    name: str
    arguments: Mapping[str, Any] = field(factory=dict)
    unparsed: str | None = field(default=None, kw_only=True)
    server_id: str | None = field(default=None, kw_only=True)
    server_tool: str | None = field(default=None, kw_only=True)


Content: TypeAlias = Text | Image | Attachment


@frozen
class ToolResult:
    """The kernel fills in `name`, that of the call."""

    call_id: str
    content: tuple[Content, ...]
    is_error: bool = False
    name: str = field(default="", kw_only=True)

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def fields(self) -> Mapping[str, Any]:
        """The JSON object that its first text is, or else an empty one."""
        first = next((block.text for block in self.content if isinstance(block, Text)), "")
        try:
            found = json.loads(first)
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}


Block: TypeAlias = Text | Image | Attachment | Thinking | ToolCall | ToolResult


def text_of(blocks: Iterable[Block]) -> str:
    """The `Text` blocks among these, one to a line."""
    return "\n".join([block.text for block in blocks if isinstance(block, Text)])


def body_of(blocks: Iterable[Block]) -> str:
    """All that a model can read of these as text. Offsets into a clipped message count in this."""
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
    return ToolResult(call.id, (Text(message),), is_error=True, name=call.name)
