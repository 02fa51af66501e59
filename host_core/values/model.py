"""What passes between the kernel and a model provider."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from attrs import field, frozen, validators

from host_core.values.content import Block, Text, Thinking, ToolCall


@frozen(kw_only=True)
class ModelSettings:
    """The `[model]` table. `options` are further fields for the provider's request."""

    provider: str
    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    context_tokens: int = field(default=100_000, validator=validators.gt(0))
    max_output_tokens: int = field(default=4000, validator=validators.gt(0))
    timeout_seconds: float = field(default=600, validator=validators.gt(0))
    options: Mapping[str, Any] = field(factory=dict)


@frozen
class Message:
    """Roles alternate, and none is empty. A user message starts with its tool results, if any.

    A user message holds `ToolResult`, `Text` and `Image`, and so does a result, less results.
    An assistant message holds `Thinking`, `Text` and `ToolCall`.
    """

    role: Literal["user", "assistant"]
    content: tuple[Block, ...]


@frozen
class ToolSpec:
    """A tool as the model is offered it. `name` matches `[a-zA-Z0-9_-]{1,64}`."""

    name: str
    description: str
    input_schema: Mapping[str, Any]


@frozen(kw_only=True)
class ModelRequest:
    """Only a `round` has tools or is posted. The others may be asked for while a round is.

    A `server` may ask for fewer `max_output_tokens` than the settings allow.
    """

    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    purpose: Literal["round", "summary", "server", "check"] = "round"
    max_output_tokens: int | None = None


@frozen(kw_only=True)
class Usage:
    """`input_tokens` is the whole prompt, including what was read from or written to a cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@frozen
class ModelReply:
    """One whole round. It is `truncated` if the limit on output tokens ended it."""

    content: tuple[Text | Thinking | ToolCall, ...] = ()
    usage: Usage = field(factory=Usage, kw_only=True)
    truncated: bool = field(default=False, kw_only=True)


class Model(Protocol):
    async def respond(self, request: ModelRequest) -> ModelReply:
        """Returns a finished round or raises `ModelError`. The kernel does the retrying."""


@frozen
class ModelProvider:
    """`open` is entered once, at start-up, and may raise `ConfigError`.

    `stanza` is the `[model]` table that `mcpl-host init` offers.
    """

    name: str
    open: Callable[[ModelSettings], AbstractAsyncContextManager[Model]]
    stanza: str = field(default="", validator=validators.instance_of(str), kw_only=True)
