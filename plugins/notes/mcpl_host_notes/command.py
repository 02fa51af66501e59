"""The command `mcpl-host notes`. It works on the file, so it needs no running host."""

import json
from collections.abc import Sequence

import anyio
import click

from host_core import Destination, Place
from mcpl_host_notes.note import Note
from mcpl_host_notes.notebook import Notebook
from mcpl_host_notes.wording import line_for, one_line

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def notes_command(notebook: Notebook) -> click.Command:
    @click.group(invoke_without_command=True)
    @_json_option
    @click.pass_context
    def notes(context: click.Context, as_json: bool) -> None:
        """List, add and delete the agent's notes. With no subcommand, list them."""
        if context.invoked_subcommand is None:
            context.invoke(list_notes, as_json=as_json)
        elif as_json:
            context.default_map = {context.invoked_subcommand: {"as_json": True}}

    @notes.command("list")
    @_json_option
    def list_notes(as_json: bool) -> None:
        """List the notes of every circle, oldest first."""
        found = anyio.run(notebook.everything)
        lines = "\n".join(map(_describe, found))
        click.echo(_as_json(found) if as_json else lines or "There are no notes.")

    @notes.command()
    @click.argument("text")
    @click.option("--server", help="The server of --channel.")
    @click.option("--channel", help="Show the note only to turns that may read this channel's id.")
    @_json_option
    def add(text: str, server: str | None, channel: str | None, as_json: bool) -> None:
        """Add a note. Without --channel, it is shown in every room."""
        if (server, channel) != (None, None) and not (server and channel):
            raise click.UsageError("Give both --server and --channel, or neither.")
        place = Place(Destination(server, channel)) if server and channel else None
        note = anyio.run(notebook.add_for_operator, text, place)
        click.echo(json.dumps(note.to_json(), indent=2) if as_json else f"Added note {note.id}.")

    @notes.command()
    @click.argument("ids", nargs=-1, required=True)
    @_json_option
    def delete(ids: tuple[str, ...], as_json: bool) -> None:
        """Delete the notes with these ids."""
        deleted = anyio.run(notebook.delete_for_operator, ids)
        lines = "\n".join(f"Deleted note {each.id}." for each in deleted)
        click.echo(_as_json(deleted) if as_json else lines)

    return notes


def _as_json(notes: Sequence[Note]) -> str:
    return json.dumps([each.to_json() for each in notes], indent=2)


def _describe(note: Note) -> str:
    if note.turn_id is None:
        where = f"for {note.place or 'every room'}"
    else:
        where = f"saved in {note.place or 'a turn with no channel'}"
    return f"{line_for(note)}\n         {one_line(where)}"
