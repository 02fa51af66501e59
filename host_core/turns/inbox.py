"""Stores what arrives, with the decision of whether it wakes the agent."""

import time
from collections.abc import Callable, Sequence

from attrs import frozen

from host_core.config.sections import WakeRule, any_glob
from host_core.history import messages, waiting
from host_core.history.store import Db, Store
from host_core.history.waiting import Conversation, Wake
from host_core.plugins.hooks import Hooks
from host_core.servers.server import Server
from host_core.tasks import EventBus, Promise
from host_core.values.events import MessageReceived
from host_core.values.inbound import Inbound, WakeAction


@frozen
class Decision:
    action: WakeAction
    decided_by: str
    debounce_seconds: float = WakeRule(action="debounce").debounce_seconds


def by_rules(
    rules: Sequence[WakeRule], message: Inbound, channel_id: str | None
) -> Decision | None:
    facts = {
        "server": [message.server_id],
        "channel": [channel_id] if channel_id else [],
        "author": [message.author.id] if message.author else [],
        "tags": list(message.tags),
    }
    for number, rule in enumerate(rules):
        asked = {key: globs for key in facts if (globs := getattr(rule, key)) is not None}
        if all(any(any_glob(globs, fact) for fact in facts[key]) for key, globs in asked.items()):
            return Decision(rule.action, f"wake[{number}]", rule.debounce_seconds)
    return None


@frozen
class Inbox:
    _rules: Sequence[WakeRule]
    _hooks: Hooks
    _store: Store
    _events: EventBus
    _on_wake: Callable[[], None]

    def accept(
        self, server: Server, message: Inbound, channel_id: str | None
    ) -> Promise[bool] | None:
        decision = by_rules(self._rules, message, channel_id) or Decision(
            *self._hooks.wake(server.info, message)
        )
        name = message.message_id or message.event_id
        server.log.debug("message %s: %s, by %s", name, decision.action, decision.decided_by)
        if decision.action == "drop":
            return None
        channel = server.channels.get(message.place.channel_id) if message.place else None
        stored = self._store.submit(_receive, message, channel.label if channel else "", decision)
        if decision.action != "never":
            self._on_wake()
        event = MessageReceived(message, decision.action)
        return stored.then(lambda is_new: self._events.emit(event) if is_new else None)


def _receive(db: Db, message: Inbound, label: str, decision: Decision) -> bool:
    if (message_id := messages.hear(db, message, label)) is None:
        return False
    waiting.decide(db, message_id, decision.action, decision.decided_by)
    if decision.action != "never":
        # These happen in a channel, but nobody there asked anything (RFC-011).
        gives_no_route = message.is_amendment or "chat:system" in message.tags
        conversation = Conversation(message.server_id, None if gives_no_route else message.place)
        delay = decision.debounce_seconds if decision.action == "debounce" else 0
        waiting.add(db, conversation, Wake("message", message_id), time.time(), delay)
    return True
