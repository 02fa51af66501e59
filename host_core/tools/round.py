"""A round's state, and the view of it that a host tool is given."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from attrs import define, evolve, field, frozen

from host_core.history.posts import Position, Post
from host_core.history.turns import Turn, Wishes, wish
from host_core.speech.drafts import kept_private
from host_core.speech.prose import Speech
from host_core.tools.toolbox import Toolbox
from host_core.values import tokens
from host_core.values.content import Content, Image, Text, ToolResult, body_of
from host_core.values.errors import ToolError
from host_core.values.places import Place
from host_core.values.speech import Delivery, RoutingMode
from host_core.values.tools import Channels, Drafts


@define
class RoundState:
    turn: Turn
    number: int
    toolbox: Toolbox
    calls: int = 0
    wishes: Wishes = field(factory=Wishes)
    result_tokens: int = 0
    last_call: Position = (0, 0, 0)

    @property
    def prose_step(self) -> Post:
        """A blank post that stands where this round's prose does."""
        turn = self.turn
        return Post(
            kind="prose", text="", turn_id=turn.id, answering=turn.answering, round=self.number
        )

    def next_step(self, caller: Post | None) -> Post:
        self.calls += 1
        within = (caller.within or caller.call) if caller else None
        step = evolve(self.prose_step, call=self.calls, within=within)
        self.last_call = max(self.last_call, step.position)
        return step


@frozen
class RoundView:
    """Implements `Round` for one call."""

    channels: Channels
    _speech: Speech
    _state: RoundState
    _step: Post
    _call: Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

    @property
    def place(self) -> Place | None:
        return self._state.turn.place

    @property
    def mode(self) -> RoutingMode:
        return self._speech.mode

    @property
    def drafts(self) -> Drafts:
        return self._speech.drafts

    def resolve(self, target: str, server_id: str | None = None) -> Place:
        return self._speech.resolve(target, self.place, server_id)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        return await self._call(name, arguments)

    async def publish(self, place: Place, text: str) -> Delivery:
        if not text.strip():
            raise ToolError("there are no words to post")
        return await self._speech.poster.post(self._publication(text), place)

    async def resend(self, draft_id: str, place: Place, *, risk_repeat: bool = False) -> Delivery:
        draft = await self._speech.drafts.to_resend(draft_id, risk_repeat=risk_repeat)
        post = evolve(self._publication(draft.text), draft_id=draft.id)
        return await self._speech.poster.post(
            post, kept_private(draft, place), risk_repeat=risk_repeat
        )

    def fits(self, result: str | Sequence[Content]) -> bool:
        blocks, room = (
            [Text(result)] if isinstance(result, str) else result,
            self._state.result_tokens,
        )
        in_images = sum(tokens.in_block(block) for block in blocks if isinstance(block, Image))
        return tokens.in_foreign_text(body_of(blocks), room) + in_images <= room

    def keep_private(self) -> None:
        self._wish(is_private=True)

    def end_turn(self, wake_in_seconds: float | None = None) -> None:
        self._wish(ends_turn=True, wake_in_seconds=wake_in_seconds)

    def _wish(self, **changes: Any) -> None:
        state = self._state
        state.wishes = evolve(state.wishes, **changes)
        self._speech.store.submit(wish, state.turn.id, state.number, state.wishes)

    def _publication(self, text: str) -> Post:
        return evolve(self._step, kind="publish", text=text, silences=True)
