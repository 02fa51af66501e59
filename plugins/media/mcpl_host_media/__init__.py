"""Lets an mcpl-host agent see photos, read PDFs and hear voice notes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcpl_host_media.plugin import MediaPlugin

__all__ = ["MediaPlugin"]


def __getattr__(name: str) -> object:
    """Imports the plugin on first use, so that a worker process does not import the host."""
    if name != "MediaPlugin":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mcpl_host_media.plugin import MediaPlugin

    return MediaPlugin
