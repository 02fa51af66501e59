"""Reads a Chat Completions stream.

The SDK's own accumulator needs the indexes that some servers leave out.
"""

import json
from collections.abc import AsyncIterable
from typing import Any

from attrs import define

from host_core import ModelError, ModelReply, Text, Thinking, ToolCall
from mcpl_host_openai.content import usage_of

_UNFINISHED = (None, "error", "abort", "insufficient_system_resource")


async def read_reply(chunks: AsyncIterable[dict[str, Any]]) -> ModelReply:
    text = ""
    reasoning = _Reasoning()
    calls = _Calls()
    counts: dict[str, Any] = {}
    finish_reason = None
    async for chunk in chunks:
        counts = chunk.get("usage") or counts
        for choice in chunk.get("choices") or []:
            if choice.get("index"):
                continue  # An alternative reply, which an `n` option asked for.
            delta = choice.get("delta") or {}
            text += delta.get("content") or delta.get("refusal") or ""
            reasoning.add(delta)
            for fragment in delta.get("tool_calls") or []:
                calls.add(fragment)
            finish_reason = choice.get("finish_reason") or finish_reason
    if finish_reason in _UNFINISHED:
        raise ModelError("The model's reply was cut short.", "transient")
    if finish_reason == "content_filter":
        raise ModelError("The model's API stopped the reply: content_filter.", "refused")
    content: list[Text | Thinking | ToolCall] = [*reasoning.blocks(), Text(text), *calls.blocks()]
    usage = usage_of(counts, "prompt_tokens", "completion_tokens")
    return ModelReply(tuple(content), usage=usage, truncated=finish_reason == "length")


class _Reasoning:
    """Keeps reasoning under the field that the server used, which is where it wants it back."""

    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}

    def add(self, delta: dict[str, Any]) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(text := delta.get(field), str) and text:
                self._fields[field] = self._fields.get(field, "") + text
        for fragment in delta.get("reasoning_details") or []:
            details = self._fields.setdefault("reasoning_details", [])
            if details and _continues(details[-1], fragment):
                _extend(details[-1], fragment)
            else:
                details.append(fragment)

    def blocks(self) -> list[Thinking]:
        return [Thinking("openai", {"message_fields": self._fields})] if self._fields else []


def _continues(detail: dict[str, Any], fragment: dict[str, Any]) -> bool:
    """Text comes in pieces, and its signature is valid only for the whole."""
    is_text = detail.get("type") in ("reasoning.text", "reasoning.summary")
    return is_text and all(detail.get(key) == fragment.get(key) for key in ("type", "index"))


def _extend(detail: dict[str, Any], fragment: dict[str, Any]) -> None:
    for key, value in fragment.items():
        if value:
            detail[key] = (detail.get(key) or "") + value if key in ("text", "summary") else value


@define
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


class _Calls:
    """Joins fragments into calls, though indexes and ids may be missing or repeated."""

    def __init__(self) -> None:
        self._in_order: list[_Call] = []
        self._open: dict[int | None, _Call] = {}

    def add(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        arguments = function.get("arguments") or ""
        piece = _Call(
            fragment.get("id") or "",
            function.get("name") or "",
            arguments if isinstance(arguments, str) else json.dumps(arguments),
        )
        index = fragment.get("index")
        call = self._open.get(index)
        if call is None or _starts_another(piece, call):
            call = _Call()
            self._in_order.append(call)
        # A fragment without an index belongs to the call that was last written to.
        self._open[index] = self._open[None] = call
        call.id = call.id or piece.id
        call.name = call.name or piece.name
        call.arguments += piece.arguments

    def blocks(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, unparsed=call.arguments) for call in self._in_order]


def _starts_another(piece: _Call, call: _Call) -> bool:
    if not (piece.name and call.name):
        return False
    if piece.name != call.name or piece.id not in ("", call.id):
        return True
    # Either the server repeats the name in every fragment, or the same tool is called again.
    is_closing_fragment = bool(piece.id) and not piece.arguments
    return _is_json(call.arguments) and not is_closing_fragment


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
