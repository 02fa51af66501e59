"""Brings a message to the host's form: tagged, and with its author named once."""

from attrs import evolve

from host_core import Inbound, ServerInfo, hookimpl
from mcpl_host_telegram.family import TAGS_FROM_METADATA
from mcpl_host_telegram.headers import without_speaker
from mcpl_host_telegram.tags import tags_of


@hookimpl
def mcpl_read_message(server: ServerInfo, message: Inbound) -> Inbound | None:
    if message.feature_set is not None:  # A push is the server's own notice, and has neither.
        return None
    message = without_speaker(message)
    is_tagged = not message.tags.isdisjoint(("chat:addressed", "chat:ambient"))
    if is_tagged or TAGS_FROM_METADATA not in server.quirks:
        return message
    return evolve(message, tags=message.tags | tags_of(message))
