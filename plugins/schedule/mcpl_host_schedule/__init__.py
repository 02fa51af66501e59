"""Reminders and recurring jobs for an mcpl-host agent."""

from collections.abc import Awaitable, Callable
from typing import Any

import click

from host_core import Erasure, PluginContext, Tool, hookimpl
from mcpl_host_schedule.command import schedule_command
from mcpl_host_schedule.panel import schedule_panel
from mcpl_host_schedule.planner import Planner
from mcpl_host_schedule.runner import Runner
from mcpl_host_schedule.settings import Settings
from mcpl_host_schedule.tools import schedule_tools

__all__ = ["SchedulePlugin"]


class SchedulePlugin:
    """The plugin. It is a class so that each host's tools can tell its own runner of a new job."""

    name = "schedule"

    def __init__(self) -> None:
        self._runner: Runner | None = None

    @hookimpl
    def mcpl_settings(self) -> type:
        return Settings

    @hookimpl
    def mcpl_tools(self, context: PluginContext) -> list[Tool]:
        return schedule_tools(context, Planner(context), self._tell_the_runner)

    @hookimpl
    def mcpl_services(self, context: PluginContext) -> list[Callable[[], Awaitable[None]]]:
        self._runner = Runner(context)
        return [self._runner.run, self._runner.report_damage]

    @hookimpl
    def mcpl_erasers(
        self, context: PluginContext
    ) -> list[Callable[[Erasure], Awaitable[list[str]]]]:
        return [Planner(context).erase]

    @hookimpl
    def mcpl_commands(self, context: PluginContext) -> list[click.Command]:
        return [schedule_command(context, Planner(context))]

    @hookimpl(optionalhook=True)
    def console_panels(self, context: PluginContext) -> list[dict[str, Any]]:
        return [schedule_panel(Planner(context))]

    def _tell_the_runner(self) -> None:
        if self._runner:
            self._runner.look_again()
