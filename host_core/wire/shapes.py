"""Parses the messages and content blocks of MCP and MCPL into the host's values.

The classes here keep the protocol's field names, and unknown fields are ignored.
"""

import json
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NewType, TypeVar

from attrs import field, frozen

from host_core.values import capabilities
from host_core.values.content import Attachment, Content, Image, Text, ToolResult
from host_core.values.inbound import Author, Inbound
from host_core.values.parsing import Invalid, parse, strict_converter
from host_core.values.places import Channel, Destination, Place
from host_core.values.servers import Manifest
from send_tool_specs import SendTool

T = TypeVar("T")
Json = Mapping[str, Any]
JsonObject = dict[str, Any]

MCP_VERSION = "2025-11-25"

MAX_HISTORY = 500

Id = NewType("Id", str)
"""An id, which servers may send as a string or as a number."""

MAX_BLOCKS = 10_000
LONGEST_URI = 2000


def _id(value: object, _: object = None) -> str:
    if (found := optional_id(value)) is None:
        raise ValueError("expected an id")
    return found


def optional_id(value: object) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None


_converter = strict_converter(forbid_extra_keys=False)
_converter.register_structure_hook(Id, _id)


def read(kind: type[T], data: object) -> T:
    """Parses data as `kind`, or raises `Invalid`. A null member counts as absent."""
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
    return parse(_converter, data, kind)


def member(data: object, *path: str) -> Any:
    """Returns the value at a path of keys, or None. Use it for members that are optional."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


@frozen(kw_only=True)
class Handshake:
    """The answer to `initialize`."""

    capabilities: Json = field(factory=dict)
    serverInfo: Json = field(factory=dict)
    instructions: Any = ""

    def manifest(self) -> Manifest | None:
        """Returns the server's MCPL manifest, or None for a plain MCP server."""
        return self.read_manifest(mcpl) if isinstance(mcpl := self.mcpl, Mapping) else None

    @property
    def mcpl(self) -> object:
        return member(self.capabilities, "experimental", "mcpl")

    def read_manifest(self, mcpl: Json) -> Manifest:
        """Parses the first manifest or a later one.

        The capability `tools` belongs to MCP, so it always comes from the handshake.
        """
        sets = mcpl.get("featureSets")
        if isinstance(sets, list):
            sets = {str(member(each, "name")): each for each in sets}
        sets = sets if isinstance(sets, dict) else {}
        uses = {name: member(each, "uses") for name, each in sets.items()}
        return Manifest(
            version=str(mcpl.get("version", "")),
            capabilities=capabilities.advertised(mcpl) - {"tools"} | self.tools(),
            feature_sets={
                name: tuple(map(str, paths)) if isinstance(paths, list) else ()
                for name, paths in uses.items()
            },
        )

    def tools(self) -> frozenset[str]:
        return frozenset({"tools"} if self.capabilities.get("tools") not in (None, False) else ())


@frozen(kw_only=True)
class ToolDefinition:
    """One tool in the answer to `tools/list`."""

    name: str
    description: str = ""
    inputSchema: Json = field(factory=lambda: {"type": "object", "properties": {}})
    annotations: Any = None

    @property
    def is_destructive(self) -> bool:
        """Whether the server says so. One that only says that the tool writes does too, in MCP."""
        read_only, hint = (member(self.annotations, k) for k in ("readOnlyHint", "destructiveHint"))
        return read_only is not True and (hint is True or (hint is None and read_only is False))


@frozen(kw_only=True)
class _SendDeclaration:
    """The `_meta` member with which a server declares its own send tool."""

    words: tuple[str, ...]
    silences: bool


def declared_send(name: str, definition: object) -> SendTool | None:
    """Returns the send tool that a tool's definition declares, if it declares one."""
    if (declared := member(definition, "_meta", "mcpl-host/send")) is None:
        return None
    row = read(_SendDeclaration, declared)
    if not row.words:
        raise Invalid("words: it is empty")
    return SendTool(name, row.words, row.silences)


def needs_a_task(definition: object) -> bool:
    """Whether a tool can be called only as one of MCP's tasks, which the host does not support."""
    return bool(member(definition, "execution", "taskSupport") == "required")


def declared_classes(definition: object) -> list[object]:
    classes = member(definition, "_meta", "mcpl/class")
    return classes if isinstance(classes, list) else []


@frozen(kw_only=True)
class ToolPage:
    """The answer to `tools/list`."""

    tools: list[Any]
    nextCursor: str | None = None


@frozen(kw_only=True)
class ChannelList:
    """The parameters of `channels/register`, and the answer to `channels/list`."""

    channels: list[Any]


@frozen(kw_only=True)
class ChannelChanges:
    """The parameters of `channels/changed`."""

    added: list[Any] = field(factory=list)
    updated: list[Any] = field(factory=list)
    removed: list[Any] = field(factory=list)


@frozen(kw_only=True)
class Descriptor:
    """A server's description of one channel."""

    id: Id
    type: str = ""
    label: str = ""
    direction: Literal["inbound", "outbound", "bidirectional"] = "bidirectional"
    address: Any = None
    metadata: Json = field(factory=dict)
    initiallyOpen: bool = False
    capabilities: Any = None

    def channel(self, server_id: str) -> Channel:
        target = member(self.capabilities, "publish", "target")
        return Channel(
            server_id=server_id,
            id=self.id,
            type=self.type,
            label=self.label,
            direction=self.direction,
            address=self.address,
            metadata=self.metadata,
            initially_open=self.initiallyOpen,
            publish_target=target if isinstance(target, str) else None,
            longest_history=self._longest_history(),
        )

    def _longest_history(self) -> int:
        if not isinstance(history := member(self.capabilities, "history"), Mapping):
            return 0
        most = history.get("maxMessages")
        return max(min(most, MAX_HISTORY), 0) if type(most) is int else MAX_HISTORY


def descriptor(channel: Channel) -> dict[str, Any]:
    """Writes a channel back in the protocol's form."""
    declared = {"publish": {"target": channel.publish_target}} if channel.publish_target else {}
    return {
        "id": channel.id,
        "type": channel.type,
        "label": channel.label,
        "direction": channel.direction,
        "address": channel.address,
        "metadata": channel.metadata,
        "capabilities": declared,
    }


@frozen(kw_only=True)
class Batch:
    """The parameters of `channels/incoming`."""

    messages: list[Any]


@frozen(kw_only=True)
class Incoming:
    """One message of a `Batch`."""

    channelId: Id
    content: Any
    messageId: Any = None
    eventId: Any = None
    threadId: Any = None
    author: Any = None
    timestamp: Any = ""
    tags: tuple[str, ...] = ()
    metadata: Json = field(factory=dict)

    def inbound(self, server_id: str) -> Inbound:
        return Inbound(
            server_id=server_id,
            place=Place(Destination(server_id, self.channelId), optional_id(self.threadId)),
            message_id=optional_id(self.messageId),
            event_id=optional_id(self.eventId),
            author=_author(member(self.author, "id"), member(self.author, "name")),
            timestamp=str(self.timestamp),
            content=read_content(self.content),
            tags=self.tags,
            metadata=self.metadata,
        )


@frozen(kw_only=True)
class Push:
    """The parameters of `push/event`."""

    featureSet: str
    eventId: Id
    payload: Json
    timestamp: Any = ""
    origin: Json = field(factory=dict)
    tags: tuple[str, ...] = ()

    def inbound(self, server_id: str) -> Inbound:
        origin = self.origin
        channel_id, thread_id = map(optional_id, map(origin.get, ("mcplChannelId", "threadId")))
        return Inbound(
            server_id=server_id,
            place=Place(Destination(server_id, channel_id), thread_id) if channel_id else None,
            message_id=optional_id(origin.get("messageId")),
            event_id=self.eventId,
            feature_set=self.featureSet,
            author=_author(origin.get("authorId"), origin.get("authorName")),
            timestamp=str(self.timestamp),
            content=read_content(self.payload.get("content")),
            tags=self.tags,
            metadata=origin,
        )


@frozen(kw_only=True)
class InferenceMessage:
    """One message of an `InferenceRequest`."""

    role: Literal["system", "user", "assistant"]
    content: Any


@frozen(kw_only=True)
class InferenceRequest:
    """The parameters of `inference/request`."""

    featureSet: str
    messages: tuple[InferenceMessage, ...]
    stream: bool = False
    preferences: Json = field(factory=dict)


@frozen(kw_only=True)
class CallResult:
    """The answer to `tools/call`."""

    content: Any = field(factory=list)
    structuredContent: Any = None
    isError: bool = False


def tool_result(call_id: str, answer: object) -> ToolResult:
    result = read(CallResult, answer)
    blocks, structured = read_content(result.content), result.structuredContent
    # The structured form of a withheld block would give away what the server asked to withhold.
    has_withheld = any(isinstance(block, Attachment) and block.is_withheld for block in blocks)
    if structured is not None and not (has_withheld or (blocks and _repeats(result, blocks))):
        written = json.dumps(structured, ensure_ascii=False)
        # An image may be repeated here as base64. Each takes a pass, so few are looked for.
        for image in (each for each in blocks[:20] if isinstance(each, Image) and each.data):
            written = written.replace(f'"{image.data}"', '"[the image above]"')
        blocks += (Text(written),)
    return ToolResult(call_id, blocks, result.isError)


def _repeats(result: CallResult, blocks: Sequence[Content]) -> bool:
    """Whether a result's blocks already hold all of its `structuredContent`.

    Servers write it as JSON in one block, or a list as one block for each item. A value that is not
    an object is first wrapped in one, under a single key.
    """
    texts = [block.text for block in blocks if isinstance(block, Text)]
    parsed = list(map(_parsed_if_json, texts))
    forms = [*texts, *parsed, texts, parsed, result.content]
    structured = result.structuredContent
    if isinstance(structured, dict) and len(structured) <= 1:
        return structured in forms or all(each in forms for each in structured.values())
    return structured in forms


def _parsed_if_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _author(author_id: object, name: object) -> Author | None:
    found = optional_id(author_id) or ""
    name = name if isinstance(name, str) else ""
    return Author(found, name) if found or name else None


def read_content(blocks: object) -> tuple[Content, ...]:
    """Parses a list of content blocks, or raises `Invalid`."""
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
    """Parses one block. Anything but readable text or an image becomes an `Attachment`."""
    raw = _table(block)
    if len(raw) == 2 and raw.get("type") == "text" and type(raw.get("text")) is str:
        return Text(raw["text"])  # The fast path: nearly every block is plain text.
    fields = {**raw, **_table(raw.get("resource"))}
    withheld = Attachment("", raw).is_withheld
    match fields:
        case {"type": "text" | "resource", "text": str(text)} if not withheld:
            return Text(text)
        case {"type": "image", "data": str(data)} if not withheld:
            return Image(str(fields.get("mimeType", "")), data)
        case {"type": "resource", "blob": str(data), "mimeType": str(kind)} if (
            kind.lower().startswith("image/") and not withheld
        ):
            return Image(kind, data)
        case {"type": "resource", "blob": str(data), "mimeType": str(kind)} if (
            kind.lower().startswith(("text/", "application/json")) and not withheld
        ):
            with suppress(ValueError):
                return Text(b64decode(data).decode())
    shown = ("type", "name", "mimeType") + (() if withheld else ("uri", "title", "description"))
    # A link's address is shown whole, since the model needs it to read the resource.
    longest = {"uri": LONGEST_URI} if fields.get("type") == "resource_link" else {}
    facts = [
        fields[key][: longest.get(key, 300)] for key in shown if isinstance(fields.get(key), str)
    ]
    if withheld and isinstance(uri := fields.get("uri"), str) and uri:
        facts = [fact for fact in facts if uri[:300] not in fact]  # Its name may be its address.
    if type(size := fields.get("sizeBytes")) is int and 0 <= size < 1 << 53:
        facts.append(f"({size} bytes, as claimed)")
    return Attachment(" ".join(facts) or "unreadable content", raw or {"value": block})


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
