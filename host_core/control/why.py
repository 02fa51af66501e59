"""Explains what happened to one incoming message, from the store alone.

In order, this module picks the message, reads its trace (the wake decision, turns, tool calls and
posts), draws a conclusion from the trace, and words both as an `Explanation`.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

from attrs import frozen

from host_core.access.people import describe
from host_core.circles import HOST
from host_core.clock import Clock, to_the_second
from host_core.control.lookup import expects_no_reply, find_messages, no_such_message, turns_for
from host_core.health import read_record
from host_core.speech import rules
from host_core.store import approvals, labels, messages, posts, schema, servers, turns, waiting
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, is_in_use, peek
from host_core.store.messages import StoredMessage
from host_core.store.turns import StoredRound, Turn
from host_core.values.content import ToolCall, ToolResult, body_of, calls_in
from host_core.values.history import message_name
from host_core.values.inbound import ByKernel, ByPlugin, ByRule, Decider
from host_core.values.places import Conversation, place_of
from host_core.values.posts import Post
from host_core.values.reports import (
    CallReport,
    Explanation,
    PostReport,
    Step,
    TurnReport,
    WakeReport,
)
from host_core.values.speech import Draft
from host_core.values.text import shorten

_MAX_RECENT_MESSAGES = 5000
_ADDRESSED = "chat:addressed"
_DECIDERS: dict[Decider, str] = {
    ByPlugin("waking"): "the default rules (plugin waking)",
    ByKernel.NOBODY_DECIDED: "the kernel, since no rule and no plugin decided",
    ByKernel.BACKSCROLL: "the kernel, since it is an old message that its server sent as history",
    ByKernel.MAX_BOT_TURNS: (
        "agent.max_bot_turns, since no person had spoken there for so many turns"
    ),
    ByKernel.MAX_WAITING: "max_waiting, since so many of its server's messages were waiting",
    ByKernel.MAX_TURNS_PER_PERSON: (
        "agent.max_turns_per_person, since its author had had so many turns within an hour"
    ),
    ByKernel.APPROVAL_ANSWER: "the kernel, since it is an owner's answer to a request for approval",
    ByKernel.IMPORTED: "the kernel, since it was imported",
    ByKernel.DELETED: "its deletion, which came while it was waiting for an answer",
}
_APPROVAL_STATES = {
    "pending": "waits for an owner's answer until {expires}",
    "approved": "waits for the host or its server until {expires}",
    "running": "is being carried out",
    "finished": "has the result {result!r}",
    "unknown": "has an unknown outcome, since the host stopped during the call",
    "denied": "was not carried out",
    "expired": "expired at {expires}, and was not carried out",
    "withdrawn": "was withdrawn, and not carried out",
}
_STATE_LABELS = {
    "delivered": "posted",
    "sending": "being posted",
    "queued": "in the outbox",
    "unconfirmed": "unconfirmed",
    "failed": "not posted",
    "repeated": "not repeated",
    "held": "held",
    "bounced": "bounced",
    "private": "kept private",
}


@frozen
class PostTrace:
    """One post, and the present state of its draft if it has one."""

    post: Post
    draft: Draft | None


@frozen
class CallTrace:
    """One tool call, and its result if one was stored."""

    call: ToolCall
    result: ToolResult | None


@frozen
class RoundTrace:
    """The tool calls and posts of one round, and whether the agent chose to end its turn there."""

    number: int
    calls: list[CallTrace]
    attempts: list[PostTrace]
    ends_turn: bool
    model: str | None


@frozen
class TurnTrace:
    """One turn, with its rounds from the one at which the message joined it."""

    turn: Turn
    rounds: list[RoundTrace]


@frozen
class ApprovalTrace:
    """One request for approval, and the text of its call's result if it has one."""

    approval: StoredApproval
    result: str


@frozen(kw_only=True)
class Trace:
    """Everything that the store recorded about one incoming message.

    `due` is when the message can have its turn, or None if it is not waiting. `resent` holds the
    later attempts to post the drafts that its turns left. `other_turn` is an unfinished turn for
    some other message, and `server_is_connecting` says that its server has not connected yet.
    `is_agent_paused` says that the operator has paused the agent.
    """

    message: StoredMessage
    circle: str
    decision: waiting.StoredDecision
    due: float | None
    turns: list[TurnTrace]
    resent: list[PostTrace]
    approvals: list[ApprovalTrace]
    other_turn: Turn | None
    server_is_connecting: bool
    is_agent_paused: bool

    @property
    def attempts(self) -> list[PostTrace]:
        """Every post of every turn, followed by the resent drafts."""
        rounds = (each for turn in self.turns for each in turn.rounds)
        return [*(attempt for each in rounds for attempt in each.attempts), *self.resent]

    @property
    def was_answered(self) -> bool:
        """Whether a reply reached the message's place.

        Prose beside a tool call may be only a progress note, and a send to an unknown place
        may have gone elsewhere. These count only if the last turn ended cleanly and no later post
        went wrong.
        """
        rounds = (each for turn in self.turns for each in turn.rounds if each.calls)
        beside_calls = {s.post.id for r in rounds for s in r.attempts if s.post.kind == "prose"}
        has_problem = any(not last.turn.ended or last.turn.error for last in self.turns[-1:])
        for post in reversed([each.post for each in self.attempts]):
            is_certain = post.where and post.id not in beside_calls
            if _is_reply(post, self.message) and (is_certain or not has_problem):
                return True
            has_problem |= post.state not in ("delivered", "private", "repeated")
        return False


def explain(folder: Path, name: str | None, clock: Clock) -> Explanation | None:
    """Implements `Control.why`."""
    trace, hint = peek(folder, partial(_find_and_trace, name and name.strip())) or (None, "")
    if trace is None and name:
        raise no_such_message(name)
    return _explanation(trace, _conclusion(trace, folder, clock), hint) if trace else None


def _find_and_trace(name: str | None, db: Db) -> tuple[Trace | None, str]:
    """Returns the trace of the best match, and a hint that names the other candidates."""
    schema.require_readable(db)
    if name:
        found, hint = find_messages(db, name), "That also matches {}."
    else:
        latest = _latest_unanswered(db)
        found = [each for each in (latest, latest and _latest_unanswered_addressed(db)) if each]
        hint = "The latest that addressed the agent and got no reply is {}."
    if not found:
        return None, ""
    others = ", ".join(message_name(each.id) for each in found if each.id != found[0].id)
    return _read_trace(db, found[0]), others and hint.format(others)


def _latest_unanswered_addressed(db: Db) -> StoredMessage | None:
    """Returns the latest recent message that addressed the agent and got no reply."""
    recent = islice(messages.heard(db), _MAX_RECENT_MESSAGES)
    addressed = (each for each in recent if _ADDRESSED in each.tags)
    return next((m for m in addressed if not (expects_no_reply(m) or _was_answered(db, m))), None)


def _latest_unanswered(db: Db) -> StoredMessage | None:
    """Returns the latest message that got no reply.

    A tick, which is a plugin's wake or has no author and no place, is returned only if there is
    nothing else. Otherwise ticks would hide every message from a person.
    """
    tick = None
    for message in messages.heard(db):
        is_tick = message.source or not (message.author or message.place)
        if not (expects_no_reply(message) or (is_tick and tick) or _was_answered(db, message)):
            if not is_tick:
                return message
            tick = message
    return tick


def _was_answered(db: Db, message: StoredMessage) -> bool:
    """Whether a message got a reply.

    Most are answered by their turn's last post, so that is tried before the slower full trace.
    """
    if not ((decision := waiting.decision(db, message.id)) and decision.turn_id):
        return False
    turn, turn_posts = turns.get(db, decision.turn_id), posts.of_turn(db, decision.turn_id)
    if turn and turn.ended and not turn.error and turn_posts:
        last = turn_posts[-1]
        if (last.answering or 0) >= message.id and _is_reply(last, message):
            return True
    return _read_trace(db, message).was_answered


def _is_reply(post: Post, message: StoredMessage) -> bool:
    """Whether a post was delivered to the message's place. Any place will do if it has none."""
    if post.state != "delivered" or not (place := message.place):
        return post.state == "delivered"
    return rules.may_have_reached(post, place) and rules.overlap(post.where or place, place)


def _read_trace(db: Db, message: StoredMessage) -> Trace:
    decision = waiting.decision(db, message.id)
    assert decision
    traced = [_read_turn(db, turn_id, message) for turn_id in turns_for(db, message.id)]
    attempts = [attempt for turn in traced for each in turn.rounds for attempt in each.attempts]
    return Trace(
        message=message,
        circle=str(labels.circle_of(db, message.room or HOST)),
        decision=decision,
        due=waiting.due(db, message.id),
        turns=traced,
        resent=list(_read_resent(db, attempts)),
        approvals=list(_read_approvals(db, message, traced)),
        other_turn=next((t for t in turns.unfinished(db) if t.id != decision.turn_id), None),
        server_is_connecting=message.server_id not in servers.connections(db),
        is_agent_paused=bool(waiting.paused_since(db)),
    )


def _read_turn(db: Db, turn_id: int, message: StoredMessage) -> TurnTrace:
    turn, turn_posts = turns.get(db, turn_id), posts.of_turn(db, turn_id)
    assert turn
    rounds = [each for each in turns.rounds(db, turn_id) if each.answering >= message.id]
    return TurnTrace(turn, [_read_round(db, each, turn_posts) for each in reversed(rounds)])


def _read_round(db: Db, round_: StoredRound, turn_posts: list[Post]) -> RoundTrace:
    blocks = (block for each in messages.with_results(db, round_.reply) for block in each.content)
    results = {block.call_id: block for block in blocks if isinstance(block, ToolResult)}
    return RoundTrace(
        round_.number,
        [CallTrace(call, results.get(call.id)) for call in calls_in(round_.reply.content)],
        [_read_post(db, post) for post in turn_posts if post.round == round_.number],
        round_.flags.ends_turn,
        round_.reply.model,
    )


def _read_post(db: Db, post: Post) -> PostTrace:
    return PostTrace(post, posts.get_draft(db, post.draft_id) if post.draft_id else None)


def _read_approvals(
    db: Db, message: StoredMessage, traced: list[TurnTrace]
) -> Iterator[ApprovalTrace]:
    """Yields the request whose outcome a message tells, and those that its turns made."""
    made = (each for trace in traced for each in approvals.of_turn(db, trace.turn.id))
    for each in *approvals.told_by(db, message.id), *made:
        yield ApprovalTrace(
            each, body_of(messages.get(db, each.result_id).content) if each.result_id else ""
        )


def _read_resent(db: Db, attempts: list[PostTrace]) -> Iterator[PostTrace]:
    """Yields the other posts of the drafts that these attempts left."""
    known = {each.post.id for each in attempts}
    for draft_id in dict.fromkeys(each.draft.id for each in attempts if each.draft):
        yield from (_read_post(db, p) for p in posts.of_draft(db, draft_id) if p.id not in known)


def _conclusion(trace: Trace, folder: Path, clock: Clock) -> str:
    """Returns the short answer: whether the message was answered, and if not, why not."""
    if trace.was_answered:
        return "It was answered."
    obstacle = _what_stops_turns(trace, folder, clock)
    if trace.due is not None:
        due = datetime.fromtimestamp(trace.due, UTC)
        until = f", debounced until {due:%Y-%m-%d %H:%M:%S}Z" if due > clock.utc() else ""
        cause = obstacle or ("" if until else _what_comes_first(trace))
        return f"It is waiting for its turn{until}. {cause}".strip()
    if trace.decision.decided_by is ByKernel.DELETED:
        return "It was deleted before it was answered."
    if not trace.turns:
        return f"It did not wake the agent, by {_describe_decider(trace)}."
    turn = trace.turns[-1].turn
    if turn.ended:
        return _conclusion_after_turn(trace, turn.error)
    if turn.is_cancelled:
        return "Its turn is cancelled, and is waiting for a tool to return."
    if turn.error:
        stopped = "" if is_in_use(folder) else " The host is not running."
        return f"Its turn is paused, and will be resumed: {turn.error.rstrip('.')}.{stopped}"
    return f"Its turn has not ended. {obstacle}".strip()


def _what_stops_turns(trace: Trace, folder: Path, clock: Clock) -> str:
    """Says what keeps the host from running any turn now, if anything does."""
    paused = ["The agent is paused until `mcpl-host resume`."] if trace.is_agent_paused else []
    if not is_in_use(folder):
        return " ".join(["The host is not running.", *paused])
    troubles = (each for each in read_record(folder).troubles if not each.is_over(clock.now()))
    return " ".join([*paused, *(each.description for each in troubles if each.stops_turns)])


def _what_comes_first(trace: Trace) -> str:
    """Says what a message that is due is waiting for, while the host is able to run turns."""
    if turn := trace.other_turn:
        return f"Turn {turn.id}, for {turn.place or 'no channel'}, is under way."
    return "Its server is still connecting." if trace.server_is_connecting else ""


def _conclusion_after_turn(trace: Trace, error: str | None) -> str:
    """Says why a turn that has ended left the message unanswered."""
    others = [each.post for each in trace.attempts if not _is_reply(each.post, trace.message)]
    sent_later = {post.draft_id for post in others if post.state == "delivered" and post.draft_id}
    unposted = (post for post in others if post.state not in ("delivered", "private"))
    undelivered = [post for post in unposted if post.draft_id not in sent_later]
    replies = (each.post for each in trace.attempts if _is_reply(each.post, trace.message))
    all_are_held = {post.state for post in undelivered} == {"held"}
    if all_are_held and not error and any(post.where is None for post in replies):
        return "A send tool posted, but the host cannot tell where, and other words were held."
    for post in reversed(undelivered):
        if post.state in ("queued", "unconfirmed") or not error:
            return f"The agent's words are {_STATE_LABELS[post.state]}: {post.reason}."
    if error:
        return f"Its turn ended early: {error.rstrip('.')}."
    if any(post.state == "delivered" for post in others):
        return "The agent spoke, but not where it was asked."
    if others:
        return f"The agent's words were kept private: {others[-1].reason or 'routing chose so'}."
    rounds = trace.turns[-1].rounds
    if rounds and rounds[-1].ends_turn:
        return "The agent chose to end its turn with no reply."
    return "The model wrote no reply."


def _steps(trace: Trace) -> Iterator[tuple[str, str]]:
    """Yields the rows of the table, each with a step's name and its details."""
    message, action = trace.message, trace.decision.action
    author = message.author and f"{message.author.name} (id {message.author.id!r})".lstrip()
    label = f", called {message.label!r}" if message.label else ""
    received = (
        f"{message_name(message.id)} at {to_the_second(message.time)}, "
        f"from {author or message.source or 'its server'}, "
        f"in {Conversation(message.server_id or '', message.place)}{label}"
    )
    yield "received", f"{received}\n{shorten(body_of(message.content), 500)!r}"
    yield "circle", trace.circle
    woke = "did not wake" if action == "never" else "woke"
    tags = ", ".join(message.tags) or "none"
    yield woke, f"{action!r}, by {_describe_decider(trace)}\nIts tags: {tags}"
    held_calls = {each.approval.call.id for each in trace.approvals if each.approval.call}
    for turn in trace.turns:
        yield from _turn_steps(turn, held_calls)
    for each in trace.approvals:
        yield from _approval_steps(each)
    yield from (_post_step(each, "later ") for each in trace.resent)


def _approval_steps(trace: ApprovalTrace) -> Iterator[tuple[str, str]]:
    approval, info = trace.approval, trace.approval.info
    what = f"a post to {approval.aim}" if approval.aim else approval.tool
    people = ", ".join(describe(each, with_name=True) for each in approval.people)
    made = f"for {what}, at {to_the_second(info.created)}, because of {approval.required_by}"
    yield f"request {approval.id}", f"{made}\nAsked by {people}"
    if info.answered:
        who = describe(info.answered_by, with_name=True) + ", in " if info.answered_by else ""
        answer = "denied" if approval.state == "denied" else "approved"
        yield answer, f"at {to_the_second(info.answered)}, by {who}{info.answered_through}"
    outcome = _APPROVAL_STATES[approval.state].format(
        expires=to_the_second(info.expires), result=shorten(trace.result)
    )
    told = f"\nThe room was told by {message_name(approval.wake_id)}" if approval.wake_id else ""
    yield f"request {approval.id}", outcome + told


def _turn_steps(trace: TurnTrace, held_calls: Collection[str]) -> Iterator[tuple[str, str]]:
    """`held_calls` has the ids of the calls that became requests for approval."""
    turn = trace.turn
    resumed = f"; resumptions after a stop: {turn.resumptions}" if turn.resumptions else ""
    began = f"began at {to_the_second(turn.started)}, for {turn.place or 'no channel'}{resumed}"
    yield f"turn {turn.id}", began
    model = None
    for round_ in trace.rounds:
        if round_.model and round_.model != model:
            yield "model", (model := round_.model)
        yield from (_call_step(each, each.call.id in held_calls) for each in round_.calls)
        yield from map(_post_step, round_.attempts)
    if turn.ended:
        early = f", early: {turn.error}" if turn.error else ""
        yield f"turn {turn.id}", f"ended at {to_the_second(turn.ended)}{early}"
    elif turn.error:
        yield f"turn {turn.id}", f"is paused: {turn.error}"


def _call_step(called: CallTrace, is_held: bool) -> tuple[str, str]:
    result, lines = called.result, [shorten(body_of([called.call]).replace("[tool_use: ", "[", 1))]
    if is_held:
        lines.append("It needed an owner's approval")
    elif result and result.is_error:
        lines.append(f"It failed: {shorten(result.text)}")
    return "called", "\n".join(lines)


def _post_step(attempt: PostTrace, when: str = "") -> tuple[str, str]:
    post = attempt.post
    rest = "the rest: " if post.continues else ""
    details = f"{rest}{shorten(post.text)!r}\n{_describe_post(attempt)}"
    return when + _STATE_LABELS[post.state], details


def _describe_decider(trace: Trace) -> str:
    """Says which rule, plugin or limit decided whether the message woke the agent."""
    decider = trace.decision.decided_by
    if isinstance(decider, ByRule):
        return f"your rule {decider}, which was [[wake]] number {decider.number + 1} in the file"
    return _DECIDERS.get(decider, str(decider))


def _describe_post(attempt: PostTrace) -> str:
    """Says where a post went or was meant to go, who decided that, and why."""
    post, draft = attempt.post, attempt.draft
    where = post.where or (post.server_id and f"somewhere on server {post.server_id!r}")
    parts = [
        f"{'to' if post.state == 'delivered' else 'for'} {where}" if where else "",
        f"as message {post.message_id!r}" if post.message_id else "",
        _describe_origin(post),
        f"because {post.reason}" if post.reason else "",
        f"kept as draft {draft.id}, which is now {draft.state}" if draft else "",
    ]
    return "; ".join(filter(None, parts))


def _describe_origin(post: Post) -> str:
    who = "the kernel" if post.decided_by == "kernel" else f"plugin {post.decided_by}"
    if post.kind == "prose":
        return f"routed by {who}"
    if post.kind == "send":
        return f"a send tool's call, judged by {who}"
    return "asked for by a tool" if post.turn_id else "sent outside any turn"


def _explanation(trace: Trace, verdict: str, hint: str) -> Explanation:
    message = trace.message
    return Explanation(
        id=message_name(message.id),
        message_id=message.message_id,
        received=message.time,
        server_id=message.server_id,
        place=message.place,
        circle=trace.circle,
        author=message.author,
        tags=message.tags,
        text=body_of(message.content),
        wake=WakeReport(action=trace.decision.action, decided_by=str(trace.decision.decided_by)),
        waiting=trace.due is not None,
        turns=tuple(map(_turn_report, trace.turns)),
        segments=tuple(map(_post_report, trace.attempts)),
        approvals=tuple(each.approval.info for each in trace.approvals),
        answered=trace.was_answered,
        verdict=verdict,
        steps=tuple(Step(*step) for step in _steps(trace)),
        hint=hint,
    )


def _turn_report(trace: TurnTrace) -> TurnReport:
    calls = (
        CallReport(
            round=round_.number,
            name=called.call.name,
            arguments=called.call.arguments,
            failed=called.result.is_error if called.result else None,
        )
        for round_ in trace.rounds
        for called in round_.calls
    )
    keys = "id", "started", "ended", "error", "resumptions", "place"
    return TurnReport(
        **{key: getattr(trace.turn, key) for key in keys},
        calls=tuple(calls),
        models=tuple(each.model for each in trace.rounds),
    )


def report_post(db: Db, post: Post) -> PostReport:
    return _post_report(_read_post(db, post))


def _post_report(attempt: PostTrace) -> PostReport:
    post = attempt.post
    keys = "turn_id", "round", "kind", "text", "state", "decided_by", "message_id", "server_id"
    return PostReport(
        **{key: getattr(post, key) for key in keys},
        reason=str(post.reason),
        place=place_of(post.where) if post.where else None,
        draft=attempt.draft,
    )
