"""The tools that list, open and close channels, acknowledge messages, and publish."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from attrs import evolve, field, frozen, validators

from host_core import Delivery, Place, Round, Tool, ToolArguments, ToolError, hookimpl
from send_tool_specs import SendTool

PUBLISH = SendTool("channel_publish", words=("content", "text"), silences=True)
DEFAULT_BACKSCROLL = 20
MAX_BACKSCROLL = 500

ChannelId = Annotated[str, "A channel's id or label."]
ServerId = Annotated[str, "Needed only if two servers have that channel."]
ThreadId = Annotated[str, "A thread in that channel."]
AtRoot = Annotated[bool, "Post outside any thread."]


@frozen(kw_only=True)
class _ChannelArguments(ToolArguments):
    """The arguments that name a channel. `channel_close` takes only these."""

    channelId: ChannelId
    serverId: ServerId | None = None


@frozen(kw_only=True)
class _OpenArguments(_ChannelArguments):
    """The arguments of `channel_open`."""

    backscroll: Annotated[int | None, "How many past messages to see."] = field(
        default=None, validator=validators.optional(validators.ge(0))
    )


@frozen(kw_only=True)
class _AcknowledgeArguments(ToolArguments):
    """The arguments of `channel_acknowledge`."""

    messageId: str
    value: Annotated[str | None, "An emoji."] = None
    channelId: ChannelId | None = None
    serverId: ServerId | None = None


@frozen(kw_only=True)
class _PublishArguments(ToolArguments):
    """The arguments of `channel_publish`."""

    content: Annotated[str, "The message."]
    channelId: ChannelId | None = None
    serverId: ServerId | None = None
    threadId: ThreadId | None = None
    atRoot: AtRoot = False


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [PUBLISH]


@hookimpl
def mcpl_tools() -> list[Tool]:
    return [
        Tool(name="channel_list", description="Lists the channels of every server.", run=_list),
        Tool(
            name="channel_open",
            description="Opens a channel, so that you hear what is said there.",
            input_schema=_OpenArguments.input_schema(),
            run=_open,
        ),
        Tool(
            name="channel_close",
            description="Closes a channel. It stays closed until you open it.",
            input_schema=_ChannelArguments.input_schema(),
            run=_close,
            is_destructive=True,
        ),
        Tool(
            name="channel_acknowledge",
            description="Marks a message as seen, for all in its channel.",
            input_schema=_AcknowledgeArguments.input_schema(),
            run=_acknowledge,
        ),
        Tool(
            name=PUBLISH.name,
            description="Posts a message: in the conversation that you answer, or in a channel.",
            input_schema=_PublishArguments.input_schema(),
            run=_publish,
            delays_prose=lambda _, mode: mode.sends_silence,
            sends=True,
        ),
    ]


async def _list(arguments: Mapping[str, Any], round: Round) -> str:
    listed = [
        {
            "serverId": channel.server_id,
            "id": channel.id,
            "type": channel.type,
            "label": channel.label,
            "direction": channel.direction,
            "open": round.channels.is_open(channel.destination),
        }
        for channel in round.channels.all()
    ]
    return json.dumps(listed, ensure_ascii=False)


async def _open(arguments: Mapping[str, Any], round: Round) -> str:
    call = _OpenArguments.parse(arguments, ignore_unknown=True)
    destination = round.resolve(call.channelId, call.serverId, readable=True).destination
    if (backscroll := call.backscroll) is None:
        offers_history = any(
            c.longest_history for c in round.channels.all() if c.destination == destination
        )
        backscroll = DEFAULT_BACKSCROLL if offers_history else 0
    await round.channels.open(destination, history=min(backscroll, MAX_BACKSCROLL))
    return f"Opened {destination}."


async def _close(arguments: Mapping[str, Any], round: Round) -> str:
    call = _ChannelArguments.parse(arguments, ignore_unknown=True)
    destination = round.resolve(call.channelId, call.serverId, readable=True).destination
    await round.channels.close(destination)
    return f"Closed {destination}."


async def _acknowledge(arguments: Mapping[str, Any], round: Round) -> str:
    call = _AcknowledgeArguments.parse(arguments)
    if (place := _target(round, call.channelId, call.serverId, readable=True)).audience:
        raise ToolError("that would show a private exchange to the whole channel")
    await round.channels.acknowledge(place.destination, call.messageId, call.value)
    return "Acknowledged."


async def _publish(arguments: Mapping[str, Any], round: Round) -> str:
    # The send-tool row finds the words, so that the tool posts what silencing and history see.
    # It also accepts `text` in place of `content`, although the schema does not offer that.
    if (words := PUBLISH.words_of(arguments)) is None:
        raise ToolError("content must be a string that is not blank")
    call = _PublishArguments.parse({**arguments, "content": words, "text": None})
    place = with_thread(_target(round, call.channelId, call.serverId), call.threadId, call.atRoot)
    return describe_delivery(await round.publish(place, call.content))


def _target(
    round: Round, channel_id: str | None, server_id: str | None, *, readable: bool = False
) -> Place:
    """Returns the channel that a call names, or else the turn's place.

    A call that names another server must name a channel too, or it would act on the wrong server.
    """
    if channel_id is not None:
        return round.resolve(channel_id, server_id, readable=readable)
    if (place := round.place) is None or server_id not in (None, place.server_id):
        raise ToolError("channelId is missing")
    return place


def with_thread(place: Place, thread_id: str | None, at_root: bool) -> Place:
    """Applies a call's `threadId` or `atRoot`. With neither, the place keeps its own thread."""
    if thread_id and at_root:
        raise ToolError("give threadId or atRoot, not both")
    return evolve(place, thread_id=None if at_root else thread_id or place.thread_id)


def describe_delivery(delivery: Delivery) -> str:
    """Returns the tool result that tells the model what became of its post.

    Raises `ToolError` with that text instead, unless the words were posted or are queued.
    """
    kept = f" They are kept as draft {delivery.draft_id}." if delivery.draft_id else ""
    match delivery.outcome:
        case "failed" | "unconfirmed" if delivery.partial and delivery.draft_id:
            fate = "were not posted" if delivery.outcome == "failed" else "may not have been"
            raise ToolError(
                f"Only the first words were posted. The rest {fate}: {delivery.reason}.{kept}"
            )
        case "queued":
            return f"Queued for {delivery.place}, since {delivery.reason}. Do not send it again."
        case "failed":
            raise ToolError(f"Nothing was posted: {delivery.reason}.{kept}")
        case "repeated":
            raise ToolError(f"Not sent again: {delivery.reason}.{kept}")
        case "unconfirmed":
            raise ToolError(
                f"Unconfirmed; the words may have been posted: {delivery.reason}.{kept}"
            )
    where = delivery.place.destination if delivery.placed_by_server else delivery.place
    return (
        f"{'Only part was posted' if delivery.partial else 'Posted'} to {where}"
        + (", placed by the server" if delivery.placed_by_server else "")
        + (f", as message {delivery.message_id!r}." if delivery.message_id else ".")
    )
