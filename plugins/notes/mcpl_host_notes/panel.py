"""The notes' panel in the web console. It is plain data, so the console need not be installed."""

from typing import Any

from mcpl_host_notes.note import Note
from mcpl_host_notes.notebook import Notebook
from mcpl_host_notes.wording import prompted_by


def notes_panel(notebook: Notebook) -> dict[str, Any]:
    async def read() -> list[dict[str, Any]]:
        return [_row(each) for each in reversed(await notebook.everything())]

    async def delete(note_id: str) -> str:
        await notebook.delete_for_operator([note_id])
        return f"Note {note_id} is deleted."

    return {
        "title": "Notes",
        "empty": "Ask the agent to remember something, or use the command mcpl-host notes add.",
        "read": read,
        "actions": {"Delete": delete},
    }


def _row(note: Note) -> dict[str, Any]:
    where = {"For": note.place or "every room"} if note.turn_id is None else {"In": note.place}
    details = {"Saved": note.created, **where, "Prompted by": prompted_by(note)}
    return {"id": note.id, "text": note.text, "details": details}
