"""`mcpl-host why`: explains what happened to one incoming message, from the store alone.

In order, this module finds the message that the operator means, reads its trace (the wake decision,
turns, tool calls and posts), draws a conclusion from the trace, and prints both.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path

from attrs import asdict, frozen

from host_core.cli import output
from host_core.cli.drafts import draft_as_json
from host_core.cli.output import shorten, timestamp
from host_core.clock import SYSTEM_CLOCK
from host_core.config.reading import Source
from host_core.health import read_record
from host_core.search import queries
from host_core.search.history import message_named
from host_core.speech import rules
from host_core.store import messages, posts, schema, servers, turns, waiting
from host_core.store.database import Db, is_in_use, peek
from host_core.store.messages import StoredMessage
from host_core.store.turns import StoredRound, Turn
from host_core.store.waiting import Conversation
from host_core.values.content import ToolCall, ToolResult, body_of, calls_in
from host_core.values.errors import HostError, ToolError
from host_core.values.history import HistoryQuery, HistoryScope, message_name
from host_core.values.inbound import AMENDMENTS, BACKSCROLL, ByKernel, ByPlugin, ByRule, Decider
from host_core.values.posts import Post
from host_core.values.speech import Draft
from host_core.values.text import repair_surrogates

MAX_MATCHES = 6
"""The most messages that a name can match. The first is explained, and the others are named."""

_MAX_SEARCH_HITS = 200
_MAX_RECENT_MESSAGES = 5000
_ADDRESSED = "chat:addressed"
_NO_REPLY_EXPECTED = AMENDMENTS | {BACKSCROLL, "chat:from-self"}
_NEVER_STORED = (
    "A message is not stored if a `drop` rule matched it, if the host refused it, which the log "
    "says, or if its server never sent it"
)
_DECIDERS: dict[Decider, str] = {
    ByPlugin("waking"): "the default rules (plugin waking)",
    ByKernel.NOBODY_DECIDED: "the kernel, since no rule and no plugin decided",
    ByKernel.BACKSCROLL: "the kernel, since it came as history when its channel was opened",
    ByKernel.MAX_BOT_TURNS: (
        "agent.max_bot_turns, since no person had spoken there for so many turns"
    ),
    ByKernel.MAX_WAITING: "max_waiting, since so many of its server's messages were waiting",
    ByKernel.DELETED: "its deletion, which came while it was waiting for an answer",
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


@frozen(kw_only=True)
class Trace:
    """Everything that the store recorded about one incoming message.

    `due` is when the message can have its turn, or None if it is not waiting. `resent` holds the
    later attempts to post the drafts that its turns left. `other_turn` is an unfinished turn for
    some other message, and `server_is_connecting` says that its server has not connected yet.
    """

    message: StoredMessage
    decision: waiting.StoredDecision
    due: float | None
    turns: list[TurnTrace]
    resent: list[PostTrace]
    other_turn: Turn | None
    server_is_connecting: bool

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


def why(path: Path, name: str | None, *, as_json: bool) -> None:
    """Explains the message that `name` matches, or else the latest that got no reply."""
    folder = Source.from_file(path).data_dir()
    read = partial(_find_and_trace, name and repair_surrogates(name.strip()))
    trace, hint = peek(folder, read) or (None, "")
    if trace is None:
        if name:
            raise HostError(f"no stored message has the id or the words {name!r}. {_NEVER_STORED}")
        nothing = f"No stored message is without a reply. {_NEVER_STORED}."
        return output.json(None) if as_json else output.line(nothing)
    conclusion = _conclusion(trace, folder)
    if as_json:
        output.json(_as_json(trace) | {"verdict": conclusion})
    else:
        output.table(("Step", "What"), _steps(trace))
        output.line(f"\n{conclusion}")
    if hint:
        output.line(hint, stderr=True)
    return None


def _find_and_trace(name: str | None, db: Db) -> tuple[Trace | None, str]:
    """Returns the trace of the best match, and a hint that names the other candidates."""
    schema.require_current(db)
    if name:
        found, hint = _find_messages(db, name), "That also matches {}."
    else:
        latest = _latest_unanswered(db)
        found = [each for each in (latest, latest and _latest_unanswered_addressed(db)) if each]
        hint = "The latest that addressed the agent and got no reply is {}."
    if not found:
        return None, ""
    others = ", ".join(message_name(each.id) for each in found if each.id != found[0].id)
    return _read_trace(db, found[0]), others and hint.format(others)


def _find_messages(db: Db, name: str) -> list[StoredMessage]:
    """Returns the incoming messages that `name` could mean, the likeliest first.

    It tries `name` as the host's id and as a platform's id, and then as text to search for.
    """
    by_host_id = list(_by_host_id(db, name))
    by_platform_id = sorted(islice(messages.heard(db, name), MAX_MATCHES), key=_expects_no_reply)
    if by_host_id and by_host_id[0].kind == "heard":
        in_order = chain(by_host_id, by_platform_id)
    else:
        in_order = chain(by_platform_id, by_host_id)
    posted = (messages.get(db, each) for each in posts.answered_by(db, name, MAX_MATCHES))
    by_id = _incoming_messages(db, chain(in_order, posted))
    return by_id or _incoming_messages(db, _by_text(db, name))


def _latest_unanswered_addressed(db: Db) -> StoredMessage | None:
    """Returns the latest recent message that addressed the agent and got no reply."""
    recent = islice(messages.heard(db), _MAX_RECENT_MESSAGES)
    addressed = (each for each in recent if _ADDRESSED in each.tags)
    return next((m for m in addressed if not (_expects_no_reply(m) or _was_answered(db, m))), None)


def _latest_unanswered(db: Db) -> StoredMessage | None:
    """Returns the latest message that got no reply.

    A timer's tick, which has no author and no place, is returned only if there is nothing else.
    Otherwise ticks would hide every message from a person.
    """
    tick = None
    for message in messages.heard(db):
        is_tick = not (message.author or message.place)
        if not (_expects_no_reply(message) or (is_tick and tick) or _was_answered(db, message)):
            if not is_tick:
                return message
            tick = message
    return tick


def _expects_no_reply(message: StoredMessage) -> bool:
    return not _NO_REPLY_EXPECTED.isdisjoint(message.tags)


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


def _by_host_id(db: Db, name: str) -> Iterator[StoredMessage]:
    with suppress(ToolError):
        yield message_named(db, name)


def _incoming_messages(db: Db, matches: Iterable[StoredMessage]) -> list[StoredMessage]:
    """Returns the distinct incoming messages that the matches stand for, in order."""
    heard = (_incoming_message(db, each) for each in matches)
    return list({each.id: each for each in heard if each}.values())[:MAX_MATCHES]


def _incoming_message(db: Db, message: StoredMessage) -> StoredMessage | None:
    """Returns an incoming message itself, or the message that the agent's own was answering."""
    if message.turn_id and message.round:
        rounds = turns.rounds(db, message.turn_id)
        answering = next(each.answering for each in rounds if each.number == message.round)
        message = messages.get(db, answering)
    return message if message.kind == "heard" else None


def _by_text(db: Db, words: str) -> Iterator[StoredMessage]:
    page = queries.search(db, HistoryQuery(words), HistoryScope(), _MAX_SEARCH_HITS, None, "DESC")
    heard_first = sorted(page.entries, key=lambda entry: entry.kind != "heard")
    return (message_named(db, entry.id) for entry in heard_first)


def _is_reply(post: Post, message: StoredMessage) -> bool:
    """Whether a post was delivered to the message's place. Any place will do if it has none."""
    if post.state != "delivered" or not (place := message.place):
        return post.state == "delivered"
    return rules.may_have_reached(post, place) and rules.overlap(post.where or place, place)


def _read_trace(db: Db, message: StoredMessage) -> Trace:
    decision = waiting.decision(db, message.id)
    assert decision
    traced = []
    if decision.turn_id or decision.decided_by is ByKernel.DELETED:
        earlier = (post.turn_id for post in posts.answering(db, message.id))
        ids = {*filter(None, (decision.turn_id, *earlier)), *turns.that_answered(db, message.id)}
        traced = [_read_turn(db, turn_id, message) for turn_id in sorted(ids)]
    attempts = [attempt for turn in traced for each in turn.rounds for attempt in each.attempts]
    return Trace(
        message=message,
        decision=decision,
        due=waiting.due(db, message.id),
        turns=traced,
        resent=list(_read_resent(db, attempts)),
        other_turn=next((t for t in turns.unfinished(db) if t.id != decision.turn_id), None),
        server_is_connecting=message.server_id not in servers.connections(db),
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


def _read_resent(db: Db, attempts: list[PostTrace]) -> Iterator[PostTrace]:
    """Yields the other posts of the drafts that these attempts left."""
    known = {each.post.id for each in attempts}
    for draft_id in dict.fromkeys(each.draft.id for each in attempts if each.draft):
        yield from (_read_post(db, p) for p in posts.of_draft(db, draft_id) if p.id not in known)


def _conclusion(trace: Trace, folder: Path) -> str:
    """Returns the short answer: whether the message was answered, and if not, why not."""
    if trace.was_answered:
        return "It was answered."
    if trace.due is not None:
        due = datetime.fromtimestamp(trace.due, UTC)
        until = f", debounced until {due:%Y-%m-%d %H:%M:%S}Z" if due > SYSTEM_CLOCK.utc() else ""
        cause = _what_stops_turns(folder) or ("" if until else _what_comes_first(trace))
        return f"It is waiting for its turn{until}. {cause}".strip()
    if trace.decision.decided_by is ByKernel.DELETED:
        return "It was deleted before it was answered."
    if not trace.turns:
        return f"It did not wake the agent, by {_describe_decider(trace)}."
    turn = trace.turns[-1].turn
    if turn.ended:
        return _conclusion_after_turn(trace, turn.error)
    if turn.error:
        stopped = "" if is_in_use(folder) else " The host is not running."
        return f"Its turn is paused, and will be resumed: {turn.error.rstrip('.')}.{stopped}"
    return f"Its turn has not ended. {_what_stops_turns(folder)}".strip()


def _what_stops_turns(folder: Path) -> str:
    """Says what keeps the host from running any turn now, if anything does."""
    if not is_in_use(folder):
        return "The host is not running."
    troubles, now = read_record(folder).troubles, SYSTEM_CLOCK.now()
    return " ".join(t.description for t in troubles if t.stops_turns and not t.is_over(now))


def _what_comes_first(trace: Trace) -> str:
    """Says what a message that is due is waiting for, while the host is able to run turns."""
    if turn := trace.other_turn:
        return f"Turn {turn.id}, for {turn.place or 'no channel'}, is under way."
    return "Its server is still connecting." if trace.server_is_connecting else ""


def _conclusion_after_turn(trace: Trace, error: str | None) -> str:
    """Says why a turn that has ended left the message unanswered."""
    others = [each.post for each in trace.attempts if not _is_reply(each.post, trace.message)]
    undelivered = [post for post in others if post.state not in ("delivered", "private")]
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
        f"{message_name(message.id)} at {timestamp(message.time)}, "
        f"from {author or 'its server'}, "
        f"in {Conversation(message.server_id or '', message.place)}{label}"
    )
    yield "received", f"{received}\n{shorten(body_of(message.content), 500)!r}"
    woke = "did not wake" if action == "never" else "woke"
    tags = ", ".join(message.tags) or "none"
    yield woke, f"{action!r}, by {_describe_decider(trace)}\nIts tags: {tags}"
    for turn in trace.turns:
        yield from _turn_steps(turn)
    yield from (_post_step(each, "later ") for each in trace.resent)


def _turn_steps(trace: TurnTrace) -> Iterator[tuple[str, str]]:
    turn = trace.turn
    resumed = f"; resumptions after a stop: {turn.resumptions}" if turn.resumptions else ""
    began = f"began at {timestamp(turn.started)}, for {turn.place or 'no channel'}{resumed}"
    yield f"turn {turn.id}", began
    model = None
    for round_ in trace.rounds:
        if round_.model and round_.model != model:
            yield "model", (model := round_.model)
        yield from map(_call_step, round_.calls)
        yield from map(_post_step, round_.attempts)
    if turn.ended:
        early = f", early: {turn.error}" if turn.error else ""
        yield f"turn {turn.id}", f"ended at {timestamp(turn.ended)}{early}"
    elif turn.error:
        yield f"turn {turn.id}", f"is paused: {turn.error}"


def _call_step(called: CallTrace) -> tuple[str, str]:
    result = called.result
    failure = f"\nIt failed: {shorten(result.text)}" if result and result.is_error else ""
    return "called", shorten(body_of([called.call]).replace("[tool_use: ", "[", 1)) + failure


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
    return f"a send tool's call, judged by {who}" if post.kind == "send" else "asked for by a tool"


def _as_json(trace: Trace) -> dict[str, object]:
    message = trace.message
    return {
        "id": message_name(message.id),
        "message_id": message.message_id,
        "received": message.time,
        "server_id": message.server_id,
        "place": output.place_as_json(message.place),
        "author": message.author and asdict(message.author),
        "tags": message.tags,
        "text": body_of(message.content),
        "wake": {"action": trace.decision.action, "decided_by": str(trace.decision.decided_by)},
        "waiting": trace.due is not None,
        "turns": list(map(_turn_as_json, trace.turns)),
        "segments": list(map(_post_as_json, trace.attempts)),
        "answered": trace.was_answered,
    }


def _turn_as_json(trace: TurnTrace) -> object:
    keys = "id", "started", "ended", "error", "resumptions"
    calls = [
        {
            "round": round_.number,
            "name": called.call.name,
            "arguments": called.call.arguments,
            "failed": called.result and called.result.is_error,
        }
        for round_ in trace.rounds
        for called in round_.calls
    ]
    about = {key: getattr(trace.turn, key) for key in keys}
    return about | {
        "place": output.place_as_json(trace.turn.place),
        "calls": calls,
        "models": [each.model for each in trace.rounds],
    }


def _post_as_json(attempt: PostTrace) -> object:
    keys = "turn_id", "round", "kind", "text", "state", "decided_by", "reason", "message_id"
    return {key: getattr(attempt.post, key) for key in keys} | {
        "server_id": attempt.post.server_id,
        "place": output.place_as_json(attempt.post.where),
        "draft": attempt.draft and draft_as_json(attempt.draft),
    }
