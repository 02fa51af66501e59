"""Keeps a message that the model's API will not take from failing every later request."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby

from host_core.history import context, turns
from host_core.history.store import Store
from host_core.history.turns import Turn
from host_core.values.errors import ModelError
from host_core.values.model import ModelReply
from host_core.window.layout import Layout
from host_core.window.prompts import WITHHELD
from host_core.window.showing import Shown, notice

log = logging.getLogger("mcpl_host.context")

Ids = frozenset[int]
Attempt = Callable[[Iterator[Shown]], Awaitable[ModelReply]]


class Withholding:
    """An API seldom says what it objects to, so only a request that succeeds proves anything."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._state: tuple[int, Ids] | None = None

    async def ask(self, turn: Turn, layout: Layout, attempt: Attempt, once: Attempt) -> ModelReply:
        """The first refusal ends its turn. After a second, the suspects are left out, on trial."""
        refusals, withheld = self._state = self._state or await self._store.run(context.refusals)
        shown = *layout.head, *layout.body
        try:
            reply = await attempt(_without(shown, withheld))
        except ModelError as error:
            if not error.may_be_refusal:
                raise
            self._save(refusals + 1, withheld)
            accepted = await self._store.run(turns.last_reply_position)
            others = [each for each in shown if each.id not in (0, turn.answering, turn.briefing)]
            newest = {each.id for each in others if each.position >= accepted}
            trials = (newest, {each.id for each in others})[:refusals]
            for suspects in dict.fromkeys(frozenset(each - withheld) for each in trials):
                if suspects and (found := await self._try(shown, withheld, suspects, once)):
                    return found
            raise
        self._save(0, withheld)
        return reply

    async def _try(
        self, shown: tuple[Shown, ...], withheld: Ids, suspects: Ids, once: Attempt
    ) -> ModelReply | None:
        try:
            reply = await once(_without(shown, withheld | suspects))
        except ModelError:
            return None
        try:  # The API may simply have recovered.
            reply = await once(_without(shown, withheld))
        except ModelError as error:
            if error.may_be_refusal:
                log.warning("%d messages are withheld from the model: %s", len(suspects), error)
                withheld = (withheld | suspects) & {each.id for each in shown}
        self._save(0, withheld)
        return reply

    def _save(self, refusals: int, withheld: Ids) -> None:
        if self._state != (refusals, withheld):
            self._state = refusals, withheld
            self._store.submit(context.save_refusals, refusals, withheld)


def _without(shown: tuple[Shown, ...], ids: Ids) -> Iterator[Shown]:
    for is_withheld, run in groupby(shown, key=lambda each: each.id in ids):
        yield from [Shown(given=notice(WITHHELD))] if is_withheld else run
