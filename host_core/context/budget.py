"""Shares out the model's context, in estimated tokens.

The message budget is the context, less the reply, the system prompt and the tools.
"""

import json
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import lru_cache
from typing import TypeAlias

from attrs import frozen

from host_core.values import tokens
from host_core.values.errors import HostError
from host_core.values.model import ModelReply, ModelRequest, ModelSettings, ToolSpec

SHRINK_FLOOR = 600
"""Neither a refusal nor a corrected estimate shrinks the message budget below this."""

REQUIRED_FOR_MESSAGES = 320
"""A context that leaves fewer tokens than this for messages is too small to use."""

RESERVE = 150
"""Tokens kept for what an API adds to a request, and for the notice of what was left out."""
LARGEST_CORRECTION = 3
USEFUL_NOTE_TOKENS = 200
"""A note that is clipped to less than this is mostly its frame and the hint at its end."""

_in_system_prompt = lru_cache(maxsize=16)(tokens.in_text)


class ContextTooSmall(HostError):
    """The system prompt and the tools leave too few tokens for messages."""


@frozen
class Shares:
    """The most tokens that each kind of item may take of a message budget of `total`.

    `asked` is what the notes and the messages being answered take. The shares are chosen so that
    the summaries and one exchange always fit beside those.
    """

    total: int
    asked: int = 0

    @property
    def most_asked(self) -> int:
        """The limit for the notes and the messages being answered, together."""
        return self.total * 85 // 100

    def for_notes(self, count: int) -> int:
        """Returns the limit for all the notes together. A small context gives them more."""
        return max(self.total // 8, min(count * USEFUL_NOTE_TOKENS, self.total // 3))

    @property
    def summaries(self) -> int:
        """The limit for all the summaries together."""
        return (self.total - self.asked) // 4

    @property
    def summary(self) -> int:
        """The limit for one summary."""
        return self.total // 12

    @property
    def message(self) -> int:
        """The limit for any other message, for a reply, and for that reply's results together."""
        return min(self.total // 4, (self.total - self.asked) * 3 // 10)


class Budget:
    """Works out the message budget for one model, and corrects it from the model's own counts."""

    def __init__(self, model: ModelSettings, key: str = "model") -> None:
        """`key` names the model's table in errors."""
        self._model = model
        self._key = key
        self._correction = 1.0
        self._tools: tuple[ToolSpec, ...] = ()
        self._in_tools = 0

    def fixed_cost(self, system: str, tools: Iterable[ToolSpec] = ()) -> int:
        """Returns the tokens that every request spends besides its messages.

        It raises `ContextTooSmall` if too few are left.
        """
        tools, whole, reply = tuple(tools), self.context_tokens, self.max_output_tokens
        in_system, in_specs = _in_system_prompt(system), self._size_of(tools) if tools else 0
        fixed = in_system + in_specs + RESERVE
        if whole - reply - fixed < REQUIRED_FOR_MESSAGES:
            raise ContextTooSmall(
                f"{self._key}.context_tokens is {whole}, and that cannot hold the system prompt "
                f"(about {in_system} tokens), {len(tools)} tools (about {in_specs}), "
                f"{self._key}.max_output_tokens ({reply}) and {REQUIRED_FOR_MESSAGES + RESERVE} "
                "for messages. Raise it, shorten the prompt, or offer fewer tools"
            )
        return fixed

    def for_instructions(self, fixed: int) -> int:
        """Returns how much servers' instructions may take, given the `fixed_cost` without them.

        It ignores the correction, since a change to the system prompt costs the provider's cache.
        """
        return max(self.context_tokens - self.max_output_tokens - fixed - SHRINK_FLOOR, 0) // 8

    def for_messages(self, fixed: int) -> int:
        """Returns the message budget, given the `fixed_cost`."""
        for_the_request = self.context_tokens - self.max_output_tokens
        least = min(SHRINK_FLOOR, for_the_request - fixed)
        return max(int(for_the_request / self._correction) - fixed, least)

    def calibrate(self, estimated: int, counted: int) -> None:
        """Shrinks later budgets if the API counted more tokens than were estimated.

        A lower count never enlarges them beyond the estimate, because the next message may be
        denser.
        """
        if counted:
            self._correction = min(max(counted / estimated, 1), LARGEST_CORRECTION)

    @property
    def max_output_tokens(self) -> int:
        return self._model.max_output_tokens

    @property
    def context_tokens(self) -> int:
        return self._model.context_tokens

    def _size_of(self, tools: tuple[ToolSpec, ...]) -> int:
        if tools != self._tools:
            self._tools, self._in_tools = tools, in_tools(tools)
        return self._in_tools


Ask: TypeAlias = Callable[[ModelRequest], Awaitable[ModelReply]]


@frozen(kw_only=True)
class ChosenModel:
    """The model that a request is built for. `ask` sends it one request, and never retries.

    `left_out` names the tools that its API does not accept.
    """

    label: str
    is_fallback: bool
    settings: ModelSettings
    budget: Budget
    ask: Ask
    left_out: Collection[str]


def in_tools(tools: Iterable[ToolSpec]) -> int:
    """Estimates the tokens that offering these tools takes."""
    return sum(map(_in_tool, tools))


def _in_tool(tool: ToolSpec) -> int:
    schema = json.dumps(tool.input_schema, ensure_ascii=False, default=str)
    return tokens.PER_CALL + tokens.in_text(f"{tool.name} {tool.description} {schema}")
