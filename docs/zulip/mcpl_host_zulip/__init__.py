"""The Zulip family for mcpl-host. The host finds the hooks among this module's attributes."""

from mcpl_host_zulip.family import mcpl_families, mcpl_send_tools
from mcpl_host_zulip.inbound import mcpl_read_message
from mcpl_host_zulip.limits import mcpl_limits, mcpl_settings
from mcpl_host_zulip.sends import mcpl_aim, mcpl_carry, mcpl_read_send

__all__ = [
    "mcpl_aim",
    "mcpl_carry",
    "mcpl_families",
    "mcpl_limits",
    "mcpl_read_message",
    "mcpl_read_send",
    "mcpl_send_tools",
    "mcpl_settings",
]
