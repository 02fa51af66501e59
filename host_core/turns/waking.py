"""Decides whether a message wakes the agent, by the operator's rules or else by the plugins."""

from collections.abc import Iterator, Sequence
from itertools import count

from attrs import evolve, frozen

from host_core.access.people import People
from host_core.config import CurrentConfig
from host_core.config.sections import CommandRule, WakeRule, any_glob
from host_core.plugins.hooks import Hooks
from host_core.servers.server import Server
from host_core.values.inbound import (
    BACKSCROLL,
    BUNDLED,
    ByCommand,
    ByKernel,
    ByRule,
    Decider,
    Inbound,
    WakeAction,
)
from host_core.values.turns import writers

DEFAULT_DEBOUNCE_SECONDS = WakeRule(action="debounce").debounce_seconds

_STRICTNESS = {"now": 0, "debounce": 1, "never": 2, "drop": 3}


@frozen
class Decision:
    """Whether a message wakes the agent, and who decided that."""

    action: WakeAction
    decided_by: Decider
    debounce_seconds: float = DEFAULT_DEBOUNCE_SECONDS


@frozen
class WakeRules:
    """The operator's `[[wake]]` rules as they now are, and the plugins' hooks."""

    _current: CurrentConfig
    _hooks: Hooks
    _people: People

    def decide(self, server: Server, message: Inbound, channel_id: str | None) -> Decision:
        """Applies the first of the operator's rules that matches, or else asks the plugins.

        A bundled message may have anyone's words in it, so several rules could be the first to
        match. The strictest of them decides.
        """
        info = server.info
        if self._hooks.ignores(info, message):
            return Decision("drop", ByKernel.IGNORED)
        possible = []
        rules = self._current.config.wake
        for decision, is_certain in self._matches(rules, message, channel_id) if rules else ():
            possible.append(decision)
            if is_certain:
                break
        else:
            possible.append(Decision(*self._hooks.wake(info, message)))
        return max(possible, key=lambda each: _STRICTNESS[each.action])

    def earlier_to_keep(
        self, server: Server, message: Inbound, channel_id: str | None
    ) -> Iterator[Inbound]:
        """Yields those of a message's `earlier` ones that no rule drops, as backscroll there."""
        for each in message.earlier:
            tags = each.tags | {BACKSCROLL} | (set() if each.author else {BUNDLED})
            placed = evolve(each, place=message.place, tags=tags, event_id=None, earlier=())
            if self.decide(server, placed, channel_id).action != "drop":
                yield placed

    def _matches(
        self, rules: Sequence[WakeRule], message: Inbound, channel_id: str | None
    ) -> Iterator[tuple[Decision, bool]]:
        """Yields the decision of each rule that may match, and whether it certainly does."""
        writer = writers(message.server_id, message.author, message.tags)[0]
        facts = {
            "server": [message.server_id],
            "channel": [channel_id] if channel_id else [],
            "author": [message.author.id] if message.author else [],
            "people": list(self._people.groups_of(writer)),
            "tags": list(message.tags),
        }
        numbers = count()
        for rule in rules:
            by = ByCommand(rule.name) if isinstance(rule, CommandRule) else ByRule(next(numbers))
            is_certain = (
                rule.author is None and rule.people is None
            ) or BUNDLED not in message.tags
            # The tags of a bundle say nothing about any one person's lines in it.
            keys = facts if is_certain else ("server", "channel")
            asked = {key: globs for key in keys if (globs := getattr(rule, key)) is not None}
            if all(any(any_glob(globs, it) for it in facts[key]) for key, globs in asked.items()):
                yield Decision(rule.action, by, rule.debounce_seconds), is_certain
