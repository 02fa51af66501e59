"""Corrects a model that makes no progress, and stops its turn if that does not help.

A reply is unusable if it ends in the middle of its reasoning, or has a tool call written as text. A
round makes no progress if its reply is unusable, or only repeats calls whose results it has seen.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

from attrs import evolve

from host_core.store import codec, turns
from host_core.store.database import Db, Store
from host_core.store.turns import Turn
from host_core.values.content import Text, ToolCall, ToolResult, calls_in, text_of
from host_core.values.model import ModelReply
from host_core.values.replies import (
    as_reasoning,
    has_call_as_text,
    lacks_closing_tag,
    lacks_opening_tag,
    reasoning_in,
)

MAX_CUT_OFF_ROUNDS = 2
"""So many unusable replies in a row stop a turn, if the length limit cut off the last one."""

MAX_UNUSABLE_ROUNDS = 3
"""So many unusable replies in a row stop a turn, whatever their faults."""

REPLIES_TO_COMPARE = 5
"""How many of the latest replies are read to learn how a model marks its reasoning."""

MAX_REPEATS = 9
"""So many rounds in a row that only repeat calls stop a turn."""

NOTICE_AT_REPEATS = (2, 6)
"""The numbers of such rounds at which the model is told that it is repeating itself."""

_CUT_OFF = (
    "Your last reply reached the length limit before it had any answer, so nothing was posted. "
    "Think briefly this time, and then answer."
)
_UNCLOSED = (
    "You never closed your reasoning, so nothing was posted. Close it, and then write your answer."
)
_CALL_AS_TEXT = (
    "You wrote a tool call as text. It was not run, and none of that text was posted. Make a real "
    "tool call, or answer without one."
)
_REPEATING = (
    "You keep making the same calls and getting the same results. Do something else, or answer "
    "now with what you have. If you go on repeating them, this turn will be stopped."
)


class TurnStopped(Exception):
    """The turn has reached one of the host's limits."""


class Corrections:
    """Watches the rounds of one turn. Its methods tell the model, or raise `TurnStopped`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._answering = 0
        self._seen: set[bytes] = set()
        self._repeats = 0

    async def with_untagged_reasoning_apart(self, reply: ModelReply, model: str) -> ModelReply:
        """Takes a cut-off reply as reasoning, if this model reasons with no opening tag.

        The reply was then cut off before the closing tag, so nothing in it shows what it is.
        """
        if reply.truncated and reply.content and all(isinstance(b, Text) for b in reply.content):
            latest = await self._store.run(turns.latest_replies, REPLIES_TO_COMPARE)
            whole = [each for each in latest if each.model == model and not each.is_cut_off]
            if whole and all(lacks_opening_tag(reasoning_in(each.content)) for each in whole):
                return evolve(reply, content=(as_reasoning(text_of(reply.content)),))
        return reply

    async def correct_reply(self, turn: Turn, reply: ModelReply, tools: Collection[str]) -> bool:
        """Returns whether the latest reply is unusable, so that the model needs another round.

        The earlier rounds are read from the store, so a restart does not reset their count.
        """
        if not (notice := _notice_for(reply, tools)):
            return False
        in_a_row = await self._store.run(_unusable_in_a_row, turn, tools)
        if notice is _CUT_OFF and in_a_row >= MAX_CUT_OFF_ROUNDS:
            raise TurnStopped(
                "the model reached model.max_output_tokens again before it wrote any answer. Raise "
                "that limit, or have the model reason less"
            )
        if in_a_row >= MAX_UNUSABLE_ROUNDS:
            fault = (
                "left its reasoning open" if notice is _UNCLOSED else "wrote a tool call as text"
            )
            raise TurnStopped(
                f"the model {fault} {in_a_row} times in a row. Check that its server has the right "
                "chat template, and has tool calling switched on"
            )
        self._store.submit(turns.put_notice, turn.id, "unusable", notice)
        return True

    def count_repeats(self, turn: Turn, calls: Sequence[tuple[ToolCall, ToolResult]]) -> None:
        """Counts the rounds in a row whose calls and results were all seen before in the turn.

        A new message in the turn starts the count again.
        """
        if turn.answering != self._answering:
            self._answering, self._seen = turn.answering, set()
        made = set(_digests(calls))
        self._repeats = self._repeats + 1 if made and made <= self._seen else 0
        self._seen |= made
        if self._repeats >= MAX_REPEATS:
            names = ", ".join(sorted({call.name[:64] for call, _ in calls}))
            raise TurnStopped(
                f"the model repeated the same calls ({names}) with the same results for "
                f"{self._repeats} rounds in a row"
            )
        if self._repeats in NOTICE_AT_REPEATS:
            self._store.submit(turns.put_notice, turn.id, "repeating", _REPEATING)


def _notice_for(reply: ModelReply, tools: Collection[str]) -> str | None:
    """Returns what to tell the model if a reply is unusable."""
    if (text := text_of(reply.content)).strip() or calls_in(reply.content):
        return _CALL_AS_TEXT if has_call_as_text(text, tools) else None
    if reply.truncated:
        return _CUT_OFF
    if has_call_as_text(reasoning := reasoning_in(reply.content), tools):
        return _CALL_AS_TEXT
    return _UNCLOSED if lacks_closing_tag(reasoning) else None


def _unusable_in_a_row(db: Db, turn: Turn, tools: Collection[str]) -> int:
    """Counts the latest rounds that were unusable and made no real call."""
    latest = (r.model_reply for r in turns.rounds(db, turn.id) if r.answering == turn.answering)
    unusable = takewhile(lambda r: not calls_in(r.content) and _notice_for(r, tools), latest)
    return len(list(unusable))


def _digests(calls: Iterable[tuple[ToolCall, ToolResult]]) -> Iterable[bytes]:
    for call, result in calls:
        facts = call.name, sorted(call.arguments.items()), call.unparsed, result.is_error
        digest = hashlib.sha256(ascii(facts).encode())
        digest.update(codec.dump_blocks(result.content).encode())
        yield digest.digest()
