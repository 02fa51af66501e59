"""What came of one message, from the durable record."""

from collections.abc import Iterator

from attrs import frozen

from host_core.history import drafts, messages, posts, turns, waiting
from host_core.history.messages import Stored
from host_core.history.posts import Post
from host_core.history.store import Db
from host_core.history.turns import StoredRound, Turn
from host_core.speech import ledger
from host_core.values.content import ToolCall, ToolResult, calls_in
from host_core.values.speech import Draft


@frozen
class Segment:
    post: Post
    draft: Draft | None
    """As it stands now."""


@frozen
class Call:
    call: ToolCall
    result: ToolResult | None


@frozen
class RoundStory:
    number: int
    calls: list[Call]
    segments: list[Segment]
    ends_turn: bool


@frozen
class TurnStory:
    turn: Turn
    rounds: list[RoundStory]


@frozen(kw_only=True)
class Story:
    """`due` is when it can have its turn, if it still waits. `resent` are its drafts' attempts."""

    message: Stored
    decision: waiting.Decided
    due: float | None
    turns: list[TurnStory]
    resent: list[Segment]

    @property
    def segments(self) -> list[Segment]:
        rounds = (each for turn in self.turns for each in turn.rounds)
        return [*(segment for each in rounds for segment in each.segments), *self.resent]

    @property
    def was_answered(self) -> bool:
        """Words beside a call, or sent nobody knows where, count only if nothing else is amiss."""
        rounds = (each for turn in self.turns for each in turn.rounds if each.calls)
        beside_calls = {s.post.id for r in rounds for s in r.segments if s.post.kind == "prose"}
        is_amiss = any(not last.turn.ended or last.turn.error for last in self.turns[-1:])
        for post in reversed([each.post for each in self.segments]):
            is_sure = post.where and post.id not in beside_calls
            if is_reply(post, self.message) and (is_sure or not is_amiss):
                return True
            is_amiss |= post.state not in ("delivered", "private", "repeated")
        return False


def is_reply(post: Post, message: Stored) -> bool:
    """Words that only reached another room are no reply."""
    if post.state != "delivered" or not (place := message.place):
        return post.state == "delivered"
    return ledger.reached(post, place) and ledger.overlap(post.where or place, place)


def story_of(db: Db, message: Stored) -> Story:
    decision = waiting.decision(db, message.id)
    assert decision
    played = []
    if decision.turn_id:
        earlier = (post.turn_id for post in posts.of_turn(db, None, message.id))
        ids = {decision.turn_id, *filter(None, earlier), *turns.that_answered(db, message.id)}
        played = [_turn(db, turn_id, message) for turn_id in sorted(ids)]
    told = [segment for turn in played for each in turn.rounds for segment in each.segments]
    return Story(
        message=message,
        decision=decision,
        due=waiting.due(db, message.id),
        turns=played,
        resent=list(_resent(db, told)),
    )


def _turn(db: Db, turn_id: int, message: Stored) -> TurnStory:
    """From the round at which the message joined it."""
    turn, said = turns.get(db, turn_id), posts.of_turn(db, turn_id, None)
    assert turn
    rounds = [each for each in turns.rounds(db, turn_id) if each.answering >= message.id]
    return TurnStory(turn, [_round(db, each, said) for each in reversed(rounds)])


def _round(db: Db, played: StoredRound, said: list[Post]) -> RoundStory:
    blocks = (block for each in messages.with_results(db, played.reply) for block in each.content)
    results = {block.call_id: block for block in blocks if isinstance(block, ToolResult)}
    return RoundStory(
        played.number,
        [Call(call, results.get(call.id)) for call in calls_in(played.reply.content)],
        [_segment(db, post) for post in said if post.round == played.number],
        played.wishes.ends_turn,
    )


def _segment(db: Db, post: Post) -> Segment:
    return Segment(post, drafts.get(db, post.draft_id) if post.draft_id else None)


def _resent(db: Db, told: list[Segment]) -> Iterator[Segment]:
    known = {each.post.id for each in told}
    for draft_id in dict.fromkeys(each.draft.id for each in told if each.draft):
        yield from (_segment(db, p) for p in posts.of_draft(db, draft_id) if p.id not in known)
