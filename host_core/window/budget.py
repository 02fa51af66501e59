"""How the model's context is shared out."""

import json
from collections.abc import Iterable
from functools import lru_cache

from attrs import frozen

from host_core.values import tokens
from host_core.values.errors import HostError
from host_core.values.model import ModelSettings, ToolSpec

LEAST_ROOM = 600
RESERVE = 150
"""For what an API adds to a request, and for the notice that stands for what was cut."""
LARGEST_CORRECTION = 3

_in_lasting_text = lru_cache(maxsize=16)(tokens.in_text)


class NoRoom(HostError):
    """The system prompt and the tools leave none for messages."""


@frozen
class Shares:
    """The most that each thing may take of `room`. The messages being answered took `asked`.

    The summaries and one exchange always fit beside those, with some to spare.
    """

    room: int
    asked: int = 0

    @property
    def answered(self) -> int:
        return self.room * 85 // 100

    @property
    def summaries(self) -> int:
        return (self.room - self.asked) // 4

    @property
    def summary(self) -> int:
        return self.room // 12

    @property
    def message(self) -> int:
        """A round's reply may take as much, and so may its results together."""
        return min(self.room // 4, (self.room - self.asked) * 3 // 10)


class Budget:
    def __init__(self, model: ModelSettings) -> None:
        self.model = model
        self._correction = 1.0
        self._tools: tuple[ToolSpec, ...] = ()
        self._in_tools = 0

    def taken_by(self, system: str, tools: Iterable[ToolSpec] = ()) -> int:
        """Raises `NoRoom` if they leave too little for messages."""
        tools, whole, reply = tuple(tools), self.model.context_tokens, self.model.max_output_tokens
        in_system, in_tools = _in_lasting_text(system), self._size_of(tools) if tools else 0
        taken = in_system + in_tools + RESERVE
        if whole - reply - taken < LEAST_ROOM:
            raise NoRoom(
                f"model.context_tokens is {whole}, and that cannot hold the system prompt (about "
                f"{in_system} tokens), {len(tools)} tools (about {in_tools}), "
                f"model.max_output_tokens ({reply}) and {LEAST_ROOM + RESERVE} for messages. "
                "Raise it, shorten the prompt, or offer fewer tools"
            )
        return taken

    def room(self, taken: int) -> int:
        """The estimated tokens that are left for messages."""
        for_the_prompt = self.model.context_tokens - self.model.max_output_tokens
        return max(int(for_the_prompt / self._correction) - taken, LEAST_ROOM)

    def learn(self, estimated: int, counted: int) -> None:
        """It never trusts in less than the estimate: the next message may be denser."""
        if counted:
            self._correction = min(max(counted / estimated, 1), LARGEST_CORRECTION)

    def _size_of(self, tools: tuple[ToolSpec, ...]) -> int:
        if tools != self._tools:
            self._tools, self._in_tools = tools, sum(map(_in_tool, tools))
        return self._in_tools


def _in_tool(tool: ToolSpec) -> int:
    schema = json.dumps(tool.input_schema, ensure_ascii=False, default=str)
    return tokens.PER_CALL + tokens.in_text(f"{tool.name} {tool.description} {schema}")
