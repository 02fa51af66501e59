"""Content that both of OpenAI's APIs spell in the same way."""

import json
from collections.abc import Iterable
from typing import Any

from host_core import Block, Image, Text, ToolCall, ToolResult, ToolSpec, Usage

MAX_IMAGE_BASE64_BYTES = 20 * 2**20


def function_of(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}


def invocation_of(call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.arguments, ensure_ascii=False, default=dict)
    return {"name": call.name, "arguments": arguments}


def output_of(result: ToolResult) -> tuple[Block, ...]:
    """Neither API has a flag for a call that failed."""
    return (Text("[error]"), *result.content) if result.is_error else result.content


def images_of(blocks: Iterable[Block]) -> list[Image]:
    return [block for block in blocks if isinstance(block, Image)]


def usage_of(counts: dict[str, Any], input_field: str, output_field: str) -> Usage:
    details = counts.get(f"{input_field}_details") or {}
    return Usage(
        input_tokens=counts.get(input_field) or 0,
        output_tokens=counts.get(output_field) or 0,
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"
