"""One typed method for each hook that the kernel calls while it runs.

Each method says which answers are valid, and what the result is if no plugin answers. How answers
are merged, and what happens when a plugin fails, is declared in `hookspecs.py`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args

from attrs import evolve, frozen

from host_core.plugins.catalog import Catalog
from host_core.plugins.manager import Answer, Report
from host_core.values.access import Act, Permission
from host_core.values.content import Block, Content, ToolCall, ToolResult
from host_core.values.events import Published, PublishedComplete
from host_core.values.history import Purpose
from host_core.values.inbound import Author, ByKernel, ByPlugin, Decider, Inbound, WakeAction
from host_core.values.places import Channel, Destination, Place, Privacy
from host_core.values.servers import Manifest, ServerInfo
from host_core.values.speech import (
    Carrier,
    Hold,
    Limits,
    Private,
    PublishWith,
    Routing,
    Say,
    Segment,
    SendOutcome,
)
from host_core.values.text import repair_surrogates

T = TypeVar("T")
_Check = Callable[[Any], object]


@frozen
class _Expected:
    """The answers that a hook allows. Calling it returns an answer, or raises if that is wrong."""

    description: str
    is_valid: Callable[[Any], bool]

    def __call__(self, answer: object) -> object:
        if not self.is_valid(answer):
            raise TypeError(
                f"{answer!r:.200} is not an answer that this hook may give. "
                f"Return {self.description}, or None for no opinion"
            )
        return answer


def _is(kind: Any, description: str) -> _Expected:
    return _Expected(description, lambda answer: isinstance(answer, kind))


_BOOL = _is(bool, "True or False")
_TEXT = _is(str, "a string")
_REASON = _is(str, "the reason as a string")
_WAKE_ACTION = _Expected('"now", "debounce", "never" or "drop"', get_args(WakeAction).__contains__)


class Hooks:
    """The kernel's way to ask plugins. No method raises because of a plugin."""

    def __init__(self, catalog: Catalog) -> None:
        self._manager = catalog.manager
        self._family_plugins = {family: plugin for family, (plugin, _) in catalog.families.items()}
        self._skipped: dict[str | None, frozenset[str]] = {}

    def read_manifest(self, server: ServerInfo, manifest: Manifest) -> Manifest:
        asked = {"server": server, "manifest": manifest}
        return self._value("mcpl_read_manifest", asked, _is(Manifest, "a Manifest"), manifest)

    def read_channel(self, server: ServerInfo, channel: Channel) -> tuple[Channel, bool]:
        """Returns the channel as the plugins read it, and whether one of them failed."""

        def is_valid(read: object) -> bool:
            return isinstance(read, Channel) and read.destination == channel.destination

        asked = {"server": server, "channel": channel}
        expected = _Expected("a Channel with the same server_id and id", is_valid)
        return self._value_and_failure("mcpl_read_channel", asked, expected, channel)

    def read_message(self, server: ServerInfo, message: Inbound) -> tuple[Inbound, bool]:
        """Returns the message as the plugins read it, and whether one of them failed."""

        def is_valid(read: object) -> bool:
            return (
                isinstance(read, Inbound)
                and read.server_id == server.id
                and _is_on(server, read.place, Place)
                and isinstance(read.author, Author | None)
                and isinstance(read.own_words, str | None)
                and all(isinstance(block, Content) for block in read.content)
                and all(map(is_valid, read.earlier))
            )

        asked = {"server": server, "message": message}
        description = (
            "an Inbound on the same server, whose place is a Place there, whose author is an "
            "Author, and whose content is Text, Image and Attachment blocks"
        )
        expected = _Expected(description, is_valid)
        return self._value_and_failure("mcpl_read_message", asked, expected, message)

    def find_channel(self, server: ServerInfo, message: Inbound) -> Channel | None:
        def is_valid(found: object) -> bool:
            wanted = message.place and message.place.destination
            return isinstance(found, Channel) and found.destination == wanted

        asked = {"server": server, "message": message}
        expected = _Expected("a Channel with the server and the id of message.place", is_valid)
        return self._value("mcpl_find_channel", asked, expected, None)

    def privacy(
        self, server: ServerInfo, channel: Channel, message: Inbound | None
    ) -> tuple[Privacy | None, bool]:
        """Returns what a plugin says about a channel, if any does, and whether one failed."""
        asked = {"server": server, "channel": channel, "message": message}
        return self._value_and_failure("mcpl_privacy", asked, _is(Privacy, "a Privacy"), None)

    def reads(
        self, server: ServerInfo, call: ToolCall
    ) -> Sequence[Place | Destination] | Literal["all"] | None:
        def is_valid(read: object) -> bool:
            if isinstance(read, list | tuple):
                return all(each and _is_on(server, each) for each in read)
            return read == "all"

        expected = _Expected('a list of Places or Destinations on this server, or "all"', is_valid)
        return self._value("mcpl_reads", {"server": server, "call": call}, expected, None)

    def rewrite_result(self, server: ServerInfo, call: ToolCall, result: ToolResult) -> ToolResult:
        def is_valid(content: object) -> bool:
            return isinstance(content, list | tuple) and all(
                isinstance(b, Content) for b in content
            )

        def with_content(content: Any) -> ToolResult:
            _Expected("a list of Text, Image and Attachment blocks", is_valid)(content)
            return evolve(result, content=tuple(content))

        asked = {"server": server, "call": call, "result": result}
        return self._value("mcpl_rewrite_result", asked, with_content, result)

    def ignores(self, server: ServerInfo, message: Inbound) -> bool:
        asked, skip = {"server": server, "message": message}, self._not_asked_about(server)
        answers = self._manager.dispatch("mcpl_ignore", asked, _BOOL, skip=skip)
        return any(answer.value for answer in answers)

    def wake(self, server: ServerInfo, message: Inbound) -> tuple[WakeAction, Decider]:
        """Returns the action, and who chose it. The default rules are in `builtin/waking.py`."""
        asked = {"server": server, "message": message}
        answer = self._ask("mcpl_wake", asked, _WAKE_ACTION)
        return (
            (answer.value, ByPlugin(answer.plugin)) if answer else ("now", ByKernel.NOBODY_DECIDED)
        )

    def rewrite_call(self, server: ServerInfo, call: ToolCall) -> ToolCall | str:
        """Returns the call to make, or a string that says why it cannot be made."""

        def with_arguments(arguments: Any) -> ToolCall:
            _is(Mapping, "a dict of the call's arguments")(arguments)
            return evolve(call, arguments=dict(arguments))

        asked = {"server": server, "call": call}
        return self._value("mcpl_rewrite_call", asked, with_arguments, call)

    def guard(self, server: ServerInfo | None, call: ToolCall) -> str | None:
        """Returns the reason to refuse a call, if there is one."""
        if (answer := self._ask("mcpl_guard", {"server": server, "call": call}, _REASON)) is None:
            return None
        reason: str = answer.value
        return reason if answer.failed else f"plugin {answer.plugin!r} refused it: {reason}"

    @property
    def has_permission_hooks(self) -> bool:
        return bool(self._manager.implementations("mcpl_permission"))

    def permissions(self, server: ServerInfo | None, act: Act) -> list[tuple[str, Permission]]:
        """Returns each plugin that has an opinion about an act, with its answer."""
        asked, skip = {"server": server, "act": act}, self._not_asked_about(server)
        expected = _is(Permission, "a Permission")
        answers = self._manager.dispatch("mcpl_permission", asked, expected, skip=skip)
        return [(answer.plugin, answer.value) for answer in answers]

    def route(self, segment: Segment) -> tuple[Routing, str]:
        """Returns the routing, and the plugin that chose it, by default `builtin/routing.py`."""
        if answer := self._ask("mcpl_route", {"segment": segment}, _ROUTING):
            return answer.value, answer.plugin
        reason = f"no plugin routes speech in the mode {segment.mode!r}"
        return Routing((Hold(segment.text, reason),), segment.pin), "kernel"

    def follow(self, server: ServerInfo, place: Place) -> Place | None:
        def is_valid(found: Place) -> bool:
            return _is_on(server, found, Place) and found.audience == place.audience

        expected = _Expected("a Place on the same server, with the same audience", is_valid)
        return self._value("mcpl_follow", {"server": server, "place": place}, expected, None)

    def rewrite(
        self,
        text: str,
        server: ServerInfo,
        where: Place | Destination | None,
        call: ToolCall | None,
    ) -> str | Hold:
        """Returns the words to post, or the reason to keep them as a draft."""
        answers = self._manager.dispatch(
            "mcpl_rewrite",
            {"text": text, "server": server, "where": where, "call": call},
            _TEXT,
            skip=self._not_asked_about(server),
            last=self._family_plugins.get(server.family or ""),
        )
        for answer in answers:
            if answer.failed:
                return Hold(text, answer.value)
            if not answer.value.strip():
                return Hold(text, f"plugin {answer.plugin!r} rewrote the words as blank text")
        return repair_surrogates(answers[-1].value) if answers else text

    def limits(self, server: ServerInfo, call: ToolCall | None) -> Limits | str:
        """Returns the limits, or a string that says why nothing may be sent."""
        asked = {"server": server, "call": call}
        return self._value("mcpl_limits", asked, _is(Limits, "a Limits"), Limits())

    def carry(
        self, server: ServerInfo, place: Place, text: str, reply_to: str | None
    ) -> Carrier | PublishWith | str | None:
        """Returns how to reach a place, or a string that says why it cannot be reached."""
        asked = {"server": server, "place": place, "text": text, "reply_to": reply_to}
        description = "a Carrier, a PublishWith, or a string that says why it cannot be reached"
        return self._value("mcpl_carry", asked, _is(Carrier | PublishWith | str, description), None)

    def aim(self, server: ServerInfo, call: ToolCall) -> Place | Destination | None:
        asked = {"server": server, "call": call}
        expected = _Expected("a Place or a Destination on this server", lambda a: _is_on(server, a))
        return self._value("mcpl_aim", asked, expected, None)

    def read_send(
        self, server: ServerInfo, call: ToolCall, result: ToolResult | None
    ) -> tuple[SendOutcome, str]:
        """Returns the outcome, and the name of the plugin that judged it."""

        def is_valid(outcome: object) -> bool:
            return (
                isinstance(outcome, SendOutcome)
                and outcome.posted in ("yes", "no", "maybe")
                and _is_on(server, outcome.where)
            )

        asked = {"server": server, "call": call, "result": result}
        description = 'a SendOutcome of "yes", "no" or "maybe", whose `where` is on this server'
        answer = self._ask("mcpl_read_send", asked, _Expected(description, is_valid))
        return (answer.value, answer.plugin) if answer else (SendOutcome("maybe"), "kernel")

    def retry_after(self, server: ServerInfo, error: str) -> float | None:
        expected = _Expected("0 or more seconds", lambda a: type(a) in (int, float) and a >= 0)
        return self._value("mcpl_retry_after", {"server": server, "error": error}, expected, None)

    def is_refusal(self, server: ServerInfo, error: str) -> bool:
        return self._value("mcpl_is_refusal", {"server": server, "error": error}, _BOOL, False)

    def may_stream(
        self, server: ServerInfo, place: Place, started: tuple[Destination, ...]
    ) -> bool:
        asked = {"server": server, "place": place, "started": started}
        return self._value("mcpl_may_stream", asked, _BOOL, True)

    def watch_stream(self, server: ServerInfo, event: Published | PublishedComplete) -> None:
        self._ask("mcpl_watch_stream", {"server": server, "event": event}, _is(object, "anything"))

    def give_up(self, server: ServerInfo, code: int, message: str) -> str | None:
        asked = {"server": server, "code": code, "message": message}
        is_unknown = not (server.name or server.family)
        answer = self._ask("mcpl_give_up", asked, _REASON, everyone=is_unknown)
        return answer.value if answer else None

    def render(self, block: Block, purpose: Purpose, report: Report) -> str:
        """Runs in worker threads, so the caller supplies a `report` that is safe there."""
        asked = {"block": block, "purpose": purpose}
        answers = self._manager.dispatch("mcpl_render", asked, _TEXT, report=report)
        return answers[-1].value if answers else ""

    def _value(self, hook: str, asked: Mapping[str, Any], expected: _Check, default: T) -> T:
        answer = self._ask(hook, asked, expected)
        return answer.value if answer else default

    def _value_and_failure(
        self, hook: str, asked: Mapping[str, Any], expected: _Expected, default: T
    ) -> tuple[T, bool]:
        answer = self._ask(hook, asked, expected)
        return (answer.value, answer.failed) if answer else (default, False)

    def _ask(
        self, hook: str, asked: Mapping[str, Any], expected: _Check, *, everyone: bool = False
    ) -> Answer | None:
        """Returns the answer that decides a hook, or None if no plugin answered."""
        skip = () if everyone or "server" not in asked else self._not_asked_about(asked["server"])
        answers = self._manager.dispatch(hook, asked, expected, skip=skip)
        return answers[-1] if answers else None

    def _not_asked_about(self, server: ServerInfo | None) -> frozenset[str]:
        """Returns the plugins that declare families, none of which is this server's."""
        family = server.family if server else None
        if family not in self._skipped:
            others = frozenset(self._family_plugins.values())
            self._skipped[family] = others - {self._family_plugins.get(family or "")}
        return self._skipped[family]


def _is_on(server: ServerInfo, where: object, kind: Any = Place | Destination) -> bool:
    """Whether an answer stays on the server that it was asked about."""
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


_ROUTING = _Expected(
    'a Routing of Say, Hold and Private steps, whose pin is a Place, "private" or "lost"',
    _is_routing,
)
