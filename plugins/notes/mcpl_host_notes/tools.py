"""The agent's tools for its notes."""

from collections.abc import Mapping
from typing import Annotated, Any

from attrs import field, frozen, validators

from host_core import Round, Tool, ToolArguments
from mcpl_host_notes.notebook import Notebook
from mcpl_host_notes.settings import Settings
from mcpl_host_notes.wording import line_for

PAGE = 50


@frozen(kw_only=True)
class SaveArguments(ToolArguments):
    text: Annotated[str, "One fact that makes sense alone. Say whom it is about."]


@frozen(kw_only=True)
class ListArguments(ToolArguments):
    offset: Annotated[int, "How many notes to skip."] = field(default=0, validator=validators.ge(0))


@frozen(kw_only=True)
class DeleteArguments(ToolArguments):
    id: Annotated[str, "The note's id, which is in brackets at the start of its line."]


def note_tools(notebook: Notebook, settings: Settings) -> list[Tool]:
    async def save(arguments: Mapping[str, Any], round: Round) -> str:
        note = await notebook.save(round.turn, SaveArguments.parse(arguments).text)
        return f"Saved as note {note.id}."

    async def list_notes(arguments: Mapping[str, Any], round: Round) -> str:
        offset = ListArguments.parse(arguments).offset
        notes = (await notebook.readable(round.turn))[offset:]
        lines = [line_for(each) for each in notes[:PAGE]]
        if len(notes) > PAGE:
            lines.append(f"For more, call again with offset {offset + PAGE}.")
        return "\n".join(lines) or "There are no notes."

    async def delete(arguments: Mapping[str, Any], round: Round) -> str:
        note_id = DeleteArguments.parse(arguments).id.strip("[] ")
        await notebook.delete(round.turn, note_id)
        return f"Deleted note {note_id}."

    return [
        Tool(
            name="notes--save",
            description=(
                "Saves a short note that stays in your context when older messages leave it. Use "
                "it for lasting facts, such as a person's preferences. It is shown only where this "
                f"conversation may be read. A note has up to {settings.max_note_chars} characters. "
                f"Here, each person's notes can take up {settings.max_person_chars} characters, "
                f"and all notes {settings.max_circle_chars}."
            ),
            input_schema=SaveArguments.input_schema(),
            run=save,
        ),
        Tool(
            name="notes--list",
            description="Lists your notes, each with its id and who prompted it.",
            input_schema=ListArguments.input_schema(),
            run=list_notes,
        ),
        Tool(
            name="notes--delete",
            description=(
                "Deletes a note that is wrong or no longer needed. Only those who prompted a note "
                "can have it deleted, and only in the circle where it was saved."
            ),
            input_schema=DeleteArguments.input_schema(),
            run=delete,
            is_destructive=True,
        ),
    ]
