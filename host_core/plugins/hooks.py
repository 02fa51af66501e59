"""One typed method for each hook that is asked while the host runs, with its failure policy."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

from attrs import frozen

from host_core.plugins.catalog import Catalog
from host_core.plugins.manager import Implementation
from host_core.values.content import Content, ToolCall, ToolResult
from host_core.values.events import Published, PublishedComplete
from host_core.values.inbound import Author, Inbound, WakeAction
from host_core.values.limits import Limits
from host_core.values.places import Channel, Destination, Place
from host_core.values.servers import Manifest, ServerInfo
from host_core.values.speech import (
    Carrier,
    Hold,
    Private,
    PublishWith,
    Routing,
    Say,
    Segment,
    SendOutcome,
)

Check = Callable[[Any], bool]

_is_action: Check = get_args(WakeAction).__contains__


@frozen
class Failure:
    """Stands in for the answer of a plugin that raised, or answered nonsense."""

    message: str


class Hooks:
    def __init__(self, catalog: Catalog) -> None:
        self._manager = catalog.manager
        self._families: dict[str, set[str]] = {}
        for plugin, family in catalog.families.values():
            self._families.setdefault(plugin, set()).add(family.name)

    def read_manifest(self, server: ServerInfo, manifest: Manifest) -> Manifest:
        read = self._chain("mcpl_read_manifest", _is(Manifest), server, "manifest", manifest)
        return read or manifest

    def read_channel(self, server: ServerInfo, channel: Channel) -> Channel:
        def valid(read: object) -> bool:
            return isinstance(read, Channel) and read.destination == channel.destination

        return self._chain("mcpl_read_channel", valid, server, "channel", channel) or channel

    def read_message(self, server: ServerInfo, message: Inbound) -> Inbound | None:
        """None if a plugin failed."""

        def valid(read: object) -> bool:
            return (
                isinstance(read, Inbound)
                and read.server_id == server.id
                and _is_on(server, read.place, Place)
                and isinstance(read.author, Author | None)
                and all(isinstance(block, Content) for block in read.content)
            )

        read: Inbound | None = self._chain("mcpl_read_message", valid, server, "message", message)
        return read

    def find_channel(self, server: ServerInfo, message: Inbound) -> Channel | None:
        def valid(found: object) -> bool:
            wanted = message.place and message.place.destination
            return isinstance(found, Channel) and found.destination == wanted

        answers = self._ask("mcpl_find_channel", valid, server=server, message=message)
        return next((found for _, found in answers if isinstance(found, Channel)), None)

    def wake(self, server: ServerInfo, message: Inbound) -> tuple[WakeAction, str]:
        """The action, and who chose it."""
        for plugin, action in self._ask("mcpl_wake", _is_action, server=server, message=message):
            if not isinstance(action, Failure):
                return action, f"plugin {plugin}"
        return "now", "kernel"

    def guard(self, server: ServerInfo | None, call: ToolCall) -> str | None:
        """The reason for refusing a call."""
        for plugin, reason in self._ask("mcpl_guard", _is(str), server=server, call=call):
            if isinstance(reason, Failure):
                return reason.message
            return f"plugin {plugin!r} refused it: {reason}"
        return None

    def route(self, segment: Segment) -> tuple[Routing, str]:
        """The routing, and who chose it."""
        plugin, routing = next(
            self._ask("mcpl_route", _is_routing, segment=segment),
            ("kernel", Failure(f"no plugin routes speech in the mode {segment.mode!r}")),
        )
        if isinstance(routing, Failure):
            return Routing((Hold(segment.text, routing.message),), segment.pin), plugin
        return routing, plugin

    def follow(self, server: ServerInfo, place: Place) -> Place | None:
        def valid(found: Place) -> bool:
            return _is_on(server, found, Place) and found.audience == place.audience

        found = self._first("mcpl_follow", valid, server=server, place=place)
        return found if isinstance(found, Place) else None

    def limits(self, server: ServerInfo, call: ToolCall | None) -> Limits | Failure:
        found = self._first("mcpl_limits", _is(Limits), server=server, call=call)
        return found if isinstance(found, Limits | Failure) else Limits()

    def carry(
        self, server: ServerInfo, place: Place, text: str, reply_to: str | None
    ) -> Carrier | PublishWith | str | None:
        """A string says why the place cannot be reached."""
        asked = {"server": server, "place": place, "text": text, "reply_to": reply_to}
        found: Carrier | PublishWith | str | Failure | None = self._first(
            "mcpl_carry", _is(Carrier | PublishWith | str), **asked
        )
        return found.message if isinstance(found, Failure) else found

    def aim(self, server: ServerInfo, call: ToolCall) -> Place | Destination | None:
        aim = self._first("mcpl_aim", lambda aim: _is_on(server, aim), server=server, call=call)
        return aim if isinstance(aim, Place | Destination) else None

    def read_send(
        self, server: ServerInfo, call: ToolCall, result: ToolResult | None
    ) -> tuple[SendOutcome, str]:
        """The outcome, and who read it."""

        def valid(outcome: object) -> bool:
            return (
                isinstance(outcome, SendOutcome)
                and outcome.posted in ("yes", "no", "maybe")
                and _is_on(server, outcome.where)
            )

        answers = self._ask("mcpl_read_send", valid, server=server, call=call, result=result)
        plugin, outcome = next(answers, ("kernel", None))
        return (outcome if isinstance(outcome, SendOutcome) else SendOutcome("maybe")), plugin

    def may_stream(
        self, server: ServerInfo, place: Place, started: tuple[Destination, ...]
    ) -> bool:
        answers = self._ask(
            "mcpl_may_stream", _is(bool), server=server, place=place, started=started
        )
        return all(answer is True for _, answer in answers)

    def watch_stream(self, server: ServerInfo, event: Published | PublishedComplete) -> None:
        for each in self._concerned("mcpl_watch_stream", server):
            answer = self._call(each, lambda _: True, {"server": server, "event": event})
            if isinstance(answer, Failure):
                self._manager.detach(each)

    def give_up(self, server: ServerInfo, code: int, message: str) -> str | None:
        is_known = bool(server.name or server.family)
        for each in self._concerned("mcpl_give_up", server, about_a_server=is_known):
            asked = {"server": server, "code": code, "message": message}
            if isinstance(reason := self._call(each, _is(str), asked), str):
                return reason
        return None

    def _first(self, hook: str, valid: Check, **arguments: Any) -> Any:
        return next((answer for _, answer in self._ask(hook, valid, **arguments)), None)

    def _ask(self, hook: str, valid: Check, **arguments: Any) -> Iterator[tuple[str, Any]]:
        """Each plugin's answer or `Failure`, lazily, so that the caller may stop at the first."""
        for each in self._concerned(hook, arguments.get("server"), "server" in arguments):
            if (answer := self._call(each, valid, arguments)) is not None:
                yield each.plugin, answer

    def _chain(self, hook: str, valid: Check, server: ServerInfo, name: str, value: Any) -> Any:
        """Passes a value through each plugin in turn. None if one fails."""
        for each in self._concerned(hook, server):
            answer = self._call(each, valid, {"server": server, name: value})
            if isinstance(answer, Failure):
                return None
            value = answer or value
        return value

    def _concerned(
        self, hook: str, server: ServerInfo | None, about_a_server: bool = True
    ) -> list[Implementation]:
        family = server.family if server else None
        return [
            each
            for each in self._manager.implementations(hook)
            if not about_a_server or family in self._families.get(each.plugin, {family})
        ]

    def _call(self, implementation: Implementation, valid: Check, arguments: Any) -> Any:
        try:
            return self._manager.ask(implementation, valid, arguments)
        except Exception as error:
            return Failure(self._manager.report(implementation.plugin, implementation.hook, error))


def _is(kind: Any) -> Check:
    return lambda answer: isinstance(answer, kind)


def _is_on(server: ServerInfo, where: object, kind: Any = Place | Destination) -> bool:
    return where is None or (isinstance(where, kind) and where.server_id == server.id)


def _is_routing(routing: object) -> bool:
    return (
        isinstance(routing, Routing)
        and (isinstance(routing.pin, Place) or routing.pin in ("private", "lost", None))
        and all(
            isinstance(step, Say | Hold | Private)
            and isinstance(step.text, str)
            and (not isinstance(step, Hold) or isinstance(step.reason, str))
            and (not isinstance(step, Say) or isinstance(step.place, Place))
            for step in routing.steps
        )
    )
