"""Teaches mcpl-host the Telegram server."""

from mcpl_host_telegram.channels import mcpl_find_channel, mcpl_read_channel, mcpl_read_manifest
from mcpl_host_telegram.family import mcpl_families, mcpl_send_tools
from mcpl_host_telegram.messages import mcpl_read_message
from mcpl_host_telegram.posting import mcpl_carry, mcpl_limits
from mcpl_host_telegram.sends import mcpl_aim, mcpl_read_send

__all__ = [
    "mcpl_aim",
    "mcpl_carry",
    "mcpl_families",
    "mcpl_find_channel",
    "mcpl_limits",
    "mcpl_read_channel",
    "mcpl_read_manifest",
    "mcpl_read_message",
    "mcpl_read_send",
    "mcpl_send_tools",
]
