"""Teaches mcpl-host the Eidoverse server."""

from attrs import evolve

from host_core import Carrier, Family, Inbound, Place, hookimpl
from send_tool_specs import SendTool

FAMILY = "eidoverse"


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("eidoverse-worlds",))]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool("say", words=("text",), silences=True, family=FAMILY),
        SendTool("whisper", words=("text",), silences=True, family=FAMILY),
    ]


@hookimpl
def mcpl_read_message(message: Inbound) -> Inbound | None:
    """A whisper arrives on the public channel, where a published reply would be said aloud."""
    if message.place is None or message.tags.isdisjoint(("eidoverse:whisper", "chat:private")):
        return None
    if message.author is None or not message.author.id:
        return evolve(message, place=None)
    return evolve(message, place=evolve(message.place, audience=message.author.id))


@hookimpl
def mcpl_carry(place: Place, text: str) -> Carrier | None:
    return Carrier("whisper", {"to": place.audience, "text": text}) if place.audience else None
