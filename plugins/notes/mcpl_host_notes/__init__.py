"""Lets an mcpl-host agent keep short notes that stay in its context."""

from collections.abc import Awaitable, Callable
from typing import Any

import click

from host_core import Erasure, NoteSource, PluginContext, Tool, hookimpl
from mcpl_host_notes.command import notes_command
from mcpl_host_notes.notebook import Notebook
from mcpl_host_notes.panel import notes_panel
from mcpl_host_notes.settings import Settings
from mcpl_host_notes.tools import note_tools

__all__ = ["NotesPlugin"]


class NotesPlugin:
    """The plugin. All that it knows is in its file, so each hook can have its own `Notebook`."""

    name = "notes"

    @hookimpl
    def mcpl_settings(self) -> type:
        return Settings

    @hookimpl
    def mcpl_tools(self, context: PluginContext) -> list[Tool]:
        return note_tools(Notebook(context), context.settings)

    @hookimpl
    def mcpl_notes(self, context: PluginContext) -> list[NoteSource]:
        notebook = Notebook(context)
        return [
            NoteSource("notes", notebook.text_of_own_notes),
            NoteSource("notes.operator", notebook.text_of_operators_notes),
        ]

    @hookimpl
    def mcpl_erasers(
        self, context: PluginContext
    ) -> list[Callable[[Erasure], Awaitable[list[str]]]]:
        return [Notebook(context).erase]

    @hookimpl
    def mcpl_commands(self, context: PluginContext) -> list[click.Command]:
        return [notes_command(Notebook(context))]

    @hookimpl(optionalhook=True)
    def console_panels(self, context: PluginContext) -> list[dict[str, Any]]:
        return [notes_panel(Notebook(context))]
