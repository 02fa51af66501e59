"""Counts the tokens and the money that each request to a model costs, against the daily limits.

A day is in UTC. Once a limit is reached, only the turns that an owner needs may ask a model.
"""

import logging

from host_core.access.people import People
from host_core.circles import HOST
from host_core.clock import DAY_SECONDS
from host_core.config import CurrentConfig
from host_core.health import Health
from host_core.store import messages, spending
from host_core.store.database import Db, Store
from host_core.values import tokens
from host_core.values.model import ModelReply, ModelRequest, Price, Usage
from host_core.values.turns import CurrentTurn

log = logging.getLogger("mcpl_host.model")


class Meter:
    """Keeps today's totals. The scheduler lists the turns that an owner waits for in `exempt`."""

    def __init__(
        self,
        store: Store,
        health: Health,
        current: CurrentConfig,
        people: People,
        current_turn: CurrentTurn,
    ) -> None:
        self._store = store
        self._health = health
        self._current = current
        self._people = people
        self._current_turn = current_turn
        self._clock = current.config.clock
        self._day, self._tokens, self._cost = self._today(), 0, 0.0
        self.exempt: set[int] = set()

    async def load(self) -> None:
        """Reads what was spent today before the host started."""

        def read(db: Db) -> tuple[int, float]:
            return spending.tokens_on(db, self._day), spending.cost_on(db, self._day)

        self._tokens, self._cost = await self._store.load(read) or (0, 0)
        self.report()

    def report(self) -> None:
        """Begins or ends the trouble of a spent budget. Call it when a limit may have changed."""
        if not (problem := self.problem):
            return self._health.end("budget")
        but = ", unless they are an owner's" if self._people.owners else ""
        detail = f"{problem}. Questions wait until midnight UTC{but}"
        log.warning("%s", detail)
        seconds = self.seconds_to_wait
        return self._health.begin("budget", "", detail, ends_after=seconds, stops_turns=True)

    @property
    def problem(self) -> str:
        """Which limit has been reached today, or "" if none has."""
        most_tokens = self._current.config.agent.max_tokens_per_day
        most_cost = self._current.config.agent.max_cost_per_day
        if not (most_tokens or most_cost) or self._day != self._today():
            return ""
        if most_tokens and self._tokens >= most_tokens:
            return f"the day's tokens have reached agent.max_tokens_per_day, which is {most_tokens}"
        if most_cost and self._cost >= most_cost:
            return f"the day's cost has reached agent.max_cost_per_day, which is {most_cost:g}"
        return ""

    @property
    def is_spent(self) -> bool:
        return bool(self.problem)

    @property
    def stops_this_task(self) -> bool:
        """Whether the running task may not ask a model."""
        if not self.is_spent or (turn := self._current_turn.get()) is None:
            return self.is_spent
        has_an_owner = turn.is_woken_by_operator or self._people.has_an_owner(turn.people)
        return not (has_an_owner or turn.id in self.exempt)

    @property
    def seconds_to_wait(self) -> float:
        """How long turns must wait: until midnight if a limit is reached, and otherwise 0."""
        return DAY_SECONDS - self._clock.now() % DAY_SECONDS if self.is_spent else 0

    def add(
        self, model: str, price: Price | None, request: ModelRequest, reply: ModelReply
    ) -> None:
        """Counts a request, for the room and the people of the running task's turn."""
        usage, was_spent, turn = reply.usage, self.is_spent, self._current_turn.get()
        is_needed = price or self._current.config.agent.max_tokens_per_day
        if is_needed and not usage.input_tokens:  # Some APIs report no usage.
            usage = _estimate(request, reply)
        if (day := self._today()) != self._day:
            self._day, self._tokens, self._cost = day, 0, 0
        cost = price.of(usage) if price else None
        self._tokens += usage.input_tokens + usage.output_tokens
        self._cost += cost or 0
        place, people = (turn.place, turn.people) if turn else (None, ())
        self._store.submit(spending.add_usage, day, request.purpose, usage)
        self._store.submit(spending.add_cost, day, model, place, people, usage, cost)
        if self.is_spent and not was_spent:
            self.report()
            notice = f"On {day}, {self.problem}. For the rest of that day, only an owner woke you."
            self._store.submit(messages.add_notice, notice, HOST)

    def _today(self) -> str:
        return self._clock.utc().date().isoformat()


def _estimate(request: ModelRequest, reply: ModelReply) -> Usage:
    shown = (block for message in request.messages for block in message.content)
    return Usage(
        input_tokens=tokens.in_text(request.system) + sum(map(tokens.in_block, shown)),
        output_tokens=sum(map(tokens.in_block, reply.content)),
    )
