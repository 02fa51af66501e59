"""Counts the tokens that the model takes each day, whoever asks it."""

import logging
import time

from host_core.history import messages, spending
from host_core.history.store import Store
from host_core.values import tokens
from host_core.values.model import ModelReply, ModelRequest, Usage

log = logging.getLogger("mcpl_host.model")

DAY_SECONDS = 24 * 3600


class Meter:
    def __init__(self, store: Store, most: int | None) -> None:
        self._store = store
        self._most = most
        self._day, self._spent = _today(), 0
        self.problem = f"the day's tokens have reached agent.max_tokens_per_day, which is {most}"

    async def recall(self) -> None:
        self._spent = await self._store.run(spending.on, self._day)
        if self.is_spent:
            self._log_the_stop()

    @property
    def is_spent(self) -> bool:
        return self._most is not None and self._day == _today() and self._spent >= self._most

    @property
    def seconds_to_wait(self) -> float:
        return DAY_SECONDS - time.time() % DAY_SECONDS if self.is_spent else 0

    def add(self, request: ModelRequest, reply: ModelReply) -> None:
        usage, was_spent = reply.usage, self.is_spent
        if self._most and not usage.input_tokens:  # Not every API counts.
            usage = _estimate(request, reply)
        if (day := _today()) != self._day:
            self._day, self._spent = day, 0
        self._spent += usage.input_tokens + usage.output_tokens
        self._store.submit(spending.add, day, request.purpose, usage)
        if self.is_spent and not was_spent:
            self._log_the_stop()
            notice = f"On {day}, {self.problem}. You were not woken for the rest of that day."
            self._store.submit(messages.notice, notice)

    def _log_the_stop(self) -> None:
        log.warning("%s. Messages wait until midnight UTC", self.problem)


def _today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(time.time()))


def _estimate(request: ModelRequest, reply: ModelReply) -> Usage:
    shown = (block for message in request.messages for block in message.content)
    return Usage(
        input_tokens=tokens.in_text(request.system) + sum(map(tokens.in_block, shown)),
        output_tokens=sum(map(tokens.in_block, reply.content)),
    )
