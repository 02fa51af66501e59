"""Has the model summarise, in the background, what leaves its context."""

import logging
import math
from collections.abc import Awaitable, Callable
from functools import partial

from attrs import evolve

from host_core.history import summaries
from host_core.history.store import Db, Store, StoreError
from host_core.tasks import Signal
from host_core.values import tokens
from host_core.values.content import Text, text_of
from host_core.values.errors import ModelError
from host_core.values.model import Message, ModelReply, ModelRequest
from host_core.window.budget import Budget, Shares
from host_core.window.prompts import NOT_SHOWN, SUMMARISE
from host_core.window.showing import notice
from host_core.window.stretches import Job, merger, stretch

log = logging.getLogger("mcpl_host.context")

MOST_STRETCHES = 3
"""For any backlog. The last of them is its newest part, and what lies between is passed over."""
MOST_ATTEMPTS = 4
MOST_REFUSALS = 3
MOST_WORDS = 800
INSTRUCTION_TOKENS = 200

Ask = Callable[[ModelRequest], Awaitable[ModelReply]]


class Summariser:
    """It does not wait out a failing model, since a turn may be waiting for it."""

    def __init__(self, store: Store, ask: Ask, budget: Budget, system: str) -> None:
        self._store = store
        self._ask = ask
        self._budget = budget
        self._system = system
        self._wanted: tuple[int, Shares, float] | None = None
        self._working = False
        self._refusals = 0
        self._changed = Signal()

    def want(self, position: int, shares: Shares, *, unless_past: float = math.inf) -> None:
        """If summaries reach past `unless_past`, the asker has yet to see the newest of them."""
        self._wanted = position, Shares(shares.room), unless_past
        self._changed.fire()

    async def takes_several(self, position: int, shares: Shares) -> bool:
        """Whether it takes more than one summary to reach that far."""
        plan = partial(stretch, position, newest_first=False)
        job = await self._store.run(plan, self._room(shares))
        return job is not None and job.blank.last_position < position

    @property
    def is_idle(self) -> bool:
        return not (self._wanted or self._working)

    async def wait_idle(self) -> None:
        await self._changed.until(lambda: self.is_idle)

    async def run(self) -> None:
        try:
            await self._keep_working()
        finally:
            self._wanted = None
            self._changed.fire()

    async def _keep_working(self) -> None:
        while True:
            await self._changed.until(lambda: self._wanted)
            assert self._wanted
            wanted, self._wanted, self._working = self._wanted, None, True
            try:
                await self._summarise(*wanted)
            except (ModelError, StoreError) as error:
                log.warning("no summary was written (%s); trying again after the next turn", error)
            except Exception:
                log.exception("no summary was written")
            finally:
                self._working = False
                self._changed.fire()

    async def _summarise(self, position: int, shares: Shares, unless_past: float) -> None:
        if await self._store.run(summaries.reach) > unless_past:
            return
        for number in range(1, MOST_STRETCHES + 1):
            if await self._store.run(summaries.reach) >= position:
                return
            is_last = number == MOST_STRETCHES
            await self._write(shares, partial(merger, shares))
            await self._write(shares, partial(stretch, position, newest_first=is_last))

    def _room(self, shares: Shares) -> int:
        """No more than a round has, since it is from rounds that the budget learns true sizes."""
        own = self._budget.room(self._budget.taken_by(self._system))
        return min(own - INSTRUCTION_TOKENS, shares.room)

    async def _write(self, shares: Shares, plan: Callable[[Db, int], Job | None]) -> None:
        room = self._room(shares)
        for attempts_left in reversed(range(MOST_ATTEMPTS)):
            if (job := await self._store.run(plan, room)) is None:
                return
            try:
                await self._save(job, await self._summary_of(job, shares))
            except ModelError as error:
                if error.kind == "context" and attempts_left:
                    room = tokens.in_text(job.record) // 2
                    continue
                self._refusals += error.kind != "transient"
                if self._refusals < MOST_REFUSALS:
                    raise
                # Or else one stretch that the model will not touch would block every later one.
                log.warning("a stretch of the context is left with no summary: %s", error)
                await self._save(job, ModelReply(tuple(Text(old.text) for old in job.replaces)))
            return

    async def _summary_of(self, job: Job, shares: Shares) -> ModelReply:
        words = min(shares.summary, self._budget.model.max_output_tokens, 2 * MOST_WORDS) // 2
        content = Text(job.record or NOT_SHOWN), *notice(SUMMARISE.format(words=words))
        asked = (Message("user", content),)
        reply = await self._ask(
            ModelRequest(system=self._system, messages=asked, purpose="summary")
        )
        if not text_of(reply.content).strip():
            raise ModelError("the model answered with no text")
        return reply

    async def _save(self, job: Job, reply: ModelReply) -> None:
        self._refusals, summary = 0, evolve(job.blank, text=text_of(reply.content).strip())
        await self._store.run(job.save, summary, reply.usage)
        log.info("the context from %s to %s is folded", summary.since[:19], summary.until[:19])
