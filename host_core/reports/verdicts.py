"""Puts a message's story into words."""

import re
from datetime import UTC, datetime

from host_core.history.posts import Post
from host_core.reports.story import Segment, Story, is_reply
from host_core.turns.inbox import AS_HISTORY, BY_MAX_WAITING
from host_core.turns.loops import BY_THE_BOT_BUDGET

_DECIDERS = {
    "plugin waking": "the default rules (plugin waking)",
    "kernel": "the kernel, since no rule and no plugin decided",
    AS_HISTORY.decided_by: "the kernel, since it came as history when its channel was opened",
    BY_THE_BOT_BUDGET: f"{BY_THE_BOT_BUDGET}, since no person had spoken there for so many turns",
    BY_MAX_WAITING: f"{BY_MAX_WAITING}, since so many of its server's messages were waiting",
}
FATES = {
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


def decider(story: Story) -> str:
    name = story.decision.decided_by
    if rule := re.fullmatch(r"wake\[(\d+)\]", name):
        return f"your rule {name}, which was [[wake]] number {int(rule[1]) + 1} in the file"
    return _DECIDERS.get(name, name)


def fate(segment: Segment) -> str:
    """Where, by whom and why."""
    post, draft = segment.post, segment.draft
    where = post.where or (post.server_id and f"somewhere on server {post.server_id!r}")
    parts = [
        f"{'to' if post.state == 'delivered' else 'for'} {where}" if where else "",
        f"as message {post.message_id!r}" if post.message_id else "",
        _agent_of(post),
        f"because {post.reason}" if post.reason else "",
        f"kept as draft {draft.id}, which is now {draft.state}" if draft else "",
    ]
    return "; ".join(filter(None, parts))


def verdict(story: Story, *, is_running: bool) -> str:
    """The short answer."""
    stopped = "" if is_running else " The host is not running."
    if story.was_answered:
        return "It was answered."
    if story.due is not None:
        due = datetime.fromtimestamp(story.due, UTC)
        until = f", debounced until {due:%Y-%m-%d %H:%M:%S}Z" if due > datetime.now(UTC) else ""
        busy = "" if until else " Another turn, its server or the day's tokens can hold it up."
        return f"It is waiting for its turn{until}.{stopped or busy}"
    if not story.turns:
        return f"It did not wake the agent, by {decider(story)}."
    turn = story.turns[-1].turn
    if turn.ended is None:
        return f"Its turn has not ended.{stopped}"
    return _of_an_ended_turn(story, turn.error)


def _of_an_ended_turn(story: Story, error: str | None) -> str:
    posts = [each.post for each in story.segments if not is_reply(each.post, story.message)]
    unsaid = [post for post in posts if post.state not in ("delivered", "private")]
    replies = (each.post for each in story.segments if is_reply(each.post, story.message))
    all_are_held = {post.state for post in unsaid} == {"held"}
    if all_are_held and not error and any(post.where is None for post in replies):
        return "A send tool posted, but the host cannot tell where, and other words were held."
    for post in reversed(unsaid):
        if post.state in ("queued", "unconfirmed") or not error:
            return f"The agent's words are {FATES[post.state]}: {post.reason}."
    if error:
        return f"Its turn ended early: {error.rstrip('.')}."
    if any(post.state == "delivered" for post in posts):
        return "The agent spoke, but not where it was asked."
    if posts:
        return f"The agent's words were kept private: {posts[-1].reason or 'routing chose so'}."
    rounds = story.turns[-1].rounds
    if rounds and rounds[-1].ends_turn:
        return "The agent chose to end its turn with no reply."
    return "The model wrote no reply."


def _agent_of(post: Post) -> str:
    who = "the kernel" if post.decided_by == "kernel" else f"plugin {post.decided_by}"
    if post.kind == "prose":
        return f"routed by {who}"
    return f"a send tool's call, judged by {who}" if post.kind == "send" else "asked for by a tool"
