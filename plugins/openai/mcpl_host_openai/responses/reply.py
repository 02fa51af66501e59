"""Reads a stream from the Responses API."""

from collections.abc import AsyncIterable, Iterator
from typing import Any

from host_core import ModelError, ModelReply, Text, Thinking, ToolCall
from mcpl_host_openai.content import usage_of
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
        raise ModelError(f"The model's API stopped the reply: {reason}.", "refused")
    parts = [part for item in items or response.get("output") or [] for part in _parts(item)]
    usage = usage_of(response.get("usage") or {}, "input_tokens", "output_tokens")
    return ModelReply(tuple(parts), usage=usage, truncated=truncated)


def _parts(item: dict[str, Any]) -> Iterator[Text | Thinking | ToolCall]:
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
            arguments = item.get("arguments") or ""
            yield ToolCall(item.get("call_id") or "", item["name"], unparsed=arguments)
