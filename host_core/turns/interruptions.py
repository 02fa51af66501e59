"""Puts the record of an interrupted turn in order, so that it can be resumed or ended.

Each function here is a transaction. None needs a plugin or a running host.
"""

from attrs import evolve

from host_core.access import approvals
from host_core.search.entries import start_of
from host_core.speech import rules
from host_core.speech.record import save_post
from host_core.speech.rules import Change, PostEvent
from host_core.store import context, messages, posts, turns, waiting
from host_core.store.context import Joined
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.store.turns import Turn
from host_core.store.waiting import Wake
from host_core.values.content import Text, ToolResult, body_of, calls_in, text_of, unanswered
from host_core.values.errors import HostError
from host_core.values.events import ApprovalChanged, Drafted, Event, TurnEnded
from host_core.values.inbound import author_kind
from host_core.values.places import audience_of
from host_core.values.posts import Post
from host_core.values.speech import Draft, Reason
from host_core.values.turns import Person

LISTED_CALLS = 30

_CANCELLED_NOTICE = (
    "Your last turn was cancelled on purpose. Do not go on with it, and do not resend its words, "
    "unless you are asked again."
)
_NEW_CIRCLES_NOTICE = (
    "You had begun to answer here when the rules for privacy changed, so that turn was stopped. "
    "Any calls that it made have had their effect, even if you can no longer see them."
)


def record_resumption(db: Db, turn: Turn, times: int) -> None:
    close_calls(db, turn, "the host stopped before the call returned")
    turns.resume(db, turn.id, times)


def mark_cancelled(db: Db, turn_id: int | None) -> dict[int, list[Draft]]:
    """Marks one unfinished turn as cancelled, or all of them, and holds their queued posts.

    From then on `save_post` holds whatever they try to send, and they are never resumed. It returns
    the new drafts of each turn, by its id.
    """
    drafts: dict[int, list[Draft]] = {}
    for turn in (each for each in turns.unfinished(db) if turn_id in (None, each.id)):
        turns.mark_cancelled(db, turn.id)
        queued = (each for each in posts.of_turn(db, turn.id) if each.state == "queued")
        drafts[turn.id] = [d for post in queued for d in save_post(db, post, "queued").new_drafts]
    if turn_id is not None and not drafts:
        raise HostError(f"turn {turn_id} is not under way. `status` lists the turns that are")
    return drafts


def end_cancelled(db: Db, turn: Turn) -> list[Event]:
    """Ends a cancelled turn that is no longer running. Returns the events to emit."""
    held = mark_cancelled(db, turn.id)[turn.id]  # A full disk may have refused this at first.
    close_calls(db, turn, "the turn was cancelled before the call returned")
    drafts = *held, *abandon_round(db, turn, Reason.CANCELLED)
    messages.add_notice(db, _CANCELLED_NOTICE, turn.id)
    _requeue_those_who_joined(db, turn)
    ended, _ = end(db, turn, "it was cancelled")
    withdrawn = (ApprovalChanged(each.info) for each in approvals.withdraw(db, turn.id))
    return [*map(Drafted, drafts), *withdrawn, evolve(ended, is_cancelled=True)]


def end(db: Db, turn: Turn, error: str | None) -> tuple[TurnEnded, Joined]:
    """Ends any turn. Its rounds join the context, and its people go to the back of the queue."""
    people = (each.id if isinstance(each, Person) else "" for each in turn.people)
    waiting.send_to_the_back(db, turn.conversation.server_id, people)
    return turns.end(db, turn, error), context.join(db, turn)


def requeue_for_new_circles(db: Db, turn: Turn) -> None:
    """Gives a new turn to all that woke this one, whose room now reads other circles."""
    wakers = waiting.wakers(db, turn.id)
    for message_id in reversed(wakers):
        _requeue(db, turn, messages.get(db, message_id))
    if not wakers:
        waiting.add(db, turn.conversation, Wake("again", turn.answering, asked_in=turn.id))
    if turns.replies(db, turn.id):
        messages.add_notice(db, _NEW_CIRCLES_NOTICE, turn.room)


def _requeue_those_who_joined(db: Db, turn: Turn) -> None:
    """Gives a new turn to the wakes and the other people's messages that joined a cancelled one.

    One that has had an answer gets none. Prose beside a tool call is not taken for an answer.
    """
    wakers = [messages.get(db, each) for each in reversed(waiting.wakers(db, turn.id))]
    began = turns.began_answering(db, turn.id)
    starters = {each.author.id for each in wakers if each.author and each.id <= began}
    with_calls = {each.number for each in turns.rounds(db, turn.id) if calls_in(each.reply.content)}
    answered = (
        post.answering or 0
        for post in posts.of_turn(db, turn.id)
        if post.may_have_posted and not (post.kind == "prose" and post.round in with_calls)
    )
    settled = max([began, *answered])
    for message in wakers:
        if message.id > settled and not (message.author and message.author.id in starters):
            _requeue(db, turn, message)


def requeue_follow_up(db: Db, turn: Turn) -> None:
    """Gives a message its own turn, if it joined one that was stopped before answering it."""
    answers = posts.answering(db, turn.answering)
    has_joined = turns.answered_in(db, turn.id, 1) not in (None, turn.answering)
    if has_joined and not any(post.may_have_posted for post in answers):
        _requeue(db, turn, messages.get(db, turn.answering))


def _requeue(db: Db, turn: Turn, message: StoredMessage) -> None:
    if message.kind == "forgotten":
        return
    kind = author_kind(message.author, message.tags)
    person = message.author.id if message.author else ""
    waiting.add(
        db,
        message.conversation or turn.conversation,
        Wake("message", message.id, kind, message.asked_in, person),
    )


def close_calls(db: Db, turn: Turn, reason: str) -> None:
    """Gives an "outcome unknown" result to each call of the last round that has none."""
    if (last := turns.last_round(db, turn.id)) and (first := last.reply.slot):
        answered = {message.slot for message in messages.with_results(db, last.reply)}
        calls = enumerate(calls_in(last.reply.content), first + 1)
        for slot, call in (each for each in calls if each[0] not in answered):
            result = unanswered(call, reason)
            if call.server_id is None and (made := _describe_inner_calls(db, last.reply)):
                result = evolve(result, content=(*result.content, Text(made)))
            messages.append(db, "result", [result], slot=slot, turn_id=turn.id)


def _describe_inner_calls(db: Db, reply: StoredMessage) -> str:
    """Lists the calls that a round's tools had made, so that the model does not repeat them."""
    since = messages.by_arrival(db, reply.id, messages.last_id(db), own_only=True)
    blocks = [block for each in since if each.turn_id == reply.turn_id for block in each.content]
    failed = {block.call_id: block.is_error for block in blocks if isinstance(block, ToolResult)}
    ends = {False: "succeeded", True: "failed or was cut short", None: "may have taken effect"}
    made = [f"{body_of([call])[:200]}: {ends[failed.get(call.id)]}" for call in calls_in(blocks)]
    heading = f"This round's tools had made at least {len(made)} calls. The last on record:"
    return "\n".join([heading, *made[-LISTED_CALLS:]]) if made else ""


def abandon_round(db: Db, turn: Turn, reason: Reason) -> tuple[Draft, ...]:
    """Keeps the last round's unrouted prose as a draft, and returns that draft if there is one."""
    if (last := turns.last_round(db, turn.id)) is None or last.routed or last.flags.is_private:
        return ()
    rest, event = text_of(last.reply.content), PostEvent.HOLD
    for post in (each for each in posts.of_round(db, turn.id, last.number) if each.kind == "prose"):
        if (start := start_of(post.text, rest, 0)) >= 0:
            rest = rest[start + len(post.text) :]
        elif post.may_have_posted:
            event = PostEvent.LOSE_TRACK  # Routing rewrote this post, so it may be any of the rest.
    if not (text := rest.strip()):
        return ()
    aim = turn.place if audience_of(turn.place) else None
    post = Post(kind="prose", text=text, turn_id=turn.id, round=last.number, aim=aim)
    return save_post(db, rules.advance(post, Change(event, reason))).new_drafts
