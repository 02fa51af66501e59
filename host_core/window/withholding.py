"""Keeps a message that the model's API will not take from failing every later request."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby

from attrs import define, field

from host_core.history import context, turns
from host_core.history.store import Store
from host_core.history.turns import Turn
from host_core.values.content import calls_in, text_of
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
            trial = _Trial(shown, withheld, once)
            for suspects in dict.fromkeys((await self._suspects(turn, shown, withheld))[:refusals]):
                if suspects and await trial.passes_without(suspects):
                    if guilty := await trial.narrow(suspects):
                        log.warning("%d messages are now withheld: %s", len(guilty), error)
                    self._save(0, withheld.union(guilty) & {each.id for each in shown})
                    return trial.reply
            raise
        self._save(0, withheld)
        return reply

    async def _suspects(
        self, turn: Turn, shown: tuple[Shown, ...], withheld: Ids
    ) -> list[tuple[int, ...]]:
        """What has come since the model last answered, and then all that the turn can spare."""
        accepted = await self._store.run(turns.last_reply_position)
        spared = withheld | {0, turn.answering, turn.briefing}
        others = [each for each in shown if each.id not in spared]
        newest = (each.id for each in others if each.position >= accepted)
        return [tuple(newest), tuple(each.id for each in others)]

    def _save(self, refusals: int, withheld: Ids) -> None:
        if self._state != (refusals, withheld):
            self._state = refusals, withheld
            self._store.submit(context.save_refusals, refusals, withheld)


@define
class _Trial:
    _shown: tuple[Shown, ...]
    _withheld: Ids
    _once: Attempt
    reply: ModelReply = field(factory=ModelReply)
    """The best informed that has said anything."""
    _was_refused: bool = False

    async def passes_without(self, suspects: Sequence[int]) -> bool:
        try:
            reply = await self._once(_without(self._shown, self._withheld.union(suspects)))
        except ModelError as error:
            self._was_refused = error.may_be_refusal
            return False
        if text_of(reply.content).strip() or calls_in(reply.content):
            self.reply = reply
        return True

    async def narrow(self, suspects: Sequence[int]) -> Sequence[int]:
        """By halves, while one half will do. There are none if the API has simply recovered."""
        if await self.passes_without(()) or not self._was_refused:
            return ()
        while half := len(suspects) // 2:
            if await self.passes_without(suspects[:half]):
                suspects = suspects[:half]
            elif await self.passes_without(suspects[half:]):
                suspects = suspects[half:]
            else:
                break
        return suspects


def _without(shown: tuple[Shown, ...], ids: Ids) -> Iterator[Shown]:
    for is_withheld, run in groupby(shown, key=lambda each: each.id in ids):
        yield from [Shown(given=notice(WITHHELD))] if is_withheld else run
