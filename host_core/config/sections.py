"""The tables of the configuration file, and what makes each valid."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, NewType
from urllib.parse import urlsplit

from attrs import field, frozen, validators

from host_core.values import capabilities
from host_core.values.inbound import WakeAction
from host_core.values.model import ModelSettings
from host_core.values.parsing import suggestion
from host_core.values.places import Destination, Place
from send_tool_specs import SendTool

Globs = NewType("Globs", tuple[str, ...])
"""Written as one pattern or as a list of them."""

_positive: Any = validators.gt(0)
_filled: Any = validators.min_len(1)


def any_glob(patterns: tuple[str, ...], value: str) -> bool:
    return any(pattern == value or fnmatchcase(value, pattern) for pattern in patterns)


@frozen(kw_only=True)
class Home:
    server: str
    channel: str
    thread: str | None = None

    @property
    def place(self) -> Place:
        return Place(Destination(self.server, self.channel), self.thread or None)


@frozen(kw_only=True)
class AgentSettings:
    name: str = field(default="agent", validator=_filled)
    system_prompt: str = ""
    data_dir: str = "data"
    home: Home | None = None
    max_rounds: int = field(default=50, validator=_positive)


@frozen(kw_only=True)
class PluginChoice:
    enable: tuple[str, ...] | None = None
    disable: tuple[str, ...] = ()


@frozen(kw_only=True)
class SpeechSettings:
    routing: str = "locus"
    narration: Literal["all", "final"] = "all"


@frozen(kw_only=True)
class ServerSettings:
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str | None = field(default=None, repr=False)
    env: Mapping[str, str] = field(factory=dict, repr=False)
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    family: str | None = None
    disable_quirks: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    allow_tools: Globs | None = None
    deny_tools: Globs = Globs(())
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
        if self.headers and urlsplit(self.url or "").scheme not in ("ws", "wss"):
            raise ValueError("`headers` need a ws:// or wss:// `url`")
        # A mistyped denial would deny nothing, silently.
        for key, names in ("allow", capabilities.matches), ("deny", capabilities.covers):
            for pattern in getattr(self, key):
                if not any(names(pattern, path) for path in capabilities.PATHS):
                    hint = suggestion(pattern, capabilities.PATHS)
                    raise ValueError(f"{pattern!r} in `{key}` names no capability{hint}")


def _check_url(text: str) -> None:
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        raise ValueError("`url` has an invalid host or port") from None
    if url.scheme not in ("tcp", "ws", "wss"):
        raise ValueError("`url` must start with tcp://, ws:// or wss://")
    if not url.hostname or (url.scheme == "tcp" and not port):
        raise ValueError("`url` needs a host, and for tcp:// a port")


@frozen(kw_only=True)
class WakeRule:
    action: WakeAction
    server: Globs | None = None
    channel: Globs | None = None
    author: Globs | None = None
    tags: Globs | None = None
    debounce_seconds: float = field(default=5, validator=_positive)


@frozen(kw_only=True)
class SendToolRule:
    name: str = field(validator=_filled)
    words: tuple[str, ...] = field(validator=_filled)
    silences: bool
    server: str = "*"

    @property
    def tool(self) -> SendTool:
        return SendTool(self.name, self.words, self.silences)


@frozen(kw_only=True)
class Sections:
    model: ModelSettings
    agent: AgentSettings = field(factory=AgentSettings)
    plugins: Mapping[str, Any] = field(factory=dict)
    speech: SpeechSettings = field(factory=SpeechSettings)
    servers: Mapping[str, ServerSettings] = field(factory=dict)
    wake: tuple[WakeRule, ...] = ()
    send_tools: tuple[SendToolRule, ...] = ()
