"""Finds and withholds a message that the model's API keeps refusing."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby

from attrs import define, field

from host_core.context.layout import Layout
from host_core.context.prompts import WITHHELD
from host_core.context.render import Item, host_notice
from host_core.store import context
from host_core.store.database import Store
from host_core.store.turns import Turn
from host_core.values.content import calls_in, text_of
from host_core.values.errors import ModelError
from host_core.values.model import ModelReply

log = logging.getLogger("mcpl_host.context")

Ids = frozenset[int]
Attempt = Callable[[Iterator[Item]], Awaitable[ModelReply]]


class Withholding:
    """Stops one message that the model's API will not accept from failing every later request.

    An API seldom says what it objects to, so only a request that succeeds proves anything.
    Refusals are counted for each view, since another view's success says nothing about this one.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._refusals: dict[int, int] = {}
        self._withheld: Ids | None = None

    async def ask(
        self,
        turn: Turn,
        layout: Layout,
        attempt: Attempt,
        once: Attempt,
        ask_with_no_messages: Callable[[], Awaitable[ModelReply]],
        ask_with_less: Callable[["Trial"], Awaitable[bool]],
    ) -> ModelReply:
        """Asks for a round without the withheld messages.

        After a first refusal it tries a smaller context. If even a request with no messages is
        refused, the cause is the prompt or the tools. No turn could succeed then, so the error
        becomes fatal, which pauses turns. Otherwise the first refusal ends its turn. From the
        second in a row, it tries again without the messages that it suspects, and if that succeeds
        it narrows them down and withholds them.
        """
        if self._withheld is None:
            self._refusals, self._withheld = await self._store.run(context.refusals)
        refusals, withheld = self._refusals.get(turn.label, 0), self._withheld
        items = *layout.head, *layout.body
        try:
            reply = await attempt(without(items, withheld))
        except ModelError as error:
            if not error.may_be_refusal:
                raise
            trial = Trial(items, withheld, once, error)
            if not refusals and await ask_with_less(trial):
                return trial.reply
            try:
                await ask_with_no_messages()
            except ModelError as cause:
                raise (ModelError(str(cause)) if cause.may_be_refusal else cause) from None
            self._save(turn, refusals + 1)
            for suspects in dict.fromkeys(self._suspects(turn, items, withheld, refusals)):
                if suspects and await trial.succeeds_without(suspects):
                    if culprits := await trial.narrow(suspects):
                        log.warning("%d messages are now withheld: %s", len(culprits), error)
                    gone = withheld - {each.id for each in items} if turn.reads is None else ()
                    self._save(turn, 0, self._withheld.difference(gone).union(culprits))
                    return trial.reply
            raise
        self._save(turn, 0)
        return reply

    def _suspects(
        self, turn: Turn, items: tuple[Item, ...], withheld: Ids, refusals: int
    ) -> list[tuple[int, ...]]:
        """Returns the sets of message ids to try leaving out, in order.

        After one earlier refusal, that is what has arrived since the model last answered. After
        two, it is then everything that the turn can do without. Each is tried first without the
        plugins' notes, because withholding a note would leave its earlier text in force.
        """
        accepted = last_accepted(items)
        essential = withheld | {0, turn.answering, turn.briefing}
        others = [each for each in items if each.id not in essential]
        newest = [each for each in others if each.position >= accepted]
        return [
            tuple(each.id for each in suspects if with_notes or each.kind != "note")
            for suspects in (newest, others)[:refusals]
            for with_notes in (False, True)
        ]

    def _save(self, turn: Turn, refusals: int, withheld: Ids | None = None) -> None:
        if withheld is not None or refusals != self._refusals.get(turn.label, 0):
            counts = self._refusals | {turn.label: refusals}
            self._refusals = {label: count for label, count in counts.items() if count}
            self._withheld = self._withheld if withheld is None else withheld
            self._store.submit(context.save_refusals, self._refusals, self._withheld or ())


@define
class Trial:
    """A series of trial requests, each of which leaves out some messages."""

    _shown: tuple[Item, ...]
    _withheld: Ids
    _once: Attempt
    _refusal: ModelError
    reply: ModelReply = field(factory=ModelReply)
    """The last non-empty reply from a trial request."""
    was_refused: bool = False
    """Whether the latest failure was another refusal, as opposed to an outage."""

    async def succeeds_without(self, suspects: Sequence[int]) -> bool:
        return await self.succeeds_with(self._shown, suspects)

    async def is_still_refused(self) -> bool:
        """Sends the whole request again, since the API may simply have recovered."""
        return not await self.succeeds_without(()) and self.was_refused

    async def succeeds_with(self, items: tuple[Item, ...], left_out: Sequence[int] = ()) -> bool:
        try:
            reply = await self._once(without(items, self._withheld.union(left_out)))
        except ModelError as error:
            self.was_refused = error.may_be_refusal or str(error) == str(self._refusal)
            return False
        if text_of(reply.content).strip() or calls_in(reply.content):
            self.reply = reply
        return True

    async def narrow(self, suspects: Sequence[int]) -> Sequence[int]:
        """Narrows the suspects down by halves, for as long as leaving out one half is enough.

        It returns none if the whole request is no longer refused.
        """
        if not await self.is_still_refused():
            return ()
        while half := len(suspects) // 2:
            if await self.succeeds_without(suspects[:half]):
                suspects = suspects[:half]
            elif await self.succeeds_without(suspects[half:]):
                suspects = suspects[half:]
            else:
                break
        return suspects


def without(items: tuple[Item, ...], ids: Ids) -> Iterator[Item]:
    """Replaces each run of withheld items with one notice."""
    for is_withheld, run in groupby(items, key=lambda each: each.id in ids):
        yield from [Item(given=host_notice(WITHHELD))] if is_withheld else run


def last_accepted(items: Sequence[Item]) -> int:
    """Returns the position of the latest reply. The API has accepted all that is before it."""
    return next((each.position for each in reversed(items) if each.kind == "reply"), 0)
