"""`mcpl-host status`: shows what is wrong, the servers, the waiting work and what was spent."""

import sys
from itertools import groupby
from pathlib import Path

from attrs import evolve

from host_core.cli import output
from host_core.cli.drafts import print_drafts
from host_core.cli.steering import with_control
from host_core.clock import to_the_second
from host_core.control.encoding import to_json
from host_core.values.places import Conversation
from host_core.values.reports import Cost, ServerStatus, Status, TokenUse
from host_core.values.text import shorten

MAX_ROWS = 10
"""The most rows in a table that could be long. JSON has no limit."""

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
    if count := sum(each.state == "pending" for each in found.approvals):
        output.line(f"Requests for approval: {count}. See `mcpl-host approvals`.", colour="yellow")
    for each in (each for each in found.approvals if each.state != "pending"):
        output.line(f"Request {each.id}, for {each.tool}, is {each.state} and has no result yet.")
    if found.servers:
        rows = map(_server_row, found.servers)
        output.table(("Server", "Family", "Channels", "State"), rows, "Servers")
    _print_pending(found)
    if found.tokens:
        headings = "Day (UTC)", "For", "Input", "Output", "From the cache"
        output.table(headings, map(_token_row, found.tokens), "Tokens")
    if any(each.cost is not None for each in found.costs):
        for by, costs in groupby(found.costs, key=lambda each: each.by):
            lines = list(map(_cost_row, costs))
            shown = lines if by == "day" else lines[:MAX_ROWS]
            title = f"Cost by {by}" if by == "day" else _title(f"Cost by {by}", len(lines))
            output.table((by.capitalize(), "Input", "Output", "Cost"), shown, title)


def _title(name: str, count: int) -> str:
    return name if count <= MAX_ROWS else f"{name} ({MAX_ROWS} of {count}; --json has all)"


def _print_pending(found: Status) -> None:
    """Prints the tables of waiting messages, the outbox and drafts, where they are not empty."""
    if found.waiting:
        rows = (
            (to_the_second(q.since), str(q.messages), str(Conversation(q.server_id, q.place)))
            for q in found.waiting[:MAX_ROWS]
        )
        output.table(("Since", "Messages", "In"), rows, _title("Waiting", len(found.waiting)))
    if found.outbox:
        posts = (
            (to_the_second(post.since), str(post.place), post.reason, shorten(post.text))
            for post in found.outbox[:MAX_ROWS]
        )
        output.table(("Since", "For", "Why", "Text"), posts, _title("Outbox", len(found.outbox)))
    if found.drafts:
        latest = (evolve(each, text=shorten(each.text)) for each in found.drafts[:MAX_ROWS])
        print_drafts(latest, _title("Drafts", len(found.drafts)))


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


def _cost_row(each: Cost) -> tuple[str, ...]:
    name = each.name or f"no {each.by}"
    if each.person:
        name = f"{each.person.server_id}: {name} (id {each.person.id!r})"
    elif each.place:
        name = f"{each.place.server_id}: {name}"
    cost = "no price" if each.cost is None else f"{each.cost:,.4f}"
    return name, f"{each.input_tokens:,}", f"{each.output_tokens:,}", cost
