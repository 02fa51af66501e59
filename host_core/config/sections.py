"""The tables of the configuration file, and what makes each valid."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import tzinfo
from fnmatch import fnmatchcase
from importlib.util import find_spec
from typing import Any, Literal, NewType
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from attrs import field, frozen, validators

from host_core.values import capabilities
from host_core.values.access import DESTRUCTIVE, PermissionAction
from host_core.values.addresses import mcpl_address
from host_core.values.inbound import WakeAction
from host_core.values.model import ModelSettings
from host_core.values.parsing import suggestion
from host_core.values.places import Destination, Place
from send_tool_specs import SendTool

Globs = NewType("Globs", tuple[str, ...])
"""Glob patterns. The file may give one pattern or a list of them."""

CLASS = "class:"
"""The prefix of a tool class among patterns for tools, as in `class:shell`."""

_positive: Any = validators.gt(0)
_not_negative: Any = validators.ge(0)
_not_empty: Any = validators.min_len(1)


def any_glob(patterns: tuple[str, ...], value: str) -> bool:
    return any(pattern == value or fnmatchcase(value, pattern) for pattern in patterns)


@frozen(kw_only=True)
class PlaceSetting:
    """A place in the settings: `agent.home` or `agent.alerts`."""

    server: str
    channel: str
    thread: str | None = None

    @property
    def place(self) -> Place:
        return Place(Destination(self.server, self.channel), self.thread or None)


@frozen(kw_only=True)
class AgentSettings:
    """The `[agent]` table."""

    name: str = field(default="agent", validator=_not_empty)
    system_prompt: str = ""
    data_dir: str = "data"
    home: PlaceSetting | None = None
    max_rounds: int = field(default=50, validator=_positive)
    max_turn_seconds: float = field(default=1800, validator=_positive)
    max_concurrent_turns: int = field(default=1, validator=_positive)
    max_tokens_per_day: int | None = field(default=None, validator=validators.optional(_positive))
    max_cost_per_day: float | None = field(default=None, validator=validators.optional(_positive))
    max_turns_per_person: int | None = field(default=None, validator=validators.optional(_positive))
    approval_seconds: float = field(default=24 * 3600, validator=[_positive, validators.le(1e8)])
    max_bot_turns: int = field(default=6, validator=_not_negative)
    max_own_turns: int = field(default=6, validator=_not_negative)
    alerts: PlaceSetting | None = None
    outage_reply: str = ""
    timezone: str | None = None

    def __attrs_post_init__(self) -> None:
        try:
            _ = self.zone
        except (KeyError, ValueError, OSError):
            hint = suggestion(self.timezone or "", available_timezones(), list_all=False)
            raise ValueError(
                f"`timezone` takes a name such as Europe/Oslo, and this system has no time zone "
                f"{self.timezone!r}{hint}"
            ) from None

    @property
    def zone(self) -> tzinfo | None:
        """The agent's time zone, or None for the system's."""
        return None if self.timezone is None else ZoneInfo(self.timezone)


@frozen(kw_only=True)
class ModelTable(ModelSettings):
    """The `[model]` table: the first model's settings, and the models that take over from it."""

    fallbacks: tuple[ModelSettings, ...] = ()
    cooldown_seconds: float = field(default=30, validator=_positive)


@frozen(kw_only=True)
class PluginChoice:
    """The keys of `[plugins]` that choose the plugins."""

    enable: tuple[str, ...] | None = None
    disable: tuple[str, ...] = ()


@frozen(kw_only=True)
class SpeechSettings:
    """The `[speech]` table."""

    routing: str = "locus"
    narration: Literal["all", "final"] = "all"
    outbox_seconds: float = field(default=6 * 3600, validator=_positive)


@frozen(kw_only=True)
class Narrowing:
    """A `[[servers.NAME.narrow]]` rule, which denies capabilities in some channels only."""

    deny: tuple[str, ...] = field(validator=_not_empty)
    channels: Globs = Globs(("*",))
    except_channels: Globs = Globs(())

    def __attrs_post_init__(self) -> None:
        by_channel = [path for path in capabilities.PATHS if path.startswith("channels.")]
        _check_paths("deny", self.deny, capabilities.covers, by_channel)

    def denies(self, capability: str, channel_id: str | None) -> bool:
        """Whether the rule applies.

        It applies to an unknown channel, which could be any channel.
        """
        return any(capabilities.covers(pattern, capability) for pattern in self.deny) and (
            channel_id is None
            or (
                any_glob(self.channels, channel_id)
                and not any_glob(self.except_channels, channel_id)
            )
        )


@frozen(kw_only=True)
class ServerSettings:
    """A `[servers.NAME]` table."""

    command: tuple[str, ...] = field(default=(), repr=False)
    url: str | None = field(default=None, repr=False)
    env: Mapping[str, str] = field(factory=dict, repr=False)
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    family: str | None = None
    disable_quirks: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    narrow: tuple[Narrowing, ...] = ()
    allow_tools: Globs | None = None
    deny_tools: Globs = Globs(())
    tool_classes: Mapping[str, tuple[str, ...]] = field(factory=dict)
    max_channels: int = field(default=20_000, validator=_positive)
    max_waiting: int = field(default=10_000, validator=_positive)
    request_seconds: float = field(default=30, validator=_positive)
    tool_seconds: float = field(default=120, validator=_positive)
    reconnect_seconds: float = field(default=0.5, validator=_positive)

    def __attrs_post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url:
            _check_url(self.url)
        if self.env and not self.command:
            raise ValueError("`env` needs a `command`")
        if self.headers and urlsplit(self.url or "").scheme in ("", "tcp"):
            raise ValueError("`headers` need a `url` for a WebSocket or for HTTP")
        # Refuse unknown names, because a misspelt denial would silently deny nothing.
        _check_paths("allow", self.allow, capabilities.matches, capabilities.PATHS)
        _check_paths("deny", self.deny, capabilities.covers, capabilities.PATHS)
        patterns = *(self.allow_tools or ()), *self.deny_tools
        given = (each for classes in self.tool_classes.values() for each in classes)
        _check_classes((*classes_in(patterns), *given), capabilities.TOOL_CLASSES)


def classes_in(patterns: Iterable[str]) -> list[str]:
    """Returns the classes that some patterns for tools name."""
    return [each.removeprefix(CLASS) for each in patterns if each.startswith(CLASS)]


def _check_classes(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"there is no tool class {name!r}{suggestion(name, known)}")


def _check_paths(
    key: str, patterns: Iterable[str], names: Callable[[str, str], bool], paths: Collection[str]
) -> None:
    for pattern in patterns:
        if not any(names(pattern, path) for path in paths):
            hint = suggestion(pattern, paths)
            raise ValueError(f"{pattern!r} in `{key}` names no capability{hint}")


def _check_url(text: str) -> None:
    try:
        address = mcpl_address(text)
    except ValueError as error:
        raise ValueError(f"`url` {error}") from None
    try:
        url = urlsplit(address.transport if address else text)
        port = url.port
    except ValueError:
        raise ValueError("`url` has an invalid host or port") from None
    if url.scheme not in ("tcp", "ws", "wss", "http", "https"):
        raise ValueError(
            "`url` must start with mcpl://, wss://, ws://, https://, http:// or tcp://"
        )
    if not url.hostname or (url.scheme == "tcp" and not port):
        raise ValueError("`url` needs a host, and for tcp:// a port")
    if url.scheme.startswith("http") and not find_spec("mcp"):
        raise ValueError(
            "an HTTP `url` needs the extra `http`. In the clone: pip install '.[http]'"
        )


@frozen(kw_only=True)
class WakeRule:
    """A `[[wake]]` rule."""

    action: WakeAction
    server: Globs | None = None
    channel: Globs | None = None
    author: Globs | None = None
    people: Globs | None = None
    tags: Globs | None = None
    debounce_seconds: float = field(default=5, validator=_positive)


@frozen(kw_only=True)
class CommandRule(WakeRule):
    """A wake rule that a command adds. It is not in the file, so it has a name and no number."""

    name: str


@frozen(kw_only=True)
class SendToolRule:
    """A `[[send_tools]]` rule, with which the operator declares a send tool."""

    name: str = field(validator=_not_empty)
    words: tuple[str, ...] = field(validator=_not_empty)
    silences: bool
    server: str = "*"

    @property
    def tool(self) -> SendTool:
        return SendTool(self.name, self.words, self.silences)


@frozen(kw_only=True)
class PrivacySettings:
    """The `[privacy]` table."""

    isolate_private_rooms: bool = False
    erase_deleted_messages: bool = False
    keep_days: float | None = field(
        default=None, validator=validators.optional([validators.ge(1), validators.le(36_500)])
    )


@frozen(kw_only=True)
class CircleRule:
    """A `[[circles]]` rule. `reads` has names of circles, or "*" for all."""

    name: str
    server: Globs | None = None
    channel: Globs | None = None
    reads: Globs = Globs(())

    def __attrs_post_init__(self) -> None:
        if self.name.strip() in ("", "*"):
            raise ValueError(f"a circle cannot have the `name` {self.name!r}")


@frozen(kw_only=True)
class ReadToolRule:
    """A `[[read_tools]]` rule, with which the operator says what a server's tools can reveal.

    `argument` is the one that holds a channel's id. A tool with none `reads` all or nothing.
    """

    name: Globs
    server: Globs = Globs(("*",))
    argument: str | None = None
    reads: Literal["all", "nothing"] | None = None

    def __attrs_post_init__(self) -> None:
        if (self.argument is None) == (self.reads is None):
            raise ValueError("give either `argument` or `reads`")


@frozen(kw_only=True)
class Member:
    """An entry in a group of `[people]`. `author` has exact ids, or "*" for all on the server."""

    server: str = field(validator=_not_empty)
    author: Globs = field(validator=_not_empty)


@frozen(kw_only=True)
class PermissionRule:
    """A `[[permissions]]` rule. `people` has names of groups."""

    action: PermissionAction
    tools: Globs | None = None
    people: Globs | None = None
    elsewhere: bool | None = None

    def __attrs_post_init__(self) -> None:
        _check_classes(classes_in(self.tools or ()), {*capabilities.TOOL_CLASSES, DESTRUCTIVE})


@frozen(kw_only=True)
class Sections:
    """The whole file."""

    model: ModelTable
    agent: AgentSettings = field(factory=AgentSettings)
    plugins: Mapping[str, Any] = field(factory=dict)
    speech: SpeechSettings = field(factory=SpeechSettings)
    servers: Mapping[str, ServerSettings] = field(factory=dict)
    wake: tuple[WakeRule, ...] = ()
    send_tools: tuple[SendToolRule, ...] = ()
    privacy: PrivacySettings = field(factory=PrivacySettings)
    circles: tuple[CircleRule, ...] = ()
    read_tools: tuple[ReadToolRule, ...] = ()
    people: Mapping[str, tuple[Member, ...]] = field(factory=dict)
    permissions: tuple[PermissionRule, ...] = ()
