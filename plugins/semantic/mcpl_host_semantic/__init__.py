"""Lets an mcpl-host agent search its history by meaning."""

from collections.abc import Awaitable, Callable

from host_core import Block, Erasure, PluginContext, Purpose, Tool, hookimpl
from mcpl_host_semantic.notes import render_note
from mcpl_host_semantic.service import Service
from mcpl_host_semantic.settings import Settings
from mcpl_host_semantic.tool import search_tool

__all__ = ["SemanticPlugin"]


class SemanticPlugin:
    """The plugin. It is a class so that each host gets its own instance, and its own service."""

    name = "semantic"

    def __init__(self) -> None:
        self._service: Service | None = None

    @hookimpl
    def mcpl_settings(self) -> type:
        return Settings

    @hookimpl
    def mcpl_tools(self, context: PluginContext) -> list[Tool]:
        return [search_tool(context, self._service_for(context))]

    @hookimpl
    def mcpl_services(self, context: PluginContext) -> list[Callable[[], Awaitable[None]]]:
        return [self._service_for(context).run]

    @hookimpl
    def mcpl_rankers(self, context: PluginContext) -> list[Callable[..., Awaitable[object]]]:
        return [self._service_for(context).rank]

    @hookimpl
    def mcpl_erasers(self, context: PluginContext) -> list[Callable[[Erasure], Awaitable[None]]]:
        return [self._service_for(context).erase]

    @hookimpl
    def mcpl_render(self, block: Block, purpose: Purpose, context: PluginContext) -> str | None:
        """Renders the agent's private notes for the semantic index, if the settings allow it."""
        wanted = purpose == "semantic" and context.settings.include_private_tools
        return render_note(block) if wanted else None

    def _service_for(self, context: PluginContext) -> Service:
        """Returns the service that the tool also uses. A new context gets a new one."""
        if self._service is None or self._service.context is not context:
            self._service = Service(context)
        return self._service
