"""What differs between OpenAI's two APIs."""

from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

from attrs import frozen

from host_core import ModelReply, ModelRequest, ModelSettings
from host_core.providers import Rules


@frozen(kw_only=True)
class Dialect:
    """`options_after` reads a complaint, and returns the request options that would answer it."""

    path: str
    rules: Rules
    write_request: Callable[[ModelRequest, ModelSettings], dict[str, Any]]
    read_reply: Callable[[AsyncIterable[dict[str, Any]]], Awaitable[ModelReply]]
    options_after: Callable[[str, ModelSettings], dict[str, Any]]
