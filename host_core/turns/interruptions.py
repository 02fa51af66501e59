"""The transactions that tidy up after a round that was cut short."""

from attrs import evolve

from host_core.history import messages, posts, turns
from host_core.history.messages import Stored
from host_core.history.posts import Post
from host_core.history.store import Db
from host_core.history.turns import Turn
from host_core.recall.parts import start_of
from host_core.servers.calls import unanswered
from host_core.speech import journal
from host_core.values.content import Text, ToolResult, body_of, calls_in, text_of
from host_core.values.places import audience_of

MAX_RESUMPTIONS = 3
LISTED_CALLS = 30


def resume(db: Db, turn: Turn, times: int) -> None:
    close_calls(db, turn, "the host stopped before the call returned")
    turns.count_resumptions(db, turn.id, times)


def abandon_round(db: Db, turn: Turn) -> None:
    """Keeps prose that was not routed as a draft, and asks no plugin about it."""
    if (last := turns.last_round(db, turn.id)) is None or last.routed:
        return
    rest = text_of(last.reply.content)
    state: posts.State = "held"
    for post in (each for each in posts.of_round(db, turn.id, last.number) if each.kind == "prose"):
        if (start := start_of(post.text, rest, 0)) >= 0:
            rest = rest[start + len(post.text) :]
        elif post.may_have_posted:  # Routing rewrote them, so they may be any of the rest.
            state = "unconfirmed"
    if text := rest.strip():
        post = Post(kind="prose", text=text, turn_id=turn.id, round=last.number, state=state)
        aim = turn.place if audience_of(turn.place) else None
        journal.record(db, evolve(post, aim=aim, reason="their round could not be finished"))


def close_calls(db: Db, turn: Turn, reason: str) -> None:
    """Gives a result to each call that was cut short."""
    if (last := turns.last_round(db, turn.id)) and (position := last.reply.position):
        answered = {message.position for message in messages.with_results(db, last.reply)}
        calls = enumerate(calls_in(last.reply.content), position + 1)
        for slot, call in (each for each in calls if each[0] not in answered):
            result = unanswered(call, reason)
            if call.server_id is None and (made := _inner_calls(db, last.reply)):
                result = evolve(result, content=(*result.content, Text(made)))
            messages.append(db, "result", [result], position=slot, turn_id=turn.id)


def _inner_calls(db: Db, reply: Stored) -> str:
    """So that the model does not have a script start over with what it has already sent."""
    since = messages.by_arrival(db, reply.id, messages.last_id(db), own_only=True)
    blocks = [block for each in since if each.turn_id == reply.turn_id for block in each.content]
    failed = {block.call_id: block.is_error for block in blocks if isinstance(block, ToolResult)}
    fates = {False: "succeeded", True: "failed or was cut short", None: "may have taken effect"}
    made = [f"{body_of([call])[:200]}: {fates[failed.get(call.id)]}" for call in calls_in(blocks)]
    heading = f"This round's tools had made at least {len(made)} calls. The last on record:"
    return "\n".join([heading, *made[-LISTED_CALLS:]]) if made else ""
