"""Reads a stream from the Responses API."""

from collections.abc import AsyncIterable, Iterator
from typing import Any

from host_core import ModelError, ModelReply, Text, Thinking, Usage
from host_core.providers import RawCall, reply_of
from mcpl_host_openai.errors import reported


async def read_reply(events: AsyncIterable[dict[str, Any]]) -> ModelReply:
    items: list[dict[str, Any]] = []
    response: dict[str, Any] | None = None
    async for event in events:
        match event.get("type"):
            case "response.output_item.done":
                items.append(event["item"])
            case "response.completed" | "response.incomplete":
                response = event["response"]
            case "response.failed":
                raise reported(event["response"].get("error"))
            case "error":
                raise reported(event)
    if response is None:
        raise ModelError("The model's reply was cut short.", "transient")
    reason = (response.get("incomplete_details") or {}).get("reason")
    truncated = reason == "max_output_tokens"
    if response.get("status") == "incomplete" and not truncated:
        raise ModelError(f"The model's API stopped the reply: {reason}.")
    parts = [part for item in items or response.get("output") or [] for part in _parts(item)]
    return reply_of(parts, _usage(response.get("usage") or {}), truncated=truncated)


def _parts(item: dict[str, Any]) -> Iterator[Text | Thinking | RawCall]:
    match item["type"]:
        case "reasoning":
            # The API refuses some of the fields that it wrote, such as `status`.
            kept = {key: item[key] for key in ("type", "id", "encrypted_content") if item.get(key)}
            yield Thinking("openai", kept | {"summary": item.get("summary") or []})
        case "message":
            if phase := item.get("phase"):
                # The model wants this label back on its text, and `Text` has no place for it.
                yield Thinking("openai", {"phase": phase})
            yield Text("".join(p.get("text") or p.get("refusal") or "" for p in item["content"]))
        case "function_call":
            yield RawCall(item.get("call_id") or "", item["name"], item.get("arguments") or "")


def _usage(counts: dict[str, Any]) -> Usage:
    details = counts.get("input_tokens_details") or {}
    return Usage(
        input_tokens=counts.get("input_tokens") or 0,
        output_tokens=counts.get("output_tokens") or 0,
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )
