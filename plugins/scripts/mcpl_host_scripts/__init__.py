"""Lets an mcpl-host agent call its tools from sandboxed Python scripts."""

from collections.abc import Awaitable, Callable

from host_core import PluginContext, Tool, hookimpl
from mcpl_host_scripts.settings import Settings
from mcpl_host_scripts.tool import Runner, script_tool

__all__ = ["ScriptsPlugin"]


class ScriptsPlugin:
    """The plugin. It is a class so that each host gets its own instance, and its own workers."""

    name = "scripts"

    def __init__(self) -> None:
        self._runner: tuple[PluginContext, Runner] | None = None

    @hookimpl
    def mcpl_settings(self) -> type:
        return Settings

    @hookimpl
    def mcpl_tools(self, context: PluginContext) -> list[Tool]:
        return [script_tool(context, self._runner_for(context))]

    @hookimpl
    def mcpl_services(self, context: PluginContext) -> list[Callable[[], Awaitable[None]]]:
        return [self._runner_for(context).stop_workers_on_exit]

    def _runner_for(self, context: PluginContext) -> Runner:
        """Returns the runner that the tool and the service share. A new context gets a new one."""
        if self._runner is None or self._runner[0] is not context:
            self._runner = context, Runner(context)
        return self._runner[1]
