"""Limits that stop the agent from running up a bill: on loops of turns, and on tokens a day."""

import logging
from collections.abc import Sequence

from attrs import frozen

from host_core.circles import HOST
from host_core.config import CurrentConfig
from host_core.health import Health
from host_core.store import messages, turns, waiting
from host_core.store.database import Db, Store
from host_core.store.waiting import Wake
from host_core.values import tokens
from host_core.values.inbound import ByKernel
from host_core.values.model import ModelReply, ModelRequest, Usage
from host_core.values.places import Conversation

log = logging.getLogger("mcpl_host.turns")


model_log = logging.getLogger("mcpl_host.model")

DAY_SECONDS = 24 * 3600


@frozen
class LoopLimits:
    """Stops loops in which no person takes part: the agent answering bots, or waking itself.

    It counts consecutive turns in each channel, and a person's message resets the count.
    """

    _current: CurrentConfig
    _servers_of_bots: Sequence[str]
    """The servers of the plugins' local channels whose author is a bot."""

    def reset(self, db: Db, where: Conversation) -> None:
        """Resets the counts, because a person has spoken."""
        waiting.end_streaks(db, where, self._servers_of_bots)

    def count(self, db: Db, where: Conversation, wakes: Sequence[Wake]) -> None:
        """Counts a turn that these wakes started.

        A follow-up that joins a turn counts too. Otherwise the agent could answer a bot through a
        send tool for ever within one turn.
        """
        authors = {wake.author_kind for wake in wakes if wake.kind == "message"}
        if not authors:
            waiting.extend_streak(db, where, "own")
        elif "person" in authors:
            self.reset(db, where)
        elif "bot" not in authors:
            waiting.end_streak(db, where, "own")
        else:
            waiting.extend_streak(db, where, "bot")
            if self._bots_at_limit(db, where):
                for each in waiting.channels_with_bots(db, where.server_id):
                    if not self.admits_bot(db, each):
                        waiting.dismiss_bots(db, each, ByKernel.MAX_BOT_TURNS)

    def admits_bot(self, db: Db, where: Conversation) -> bool:
        """Whether a bot's message may still wake the agent here."""
        if is_spent := self._bots_at_limit(db, where):
            self._report_bots_stopped(db, where)
        return not is_spent

    def admits_own(self, db: Db, where: Conversation) -> bool:
        """Whether the agent may still wake itself here. If not, it is told why."""
        most = self._current.config.agent.max_own_turns
        if is_spent := waiting.streak_length(db, where, "own") >= most:
            problem = f"reached agent.max_own_turns ({most}) {_in(where)}"
            log.warning("the agent has %s, and is not woken again", problem)
            notice = f"You were not woken as you asked: your own wakes {problem}."
            messages.add_notice(db, notice, where.room)
        return not is_spent

    @property
    def _max_bot_turns(self) -> int:
        return self._current.config.agent.max_bot_turns

    def _bots_at_limit(self, db: Db, where: Conversation) -> bool:
        return waiting.streak_length(db, where, "bot") >= self._max_bot_turns

    def _report_bots_stopped(self, db: Db, where: Conversation) -> None:
        """Tells the operator and the model, once for each streak."""
        if waiting.mark_streak_stopped(db, where, "bot"):
            problem = (
                f"have reached agent.max_bot_turns ({self._max_bot_turns}) {_in(where)}, "
                "and wake nobody there until a person speaks"
            )
            log.warning("bots %s", problem)
            messages.add_notice(db, f"Bots {problem}.", where.room)


def _in(where: Conversation) -> str:
    return f"in {where.place.destination}" if where.place else f"on server {where.server_id!r}"


class TokenMeter:
    """Counts the tokens of every request to the model, by day in UTC, against a daily limit."""

    def __init__(self, store: Store, health: Health, current: CurrentConfig) -> None:
        self._store = store
        self._health = health
        self._current = current
        self._clock = current.config.clock
        self._day, self._spent = self._today(), 0

    async def load(self) -> None:
        """Reads what was spent today before the host started."""
        self._spent = await self._store.load(lambda db: turns.tokens_on(db, self._day)) or 0
        self.report()

    def report(self) -> None:
        """Begins or ends the trouble of a spent budget. Call it when the limit has changed."""
        if self.is_spent:
            self._warn()
        else:
            self._health.end("budget")

    @property
    def problem(self) -> str:
        return f"the day's tokens have reached agent.max_tokens_per_day, which is {self._limit}"

    @property
    def is_spent(self) -> bool:
        return self._limit is not None and self._day == self._today() and self._spent >= self._limit

    @property
    def seconds_to_wait(self) -> float:
        """How long turns must wait: until midnight if the limit is reached, and otherwise 0."""
        return DAY_SECONDS - self._clock.now() % DAY_SECONDS if self.is_spent else 0

    def add(self, request: ModelRequest, reply: ModelReply) -> None:
        usage, was_spent = reply.usage, self.is_spent
        if self._limit and not usage.input_tokens:  # Some APIs report no usage.
            usage = _estimate(request, reply)
        if (day := self._today()) != self._day:
            self._day, self._spent = day, 0
        self._spent += usage.input_tokens + usage.output_tokens
        self._store.submit(turns.add_usage, day, request.purpose, usage)
        if self.is_spent and not was_spent:
            self._warn()
            notice = f"On {day}, {self.problem}. You were not woken for the rest of that day."
            self._store.submit(messages.add_notice, notice, HOST)

    @property
    def _limit(self) -> int | None:
        return self._current.config.agent.max_tokens_per_day

    def _today(self) -> str:
        return self._clock.utc().date().isoformat()

    def _warn(self) -> None:
        model_log.warning("%s. Messages wait until midnight UTC", self.problem)
        detail = f"agent.max_tokens_per_day is {self._limit}. Questions wait until midnight UTC"
        self._health.begin("budget", "", detail, ends_after=self.seconds_to_wait, stops_turns=True)


def _estimate(request: ModelRequest, reply: ModelReply) -> Usage:
    shown = (block for message in request.messages for block in message.content)
    return Usage(
        input_tokens=tokens.in_text(request.system) + sum(map(tokens.in_block, shown)),
        output_tokens=sum(map(tokens.in_block, reply.content)),
    )
