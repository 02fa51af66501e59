"""The plugin's hooks."""

from host_core import Converter, PluginContext, hookimpl
from mcpl_host_media.converters import converters
from mcpl_host_media.settings import Settings


class MediaPlugin:
    """Converts the images, PDFs and audio in incoming messages."""

    name = "media"

    @hookimpl
    def mcpl_settings(self) -> type:
        return Settings

    @hookimpl
    def mcpl_converters(self, context: PluginContext) -> list[Converter]:
        return converters(context.settings)
