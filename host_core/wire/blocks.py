"""Reads and writes MCP's content blocks."""

from typing import Any

from host_core.values.content import Attachment, Content, Image, Text
from host_core.values.parsing import Invalid

MAX_BLOCKS = 10_000


def read_content(blocks: object) -> tuple[Content, ...]:
    if isinstance(blocks, str):
        return (Text(blocks),)
    if not isinstance(blocks, list):
        raise Invalid("content: expected a list of blocks")
    if len(blocks) > MAX_BLOCKS:
        raise Invalid(f"content: there are more than {MAX_BLOCKS} blocks")
    return tuple(map(_block, blocks))


def text_blocks(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _block(block: object) -> Content:
    raw = _table(block)
    if len(raw) == 2 and raw.get("type") == "text" and type(raw.get("text")) is str:
        return Text(raw["text"])  # As nearly all are.
    fields = {**raw, **_table(raw.get("resource"))}
    withheld = Attachment("", raw).is_withheld
    match fields:
        case {"type": "text" | "resource", "text": str(text)} if not withheld:
            return Text(text)
        case {"type": "image", "data": str(data)} if not withheld:
            return Image(str(fields.get("mimeType", "")), data)
    shown = ("type", "name", "mimeType") + (() if withheld else ("uri",))
    facts = [f"{fields[key]:.300}" for key in shown if isinstance(fields.get(key), str)]
    if withheld and isinstance(uri := fields.get("uri"), str) and uri:
        facts = [fact for fact in facts if uri[:300] not in fact]  # It may be named by its address.
    if type(size := fields.get("sizeBytes")) is int and 0 <= size < 1 << 53:
        facts.append(f"({size} bytes, as claimed)")
    return Attachment(" ".join(facts) or "unreadable content", raw or {"value": block})


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
