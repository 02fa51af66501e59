"""What differs between OpenAI's two APIs."""

from collections.abc import AsyncIterable, Awaitable, Callable

from attrs import frozen

from host_core import ModelReply, ModelRequest, ModelSettings
from mcpl_host_openai.history import Rules
from mcpl_host_openai.wire import Json


@frozen(kw_only=True)
class Dialect:
    """`options_after` reads a complaint, and returns the request options that would answer it."""

    path: str
    rules: Rules
    write_request: Callable[[ModelRequest, ModelSettings], Json]
    read_reply: Callable[[AsyncIterable[Json]], Awaitable[ModelReply]]
    options_after: Callable[[str, ModelSettings], Json]
