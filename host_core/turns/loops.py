"""Stops what would wake the agent for ever with no person asking: bots, and the agent itself."""

import logging
from collections.abc import Sequence

from attrs import frozen

from host_core.history import messages, streaks, waiting
from host_core.history.store import Db
from host_core.history.waiting import Conversation, Wake

log = logging.getLogger("mcpl_host.turns")

BY_THE_BOT_BUDGET = "agent.max_bot_turns"


@frozen
class Loops:
    _max_bot_turns: int
    _max_own_turns: int

    def count(self, db: Db, where: Conversation, wakes: Sequence[Wake]) -> None:
        """A follow-up that joins a turn counts as one, or a send tool could keep up a rally."""
        senders = {wake.sender for wake in wakes if wake.kind == "message"}
        if not senders:
            streaks.lengthen(db, where, "own")
        elif "person" in senders:
            streaks.end_all(db, where)
        elif "bot" not in senders:
            streaks.end(db, where, "own")
        else:
            streaks.lengthen(db, where, "bot")
            if self._bots_are_spent(db, where):
                for each in waiting.channels_with_bots(db, where.server_id):
                    if not self.admits_bot(db, each):
                        waiting.dismiss_bots(db, each, BY_THE_BOT_BUDGET)

    def admits_bot(self, db: Db, where: Conversation) -> bool:
        if is_spent := self._bots_are_spent(db, where):
            self._stop_bots(db, where)
        return not is_spent

    def admits_own(self, db: Db, where: Conversation) -> bool:
        if is_spent := streaks.length(db, where, "own") >= self._max_own_turns:
            problem = f"reached agent.max_own_turns ({self._max_own_turns}) {_in(where)}"
            log.warning("the agent has %s, and is not woken again", problem)
            messages.notice(db, f"You were not woken as you asked: your own wakes {problem}.")
        return not is_spent

    def _bots_are_spent(self, db: Db, where: Conversation) -> bool:
        return streaks.length(db, where, "bot") >= self._max_bot_turns

    def _stop_bots(self, db: Db, where: Conversation) -> None:
        if streaks.stop(db, where, "bot"):
            problem = (
                f"have reached {BY_THE_BOT_BUDGET} ({self._max_bot_turns}) {_in(where)}, "
                "and wake nobody there until a person speaks"
            )
            log.warning("bots %s", problem)
            messages.notice(db, f"Bots {problem}.")


def _in(where: Conversation) -> str:
    return f"in {where.place.destination}" if where.place else f"on server {where.server_id!r}"
