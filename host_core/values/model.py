"""The values that pass between the kernel and a model provider."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from attrs import field, frozen, validators

from host_core.values.content import Block, ReplyBlock

TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"
"""The tool names that model APIs accept."""


_amount: Any = validators.and_(validators.ge(0), validators.lt(math.inf))


@frozen(kw_only=True)
class Price:
    """What a million tokens cost. Tokens read from or written to the cache default to `input`."""

    input: float = field(validator=_amount)
    output: float = field(validator=_amount)
    cached_input: float | None = field(default=None, validator=validators.optional(_amount))
    cache_write: float | None = field(default=None, validator=validators.optional(_amount))

    def of(self, usage: "Usage") -> float:
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        amounts = (
            (max(usage.input_tokens - read - written, 0), self.input),
            (read, self.input if self.cached_input is None else self.cached_input),
            (written, self.input if self.cache_write is None else self.cache_write),
            (usage.output_tokens, self.output),
        )
        return sum(tokens * price for tokens, price in amounts) / 1e6


@frozen(kw_only=True)
class ModelSettings:
    """The `[model]` table, or one of its fallbacks.

    `options` are further fields for the provider's request. The kernel applies `timeout_seconds`
    to a whole request. The provider applies `idle_seconds`, since only it sees the stream.
    `api` chooses among a provider's APIs, and the provider checks it.
    """

    provider: str
    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    context_tokens: int = field(default=100_000, validator=validators.gt(0))
    max_output_tokens: int = field(default=4000, validator=validators.gt(0))
    timeout_seconds: float = field(default=600, validator=validators.gt(0))
    options: Mapping[str, Any] = field(factory=dict)
    idle_seconds: float = field(default=120, validator=validators.gt(0))
    api: str | None = None
    price: Price | None = None


@frozen
class Message:
    """One message of a request. Roles alternate, and no message is empty.

    A user message holds `ToolResult` blocks first, and then `Text` and `Image` blocks. A result
    holds `Text` and `Image`. An assistant message holds `Thinking`, `Text` and `ToolCall`.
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
    """One request to the model.

    Only the reply to a `round` is posted, and only its calls are made. Requests for other purposes
    can run at the same time as a round. A `check` or a `probe` holds no stored message, and only
    tests whether the model answers: the first for `mcpl-host check`, and the second after a
    failure. When a server borrows the model, it may ask for fewer `max_output_tokens` than the
    settings allow.
    """

    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    purpose: Literal["round", "summary", "server", "check", "probe"] = "round"
    max_output_tokens: int | None = None


@frozen(kw_only=True)
class Usage:
    """Token counts. `input_tokens` is the whole prompt, including cache reads and writes."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@frozen
class ModelReply:
    """The model's whole reply. It is `truncated` if the limit on output tokens cut it off.

    `warning` is for the operator: something that they should fix, although the reply can be used.
    """

    content: tuple[ReplyBlock, ...] = ()
    usage: Usage = field(factory=Usage, kw_only=True)
    truncated: bool = field(default=False, kw_only=True)
    warning: str = field(default="", kw_only=True)


class Model(Protocol):
    """A connection to a model, as a provider opens it."""

    async def respond(self, request: ModelRequest) -> ModelReply:
        """Returns the whole reply, or raises `ModelError`. The kernel does any retrying."""


@frozen
class ModelProvider:
    """A value for the setting `model.provider`.

    The host enters `open` for each model that names this provider, at start-up and when a reload
    changes that model. It may raise `ConfigError`. `stanza` is the text of the `[model]` table that
    `mcpl-host init` writes.
    """

    name: str
    open: Callable[[ModelSettings], AbstractAsyncContextManager[Model]]
    stanza: str = field(default="", validator=validators.instance_of(str), kw_only=True)
