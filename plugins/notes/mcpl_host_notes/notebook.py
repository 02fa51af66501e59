"""What a turn, the operator and the host's forgetting can each do with the notes."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from host_core import Erasure, HostError, Place, PluginContext, ToolError, TurnInfo
from mcpl_host_notes.askers import OPERATOR, Asker, askers_of
from mcpl_host_notes.note import Note
from mcpl_host_notes.settings import MOST_SHOWN_CHARS, Settings
from mcpl_host_notes.store import Store
from mcpl_host_notes.wording import (
    OPERATORS_HEADING,
    OWN_HEADING,
    line_for,
    one_line,
    quoted,
    size_of,
)


class View(NamedTuple):
    """The notes that a turn can read: of its own circle, of other circles, and the operator's."""

    own: list[Note]
    others: list[Note]
    operators: list[Note]


class Notebook:
    """Decides each thing for a turn from its `View` alone, so no answer reveals a hidden note."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._store = Store(lambda: context.data_dir)

    # For a turn.

    async def readable(self, turn: TurnInfo) -> list[Note]:
        view = await self._view(turn, await self._store.read())
        return [*view.operators, *view.others, *view.own]

    async def save(self, turn: TurnInfo, text: str) -> Note:
        """Saves a note. If the same people already have it in this circle, it returns that one."""
        settings: Settings = self._context.settings
        text, askers = one_line(text), askers_of(turn)
        if not 0 < len(text) <= settings.max_note_chars:
            raise ToolError(
                f"text must have 1 to {settings.max_note_chars} characters, not {len(text)}"
            )
        async with self._store.edit() as notes:
            own = (await self._view(turn, notes)).own
            if same := next((n for n in own if n.text == text and n.askers == askers), None):
                return same
            note = self._new_note(notes, text, askers, turn.place, turn.id)
            _check_space([*own, note], askers, settings)
            notes.append(note)
        return note

    async def delete(self, turn: TurnInfo, note_id: str) -> None:
        async with self._store.edit() as notes:
            view = await self._view(turn, [each for each in notes if each.id == note_id])
            if view.operators:
                raise ToolError("the operator added that note, and only the operator can delete it")
            if view.others:
                raise ToolError("that note is from another circle, and can be deleted only there")
            if not view.own:
                raise ToolError(f"there is no note {note_id[:40]!r}")
            if not view.own[0].belongs_to(turn):
                raise ToolError(
                    "a note can be deleted only by the operator, or in a turn that nobody but "
                    "those who prompted it has woken or joined"
                )
            notes.remove(view.own[0])

    async def text_of_own_notes(self, turn: TurnInfo) -> str | None:
        """Returns the text for the context. If not all fit, the turn's own circle comes first."""
        notes = await self._store.read()
        view = await self._view(turn, notes)
        candidates, shown, space = [*view.own, *view.others], set(), MOST_SHOWN_CHARS
        for note in candidates:
            if (size := size_of([note])) <= space:
                shown.add(note.id)
                space -= size
        lines = [line_for(each) for each in notes if each.id in shown]
        if len(shown) < len(candidates):
            lines.append("More notes do not fit here. notes--list has them all.")
        return "\n".join([OWN_HEADING, *lines]) if lines else None

    async def text_of_operators_notes(self, turn: TurnInfo) -> str | None:
        notes = self._operators_readable(await self._store.read())
        return "\n".join([OPERATORS_HEADING, *map(line_for, notes)]) if notes else None

    async def _view(self, turn: TurnInfo, notes: Sequence[Note]) -> View:
        view = View([], [], self._operators_readable(notes))
        if turn_ids := {each.turn_id for each in notes if each.turn_id is not None}:
            circles = await self._context.history.circles_of_turns({turn.id, *turn_ids})
            for note in notes:
                if note.turn_id is not None and note.turn_id in circles:
                    is_own = circles[note.turn_id] == circles.get(turn.id)
                    (view.own if is_own else view.others).append(note)
        return view

    def _operators_readable(self, notes: Sequence[Note]) -> list[Note]:
        may_read = self._context.history.may_read
        return [n for n in notes if n.turn_id is None and (not n.place or may_read(n.place))]

    # For the operator.

    async def everything(self) -> tuple[Note, ...]:
        return await self._store.read()

    async def add_for_operator(self, text: str, place: Place | None) -> Note:
        if not (text := one_line(text)):
            raise HostError("a note cannot be blank")
        async with self._store.edit() as notes:
            notes.append(note := self._new_note(notes, text, (OPERATOR,), place, None))
            if (size := size_of(n for n in notes if n.turn_id is None)) > MOST_SHOWN_CHARS:
                raise HostError(
                    f"your notes would take up {size:,} characters, and the limit is "
                    f"{MOST_SHOWN_CHARS:,}. Shorten this one, or delete another"
                )
        return note

    async def delete_for_operator(self, note_ids: Sequence[str]) -> list[Note]:
        """Deletes all of these notes, or none if one does not exist."""
        async with self._store.edit() as notes:
            if missing := set(note_ids).difference(each.id for each in notes):
                raise HostError(f"there is no note {min(missing)!r}")
            deleted = [each for each in notes if each.id in note_ids]
            notes[:] = [each for each in notes if each.id not in note_ids]
        return deleted

    # For the host.

    async def erase(self, erasure: Erasure) -> list[str]:
        """Deletes the notes that an erasure covers. Returns their texts, as saved and as shown."""
        async with self._store.edit() as notes:
            texts = [each.text for each in notes if each.is_erased_by(erasure)]
            notes[:] = [each for each in notes if not each.is_erased_by(erasure)]
        return list(dict.fromkeys([*texts, *(quoted(each)[1:-1] for each in texts)]))

    def _new_note(
        self,
        notes: Sequence[Note],
        text: str,
        askers: tuple[Asker, ...],
        place: Place | None,
        turn_id: int | None,
    ) -> Note:
        # Ids are random, because a gap in a sequence would reveal a note in another circle.
        taken = {each.id for each in notes}
        while (id := secrets.token_hex(3)) in taken:
            pass
        now = self._context.now()
        return Note(id=id, text=text, created=now, askers=askers, place=place, turn_id=turn_id)


def _check_space(circle: Sequence[Note], askers: Sequence[Asker], settings: Settings) -> None:
    """Raises `ToolError` if a circle's notes, with a new one from `askers`, exceed a limit."""
    for asker in set(askers) - {OPERATOR}:
        if (size := size_of(n for n in circle if asker in n.askers)) > settings.max_person_chars:
            raise ToolError(
                f"the note was not saved. One person's notes here would take up {size:,} "
                f"characters, and the limit is {settings.max_person_chars:,}. Shorten it, or "
                "delete one that they prompted"
            )
    if (size := size_of(circle)) > settings.max_circle_chars:
        raise ToolError(
            f"the note was not saved. The notes here would take up {size:,} characters, and the "
            f"limit is {settings.max_circle_chars:,}. Shorten it, or delete another"
        )
