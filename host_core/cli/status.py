"""`mcpl-host status`: shows what is wrong, the servers, the waiting work and the tokens used."""

import sys
from pathlib import Path

from attrs import evolve

from host_core.cli import output
from host_core.cli.drafts import print_drafts
from host_core.cli.steering import with_control
from host_core.clock import to_the_second
from host_core.control.encoding import to_json
from host_core.values.places import Conversation
from host_core.values.reports import ServerStatus, Status, TokenUse
from host_core.values.text import shorten

MAX_ROWS = 10
"""The most rows in the tables of waiting messages, the outbox and drafts. JSON has no limit."""

_PURPOSES = {"summary": "summaries", "server": "servers' inferences", "probe": "probes"}


def status(path: Path, days: int, *, check: bool, as_json: bool) -> None:
    found = with_control(path, lambda control: control.status(days=days))
    if as_json:
        output.json(to_json(found))
    else:
        _print_status(found)
    if check and not found.ok:
        sys.exit(1)


def _print_status(found: Status) -> None:
    output.line(f"The host is {'running' if found.running else 'not running'}.")
    if found.paused_since:
        since = to_the_second(found.paused_since)
        output.line(
            f"The agent has been paused since {since}. `mcpl-host resume` ends that.",
            colour="yellow",
        )
    for trouble in found.troubles:
        since = to_the_second(trouble.since)
        output.line(f"Trouble since {since}. {trouble.description}", colour="red")
    if found.unsent_alerts:
        output.line(f"Alerts that have not been posted yet: {found.unsent_alerts}.")
    for turn in found.turns:
        state = "is under way" if turn.paused is None else "is paused"
        state = state if found.running else "will be resumed"
        state = "is cancelled, and is waiting for a tool to return" if turn.is_cancelled else state
        output.line(f"Turn {turn.id}, for {turn.place or 'no channel'}, {state}.")
    waiting = sum(each.messages for each in found.waiting)
    output.line(
        f"Waiting messages: {waiting}. In the outbox: {len(found.outbox)}. "
        f"Open drafts: {len(found.drafts)}."
    )
    if found.servers:
        rows = map(_server_row, found.servers)
        output.table(("Server", "Family", "Channels", "State"), rows, "Servers")
    _print_pending(found)
    if found.tokens:
        headings = "Day (UTC)", "For", "Input", "Output", "From the cache"
        output.table(headings, map(_token_row, found.tokens), "Tokens")


def _print_pending(found: Status) -> None:
    """Prints the tables of waiting messages, the outbox and drafts, where they are not empty."""

    def title(name: str, count: int) -> str:
        return name if count <= MAX_ROWS else f"{name} ({MAX_ROWS} of {count}; --json has all)"

    if found.waiting:
        rows = (
            (to_the_second(q.since), str(q.messages), str(Conversation(q.server_id, q.place)))
            for q in found.waiting[:MAX_ROWS]
        )
        output.table(("Since", "Messages", "In"), rows, title("Waiting", len(found.waiting)))
    if found.outbox:
        posts = (
            (to_the_second(post.since), str(post.place), post.reason, shorten(post.text))
            for post in found.outbox[:MAX_ROWS]
        )
        output.table(("Since", "For", "Why", "Text"), posts, title("Outbox", len(found.outbox)))
    if found.drafts:
        latest = (evolve(each, text=shorten(each.text)) for each in found.drafts[:MAX_ROWS])
        print_drafts(latest, title("Drafts", len(found.drafts)))


def _server_row(server: ServerStatus) -> tuple[str, ...]:
    since = f" since {to_the_second(server.since)}" if server.since else ""
    last = "; it was away" if server.state == "stopped" else ""
    reason = f"{last}: {server.reason}" if server.reason else ""
    return server.id, server.family or "none", str(server.channels), server.state + since + reason


def _token_row(use: TokenUse) -> tuple[str, ...]:
    where = f"{use.server_id}: {use.label or use.channel_id or 'no channel'}"
    return (
        use.day,
        where if use.server_id else _PURPOSES.get(use.purpose, use.purpose),
        f"{use.input_tokens:,}",
        f"{use.output_tokens:,}",
        "" if use.cache_hit_rate is None else f"{use.cache_hit_rate:.0%}",
    )
