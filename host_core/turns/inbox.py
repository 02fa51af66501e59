"""Stores what arrives, with the decision of whether it wakes the agent."""

import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from attrs import frozen

from host_core.config.sections import NamedRule, WakeRule, any_glob
from host_core.history import messages, receipts, streaks, waiting
from host_core.history.store import Db, Store
from host_core.history.waiting import Conversation, Wake
from host_core.plugins.hooks import Hooks
from host_core.servers.intake import Lane, Outcome
from host_core.servers.server import Server
from host_core.tasks import EventBus, Promise
from host_core.turns.loops import BY_THE_BOT_BUDGET, Loops
from host_core.values.events import MessageReceived
from host_core.values.inbound import Inbound, WakeAction, sender_of


@frozen
class Decision:
    action: WakeAction
    decided_by: str
    debounce_seconds: float = WakeRule(action="debounce").debounce_seconds


class _Arrival(NamedTuple):
    server: Server
    message: Inbound
    channel_id: str | None
    label: str
    lane: Lane


AS_HISTORY = Decision("never", "history on open")
BY_MAX_WAITING = "max_waiting"


def decide(
    rules: Sequence[WakeRule],
    hooks: Hooks,
    server: Server,
    message: Inbound,
    channel_id: str | None,
) -> Decision:
    by_rule = _by_rules(rules, message, channel_id) if rules else None
    return by_rule or Decision(*hooks.wake(server.info, message))


def _by_rules(
    rules: Sequence[WakeRule], message: Inbound, channel_id: str | None
) -> Decision | None:
    facts = {
        "server": [message.server_id],
        "channel": [channel_id] if channel_id else [],
        "author": [message.author.id] if message.author else [],
        "tags": list(message.tags),
    }
    numbers = count()
    for rule in rules:
        name = rule.name if isinstance(rule, NamedRule) else f"wake[{next(numbers)}]"
        asked = {key: globs for key in facts if (globs := getattr(rule, key)) is not None}
        if all(any(any_glob(globs, fact) for fact in facts[key]) for key, globs in asked.items()):
            return Decision(rule.action, name, rule.debounce_seconds)
    return None


@frozen
class Inbox:
    _rules: Sequence[WakeRule]
    _hooks: Hooks
    _loops: Loops
    _store: Store
    _events: EventBus
    _on_wake: Callable[[], None]

    def accept(
        self, server: Server, message: Inbound, channel_id: str | None, lane: Lane
    ) -> Promise[Outcome]:
        decision = decide(self._rules, self._hooks, server, message, channel_id)
        if lane == "history" and decision.action != "drop":
            decision = AS_HISTORY
        name = message.message_id or message.event_id
        server.log.debug("message %s: %s, by %s", name, decision.action, decision.decided_by)
        if decision.action == "drop":
            (dropped := Promise[Outcome]()).keep("drop")
            return dropped
        channel = server.channels.get(message.place.channel_id) if message.place else None
        arrival = _Arrival(server, message, channel_id, channel.label if channel else "", lane)
        if decision.action != "never":
            self._on_wake()  # First, so that the scheduler's question shares this commit.
        stored = self._store.submit(self._receive, arrival, decision)

        def announce(outcome: Outcome) -> None:
            if outcome != "repeat" and outcome != "overloaded":
                self._events.emit(MessageReceived(message, outcome))

        return stored.then(announce)

    def _receive(self, db: Db, arrival: _Arrival, decision: Decision) -> Outcome:
        server, message, channel_id, label, lane = arrival
        # What has come only as history has still to be delivered.
        known = receipts.find(db, message, channel_id)
        earlier = waiting.decision(db, known) if known and lane != "history" else None
        if known is not None and not (earlier and earlier.decided_by == AS_HISTORY.decided_by):
            return "repeat"
        # These happen in a channel, but nobody there asked anything (RFC-011).
        gives_no_route = message.is_amendment or "chat:system" in message.tags
        where = Conversation(message.server_id, None if gives_no_route else message.place)
        sender, wakes = sender_of(message), decision.action != "never"
        if wakes and sender == "bot" and not self._loops.admits_bot(db, where):
            decision = Decision("never", BY_THE_BOT_BUDGET)
        elif wakes and waiting.count(db, server.id) >= server.settings.max_waiting:
            if lane == "request":
                return "overloaded"
            # A notification cannot be refused, and would be lost.
            server.log.warning("a message wakes nobody, since max_waiting are waiting")
            decision = Decision("never", BY_MAX_WAITING)

        message_id = known or messages.hear(db, message, label)
        receipts.add(db, message, channel_id, message_id)
        waiting.decide(db, message_id, decision.action, decision.decided_by)
        if sender == "person" and lane != "history":
            streaks.end_all(db, where)
        if decision.action != "never":
            delay = decision.debounce_seconds if decision.action == "debounce" else 0
            waiting.add(db, where, Wake("message", message_id, sender), time.time(), delay)
        return decision.action
