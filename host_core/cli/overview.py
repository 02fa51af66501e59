"""`status`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from attrs import asdict, evolve

from host_core.cli import printing
from host_core.cli.listings import draft_as_json, drafts_table
from host_core.config.reading import Source
from host_core.history.spending import Spent
from host_core.reports.status import ServerStatus, Status, status_of

MOST_ROWS = 10
_PURPOSES = {"summary": "summaries", "server": "servers' inferences"}


def status(path: Path, days: int, *, as_json: bool) -> None:
    source = Source.from_file(path)
    found = status_of(source.data_dir(), source.server_ids(), days)
    printing.json(_as_json(found)) if as_json else _show(found)


def _as_json(found: Status) -> object:
    return {
        "running": found.is_running,
        "servers": [asdict(each) for each in found.servers],
        "turns": [
            {"id": turn.id, "place": printing.flat(turn.place), "started": turn.started}
            for turn in found.unfinished
        ],
        "waiting": [
            {
                "server_id": each.conversation.server_id,
                "place": printing.flat(each.conversation.place),
                "messages": each.messages,
                "since": _time(each.since),
            }
            for each in found.waiting
        ],
        "outbox": [
            {
                "place": printing.flat(post.aim),
                "since": _time(post.queued_at or 0),
                "reason": post.reason,
                "text": post.text,
            }
            for post in found.outbox
        ],
        "drafts": list(map(draft_as_json, found.drafts)),
        "tokens": [
            asdict(each, filter=lambda key, _: key.name != "usage")
            | asdict(each.usage)
            | {"cache_hit_rate": _hit_rate(each)}
            for each in found.tokens
        ],
    }


def _show(found: Status) -> None:
    printing.line(f"The host is {'running' if found.is_running else 'not running'}.")
    for turn in found.unfinished:
        state = "is under way" if found.is_running else "will be resumed"
        printing.line(f"Turn {turn.id}, for {turn.place or 'no channel'}, {state}.")
    waiting = sum(each.messages for each in found.waiting)
    printing.line(
        f"Waiting messages: {waiting}. In the outbox: {len(found.outbox)}. "
        f"Open drafts: {len(found.drafts)}."
    )
    if found.servers:
        rows = map(_server_row, found.servers)
        printing.table(("Server", "Family", "Channels", "State"), rows, "Servers")
    _show_what_waits(found)
    if found.tokens:
        headings = "Day (UTC)", "For", "Input", "Output", "From the cache"
        printing.table(headings, _token_rows(found.tokens), "Tokens")


def _show_what_waits(found: Status) -> None:
    def title(name: str, count: int) -> str:
        return name if count <= MOST_ROWS else f"{name} ({MOST_ROWS} of {count}; --json has all)"

    if found.waiting:
        rows = (
            (printing.moment(_time(each.since)), str(each.messages), str(each.conversation))
            for each in found.waiting[:MOST_ROWS]
        )
        printing.table(("Since", "Messages", "In"), rows, title("Waiting", len(found.waiting)))
    if found.outbox:
        posts = (
            (printing.moment(_time(p.queued_at or 0)), str(p.aim), p.reason, printing.gist(p.text))
            for p in found.outbox[:MOST_ROWS]
        )
        printing.table(("Since", "For", "Why", "Text"), posts, title("Outbox", len(found.outbox)))
    if found.drafts:
        latest = (evolve(each, text=printing.gist(each.text)) for each in found.drafts[:MOST_ROWS])
        drafts_table(latest, title("Drafts", len(found.drafts)))


def _server_row(server: ServerStatus) -> tuple[str, ...]:
    since = f" since {printing.moment(server.since)}" if server.since else ""
    last = "; it was away" if server.state == "stopped" else ""
    reason = f"{last}: {server.reason}" if server.reason else ""
    return server.id, server.family or "none", str(server.channels), server.state + since + reason


def _token_rows(spent: list[Spent]) -> Iterator[tuple[str, ...]]:
    for each in spent:
        where = f"{each.server_id}: {each.label or each.channel_id or 'no channel'}"
        rate = _hit_rate(each)
        yield (
            each.day,
            where if each.server_id else _PURPOSES.get(each.purpose, each.purpose),
            f"{each.usage.input_tokens:,}",
            f"{each.usage.output_tokens:,}",
            "" if rate is None else f"{rate:.0%}",
        )


def _hit_rate(spent: Spent) -> float | None:
    usage = spent.usage
    return usage.cache_read_tokens / usage.input_tokens if usage.input_tokens else None


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
