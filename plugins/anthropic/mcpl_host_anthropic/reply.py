"""Reads a stream from the Messages API.

The SDK's own accumulator completes unfinished JSON, which would let a call that was cut off run.
"""

import json
from collections.abc import AsyncIterable, Iterable, Iterator
from typing import Any

from host_core import ModelError, ModelReply, Text, Thinking, ToolCall, Usage

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


async def read_reply(events: AsyncIterable[dict[str, Any]]) -> ModelReply:
    blocks: dict[int, dict[str, Any]] = {}
    counts: dict[str, Any] = {}
    stop_reason = None
    stopped = False
    async for event in events:
        match event.get("type"):
            case "message_start":
                counts |= _counts(event["message"])
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _grow(blocks[event["index"]], event["delta"])
            case "message_delta":
                counts |= _counts(event)
                stop_reason = event["delta"].get("stop_reason") or stop_reason
            case "message_stop":
                stopped = True
    if not (stopped and stop_reason):
        raise ModelError("The model's reply was cut short.", "transient")
    if stop_reason == "model_context_window_exceeded":
        raise ModelError("The model's context filled up before its reply ended.", "context")
    if stop_reason in ("refusal", "schema_enforcement_failed"):
        raise ModelError(f"The model's API stopped the reply: {stop_reason}.", "refused")
    content = tuple(_parts(blocks.values()))
    return ModelReply(content, usage=_usage(counts), truncated=stop_reason == "max_tokens")


def _grow(block: dict[str, Any], delta: dict[str, Any]) -> None:
    for field in _GROWING_FIELDS:
        if delta.get(field):
            block[field] = (block.get(field) or "") + delta[field]


def _parts(blocks: Iterable[dict[str, Any]]) -> Iterator[Text | Thinking | ToolCall]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield Text(block.get("text") or "")
            case "thinking" | "redacted_thinking":
                yield Thinking("anthropic", block)
            case "tool_use":
                # Some compatible servers send the whole input with the start of the block.
                whole = json.dumps(block["input"]) if block.get("input") else ""
                arguments = block.get("partial_json", whole)
                yield ToolCall(block.get("id") or "", block.get("name") or "", unparsed=arguments)


def _counts(holder: dict[str, Any]) -> dict[str, Any]:
    return {name: count for name, count in (holder.get("usage") or {}).items() if count}


def _usage(counts: dict[str, Any]) -> Usage:
    read = counts.get("cache_read_input_tokens", 0)
    written = counts.get("cache_creation_input_tokens", 0)
    return Usage(
        input_tokens=counts.get("input_tokens", 0) + read + written,
        output_tokens=counts.get("output_tokens", 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
