"""Teaches mcpl-host the Eidoverse server."""

from mcpl_host_eidoverse.plugin import EidoversePlugin

__all__ = ["EidoversePlugin"]
