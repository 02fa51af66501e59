"""Converts values to and from their columns. The names here are part of the stored format."""

import json
import re
import sqlite3
from collections.abc import Iterable
from typing import Any

from cattrs import Converter
from cattrs.strategies import configure_tagged_union

from host_core.values.content import (
    Attachment,
    Block,
    Content,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from host_core.values.inbound import ByCommand, ByKernel, ByPlugin, ByRule, Decider
from host_core.values.places import Conversation, Destination, Place, Room
from host_core.values.speech import Reason
from host_core.values.text import repair_surrogates
from host_core.values.turns import Person, Waker

_TAGS: dict[type, str] = {
    Text: "text",
    Image: "image",
    Attachment: "attachment",
    Thinking: "thinking",
    ToolCall: "tool_call",
    ToolResult: "tool_result",
}

_STORED_REASONS = {
    Reason.SEND_TOOL_SPOKE: "a send tool already spoke there in this turn",
    Reason.SEND_TOOL_MAY_HAVE_SPOKEN: "a send tool may have spoken there in this turn",
    Reason.NARRATION: "written beside a tool call",
}
"""The stored form of each reason that the kernel needs to read back.

It must not change, even if the reason's wording does. Other reasons are stored as their wording.
"""

_REASONS = {text: reason for reason, text in _STORED_REASONS.items()}
_KERNEL_DECISIONS = {each.value: each for each in ByKernel}


def add_block_types(converter: Converter) -> None:
    """Makes a converter write each content block with the key `type`, and read it back by that."""
    for union in Content, Block:
        configure_tagged_union(union, converter, tag_generator=_TAGS.__getitem__, tag_name="type")


add_block_types(_converter := Converter(omit_if_default=True))
_unstructure_block = _converter.get_unstructure_hook(Block)
_structure_block = _converter.get_structure_hook(Block)
_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)


def dump(value: object) -> str:
    return repair_surrogates(_encoder.encode(value))


def dump_blocks(blocks: Iterable[Block]) -> str:
    return dump([_unstructure_block(block) for block in blocks])


def load_blocks(text: str) -> tuple[Block, ...]:
    return tuple([_structure_block(each, Block) for each in json.loads(text)])


def dump_where(where: Place | Destination | str | None) -> str:
    """Writes a destination as a JSON array of two, a place as one of four, and a pin as it is."""
    if isinstance(where, Place):
        return dump(place_columns(where.server_id, where))
    return dump([where.server_id, where.channel_id] if isinstance(where, Destination) else where)


def load_where(text: str) -> Any:
    match json.loads(text):
        case [server_id, channel_id]:
            return Destination(server_id, channel_id)
        case [server_id, channel_id, thread_id, audience]:
            return Place(Destination(server_id, channel_id), thread_id, audience)
        case other:
            return other


def place_columns(server_id: str | None, place: Place | None) -> tuple[str | None, ...]:
    """Returns the values of the columns server_id, channel_id, thread_id and audience."""
    if place is None:
        return server_id, None, None, None
    return place.server_id, place.channel_id, place.thread_id, place.audience


def place_in(row: sqlite3.Row) -> Place | None:
    """Reads a place back from those four columns."""
    if row["channel_id"] is None:
        return None
    destination = Destination(row["server_id"], row["channel_id"])
    return Place(destination, row["thread_id"], row["audience"])


AMONG = "IN (SELECT value FROM json_each(?))"
"""The test that a value is in a list, which is given as one parameter in JSON."""

HERE = "server_id = ? AND channel_id IS ? AND thread_id IS ? AND audience IS ?"
"""The condition that selects a conversation, given its `conversation_columns`."""


def conversation_columns(conversation: Conversation) -> tuple[str | None, ...]:
    """Returns the same four columns. With no place, `thread_id` has the unknown room."""
    if conversation.place is None:
        return conversation.server_id, None, conversation.unknown_room, conversation.private_with
    return place_columns(conversation.server_id, conversation.place)


def conversation_in(row: sqlite3.Row) -> Conversation:
    if place := place_in(row):
        return Conversation(place.server_id, place)
    return Conversation(row["server_id"], None, row["thread_id"], row["audience"])


def room_in(row: sqlite3.Row) -> Room | None:
    """Returns the room of the conversation in those columns, if they have one."""
    if row["server_id"] is None:
        return None
    channel_id = row["thread_id"] if row["channel_id"] is None else row["channel_id"]
    return Room(row["server_id"], channel_id, row["audience"])


PART_BITS = 16
"""A search entry's id is its message's id shifted left by this much, plus its number there."""


def entry_ids(message_id: int) -> tuple[int, int]:
    """Returns the lowest and the highest id that a message's search entries can have."""
    return message_id << PART_BITS, (message_id + 1 << PART_BITS) - 1


def dump_reads(reads: Iterable[int] | None) -> str | None:
    return None if reads is None else str(sorted(reads))


def load_reads(text: str | None) -> frozenset[int] | None:
    return None if text is None else frozenset(json.loads(text))


def dump_people(people: Iterable[Waker]) -> str:
    return dump([[p.server_id, p.id, p.name] if isinstance(p, Person) else p for p in people])


def load_people(text: str) -> tuple[Waker, ...]:
    return tuple(Person(*each) if isinstance(each, list) else each for each in json.loads(text))


def dump_reason(reason: Reason | str) -> str:
    return _STORED_REASONS.get(reason, str(reason)) if isinstance(reason, Reason) else reason


def load_reason(text: str) -> Reason | str:
    """Reads a post's reason: a `Reason` if it is one that the kernel needs, and otherwise text."""
    return _REASONS.get(text, text)


def load_decider(text: str) -> Decider:
    """Reads back the `str` of a `Decider`."""
    if rule := re.fullmatch(r"wake\[(\d+)\]", text):
        return ByRule(int(rule[1]))
    if plugin := re.fullmatch(r"plugin (.*)", text, re.DOTALL):
        return ByPlugin(plugin[1])
    return _KERNEL_DECISIONS.get(text) or ByCommand(text)
