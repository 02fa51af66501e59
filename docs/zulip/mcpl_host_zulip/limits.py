"""Declares Zulip's maximum message length and its rate limit."""

from attrs import field, frozen, validators

from host_core import Limits, Pace, PluginContext, ToolCall, hookimpl
from mcpl_host_zulip.family import SENDS

# Zulip allows a user 200 requests a minute, and the server needs some of those to get messages.
PACE = Pace(20, seconds=10)


@frozen
class Settings:
    """The operator's settings in `[plugins.zulip]`."""

    max_message_length: int = field(default=10_000, validator=validators.ge(32))


@hookimpl
def mcpl_settings() -> type:
    return Settings


@hookimpl
def mcpl_limits(call: ToolCall | None, context: PluginContext) -> Limits | None:
    if call is None:
        return Limits(length=context.settings.max_message_length, unit="utf-16", pace=PACE)
    # A send gets no length limit. The server splits long sends itself, and if the host split one,
    # each call would repeat the attachments.
    return Limits(pace=PACE) if call.server_tool in SENDS else None
