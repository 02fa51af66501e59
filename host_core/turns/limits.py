"""Limits that stop the agent from running up a bill: on loops of turns, and on each person's."""

import logging
from collections.abc import Iterable, Sequence

from attrs import frozen

from host_core.access.people import People
from host_core.config import CurrentConfig
from host_core.store import messages, spending, waiting
from host_core.store.database import Db
from host_core.store.turns import Turn
from host_core.store.waiting import Wake
from host_core.values.inbound import ByKernel, Inbound
from host_core.values.places import Conversation
from host_core.values.turns import Person, writers

log = logging.getLogger("mcpl_host.turns")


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


@frozen
class PersonLimit:
    """Enforces `agent.max_turns_per_person`, so that one person cannot spend everyone's budget."""

    _current: CurrentConfig
    _people: People

    def count(self, db: Db, turn_id: int, people: Iterable[Person]) -> None:
        """Counts a turn once for each person who woke or joined it."""
        if self._most:
            spending.count_turn(db, turn_id, list(people))

    def admits_message(self, db: Db, message: Inbound, where: Conversation) -> bool:
        """Whether a message may wake the agent. The turns that its author waits for count too.

        An id that is not verified is limited like any other, even if it is an owner's.
        """
        if not (self._most and message.author and message.author.id):
            return True
        if self._people.has_an_owner(writers(where.server_id, message.author, message.tags)):
            return True
        person = Person(where.server_id, message.author.id)
        queued = waiting.conversations_of(db, person, self._most)
        return (
            where in queued
            or spending.turns_in_the_last_hour(db, person) + len(queued) < self._most
        )

    def admits_own(self, db: Db, turn: Turn) -> bool:
        """Whether a turn may ask for another on its people's behalf. If not, it is told why."""
        people = [each for each in turn.info.people if not self._people.is_owner(each)]
        if not self._most or all(
            spending.turns_in_the_last_hour(db, p) < self._most for p in people
        ):
            return True
        notice = "You were not woken as you asked: someone who woke you has had too many turns."
        messages.add_notice(db, notice, turn.conversation.room)
        return False

    @property
    def _most(self) -> int:
        return self._current.config.agent.max_turns_per_person or 0
