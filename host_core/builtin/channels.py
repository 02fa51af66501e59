"""The tools that list, open, close and publish to channels."""

import json

from attrs import evolve

from host_core import Place, Round, Tool, ToolError, hookimpl
from host_core.builtin.arguments import (
    Arguments,
    count,
    only,
    optional,
    required,
    schema,
    string,
)
from host_core.builtin.receipts import receipt
from send_tool_specs import SendTool

PUBLISH = SendTool("channel_publish", words=("content", "text"), silences=True)
BACKSCROLL = 20
MOST_BACKSCROLL = 500

_CHANNEL = {
    "channelId": string("A channel's id or label."),
    "serverId": string("Needed only if two servers have that channel."),
}
THREAD = {
    "threadId": string("A thread in that channel."),
    "atRoot": {"type": "boolean", "description": "Post outside any thread."},
}


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [PUBLISH]


@hookimpl
def mcpl_tools() -> list[Tool]:
    backscroll = {"type": "integer", "description": "How many past messages to see."}
    acknowledging = {"messageId": {"type": "string"}, "value": string("An emoji."), **_CHANNEL}
    return [
        Tool(name="channel_list", description="Lists the channels of every server.", run=_list),
        Tool(
            name="channel_open",
            description="Opens a channel, so that you hear what is said there.",
            input_schema=schema("channelId", **_CHANNEL, backscroll=backscroll),
            run=_open,
        ),
        Tool(
            name="channel_close",
            description="Closes a channel. It stays closed until you open it.",
            input_schema=schema("channelId", **_CHANNEL),
            run=_close,
        ),
        Tool(
            name="channel_acknowledge",
            description="Marks a message as seen, for all in its channel.",
            input_schema=schema("messageId", **acknowledging),
            run=_acknowledge,
        ),
        Tool(
            name=PUBLISH.name,
            description="Posts a message: in the conversation that you answer, or in a channel.",
            input_schema=schema("content", content=string("The message."), **_CHANNEL, **THREAD),
            run=_publish,
            delays_prose=lambda _, mode: mode.sends_silence,
            sends=True,
        ),
    ]


def in_thread(place: Place, arguments: Arguments) -> Place:
    thread_id, at_root = optional(arguments, "threadId", str), optional(arguments, "atRoot", bool)
    if thread_id and at_root:
        raise ToolError("give threadId or atRoot, not both")
    return evolve(place, thread_id=None if at_root else thread_id or place.thread_id)


async def _list(arguments: Arguments, round: Round) -> str:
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


async def _open(arguments: Arguments, round: Round) -> str:
    destination = _named(arguments, round).destination
    is_offered = any(
        c.longest_history for c in round.channels.all() if c.destination == destination
    )
    history = count(arguments, "backscroll", BACKSCROLL if is_offered else 0, MOST_BACKSCROLL)
    await round.channels.open(destination, history=history)
    return f"Opened {destination}."


async def _close(arguments: Arguments, round: Round) -> str:
    destination = _named(arguments, round).destination
    await round.channels.close(destination)
    return f"Closed {destination}."


async def _acknowledge(arguments: Arguments, round: Round) -> str:
    only(arguments, "messageId", "value", *_CHANNEL)
    if (place := _here_or_named(arguments, round)).audience:
        raise ToolError("that would show a private exchange to the whole channel")
    message_id, value = required(arguments, "messageId", str), optional(arguments, "value", str)
    await round.channels.acknowledge(place.destination, message_id, value)
    return "Acknowledged."


async def _publish(arguments: Arguments, round: Round) -> str:
    only(arguments, *PUBLISH.words, *_CHANNEL, *THREAD)
    if (words := PUBLISH.words_of(arguments)) is None:
        raise ToolError("content must be a string that is not blank")
    place = in_thread(_here_or_named(arguments, round), arguments)
    return receipt(await round.publish(place, words))


def _here_or_named(arguments: Arguments, round: Round) -> Place:
    place = round.place
    elsewhere = place and optional(arguments, "serverId", str) not in (None, place.server_id)
    if place is None or elsewhere or arguments.get("channelId") is not None:
        return _named(arguments, round)
    return place


def _named(arguments: Arguments, round: Round) -> Place:
    return round.resolve(
        required(arguments, "channelId", str), optional(arguments, "serverId", str)
    )
