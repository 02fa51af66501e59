"""Stored blocks as the model reads them in the raw format."""

from collections.abc import Iterable
from typing import Any

from host_core import Attachment, Block, Image, Text, ToolCall, ToolResult


def raw(blocks: Iterable[Block]) -> list[dict[str, Any]]:
    return [_raw(block) for block in blocks]


def _raw(block: Block) -> dict[str, Any]:
    match block:
        case Text(text):
            return {"type": "text", "text": text}
        case Image(mime_type, data):
            return {"type": "image", "mimeType": mime_type, "data": data}
        case Attachment(summary, is_withheld=True):
            return {"type": "attachment", "summary": summary}
        case Attachment(summary, as_it_came):
            return {"type": "attachment", "summary": summary, "raw": as_it_came}
        case ToolCall(call_id, name, arguments, unparsed=unparsed):
            return {"type": "tool_use", "id": call_id, "name": name, "input": unparsed or arguments}
        case ToolResult(call_id, content, is_error, name=name):
            about = {"toolUseId": call_id, "name": name, "isError": is_error}
            return {"type": "tool_result", **about, "content": raw(content)}
    return {"type": "thinking"}  # Only the provider that wrote it may read it.
