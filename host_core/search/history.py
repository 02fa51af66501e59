"""Implements `History`, for plugins and for the `history` command.

Queries run in threads, on read-only connections of their own, so that none holds up a turn. Each
is limited to what the calling turn may read, if a turn is calling.
"""

import json
import math
import re
import signal
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio
from attrs import evolve, field, frozen

from host_core.circles import Reads
from host_core.search import queries, ranking
from host_core.search.entries import EntryRenderer, crossings_of
from host_core.search.queries import Filter
from host_core.store import database, labels, messages, summaries
from host_core.store import servers as stored
from host_core.store.database import Db
from host_core.store.labels import Viewer
from host_core.store.messages import StoredMessage
from host_core.store.summaries import Summary
from host_core.tasks import plugin_code
from host_core.values import targets
from host_core.values.content import Block, Text
from host_core.values.errors import ArgumentError, HostError, ToolError, UnknownTarget
from host_core.values.history import (
    HistoryCount,
    HistoryEntry,
    HistoryFeed,
    HistoryPage,
    HistoryQuery,
    HistoryScope,
    Purpose,
)
from host_core.values.memory import Ranker
from host_core.values.places import Channel, Destination, Place, Room
from host_core.values.text import repair_surrogates
from host_core.values.turns import CurrentTurn, circles_read_by, new_current_turn

P = ParamSpec("P")
T = TypeVar("T")

AT_ONCE = 4
REGEX_SECONDS = 30

_REGEX_WORKER = Path(__file__).with_name("regex_worker.py")
_TOO_SLOW = ": that regex takes too long. Simplify it, or narrow the range"

LARGEST_COUNT = 1 << 62

LONGEST_NAME = 1000
MOST_AUTHORS = 100

LONGEST_QUESTION = 2000
MOST_RECALLED = 100
RANKER_SECONDS = 2


class Reader:
    """Runs queries beside the store's writer, a few at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # With anyio's shared limiter, many searches at once could take all the plugins' threads.
        self._limiter = anyio.CapacityLimiter(AT_ONCE)

    async def run(
        self, read: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs `read` on a snapshot of the store. Cancelling the call interrupts the query."""
        abandoned = threading.Event()

        def work() -> T:
            with closing(database.connect_to_read(self._folder)) as db:
                db.set_progress_handler(abandoned.is_set, 1_000_000)
                db.execute("BEGIN")
                return read(db, *args, **kwargs)

        try:
            return await anyio.to_thread.run_sync(
                work, abandon_on_cancel=True, limiter=self._limiter
            )
        except (sqlite3.Error, json.JSONDecodeError) as error:
            if database.is_damage(error):
                raise database.StoreDamaged(error) from None
            raise HostError(f"cannot read the store in {self._folder}: {error}") from None
        finally:
            abandoned.set()

    async def search_by_regex(
        self, query: HistoryQuery, texts: queries.Sql, limit: int
    ) -> HistoryPage:
        """Runs a regex search in a process of its own, which is stopped if it takes too long."""
        sql, parameters = texts
        job = {
            "store": database.how_to_read(self._folder),
            "sql": sql,
            "parameters": parameters,
            "pattern": query.text,
            "case_sensitive": query.case_sensitive,
            "count": limit + 1,
            "seconds": REGEX_SECONDS,
        }
        command = [sys.executable, "-I", "-S", str(_REGEX_WORKER)]
        async with self._limiter:
            done = await anyio.run_process(command, input=json.dumps(job).encode(), check=False)
        if -done.returncode in (signal.SIGALRM, signal.SIGVTALRM):
            raise ArgumentError("query", _TOO_SLOW)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ArgumentError("query", f": the regex search failed ({cause or done.returncode})")
        answer = json.loads(done.stdout)
        if "invalid" in answer:
            raise ArgumentError("query", f" is not a valid regex: {answer['invalid'][:200]}")
        return await self.run(queries.page_of, answer["hits"], limit)


@frozen
class StoredHistory:
    """The part of `History` that needs only the store, and so works without a running host.

    `registered` returns the channels that servers have now, for resolving a channel's name.
    `can_read` says whether a reader of some circles may read a room. With `seen_from`, queries find
    only what a turn in that room could.
    """

    _reader: Reader
    _registered: Callable[[], Sequence[Channel]]
    _current_turn: CurrentTurn = field(factory=new_current_turn, kw_only=True)
    _can_read: Callable[[Reads, Room], bool] = field(default=lambda reads, room: True, kw_only=True)
    _seen_from: Room | None = field(default=None, kw_only=True)

    def may_read(self, where: Place | Destination | None = None) -> bool:
        reads = circles_read_by(self._current_turn.get())
        return reads is None or (where is not None and self._can_read(reads, Room.of(where)))

    async def scope(self, arguments: Mapping[str, Any]) -> HistoryScope:
        scope = read_scope(arguments)
        if scope.channel_id is None:
            return scope
        reads = circles_read_by(self._current_turn.get())

        def is_readable(channel: Channel) -> bool:
            return self._can_read(reads, Room.of(channel.destination))

        resolve = partial(_with_channel_resolved, scope, self._registered(), is_readable)
        return await self._query(HistoryScope(), resolve)

    async def search(
        self,
        query: HistoryQuery,
        scope: HistoryScope,
        *,
        limit: int,
        cursor: int | None = None,
        oldest_first: bool = False,
    ) -> HistoryPage:
        _check_counts(limit=limit, cursor=cursor or 0)
        if not query.text:
            raise ArgumentError("query", " is empty")
        if query.regex and query.whole_word:
            raise ArgumentError("wholeWord", r" cannot go with regex. Write \b in the pattern")
        query, order = (
            evolve(query, text=repair_surrogates(query.text)),
            "ASC" if oldest_first else "DESC",
        )
        if query.regex:
            texts = await self._query(scope, queries.for_regex, query.text, cursor, order)
            return await self._reader.search_by_regex(query, texts, limit)
        return await self._query(scope, queries.search, query, limit, cursor, order)

    async def recall(self, question: str, scope: HistoryScope, *, limit: int) -> HistoryPage:
        _check_counts(limit=limit)
        if not question.strip() or len(question) > LONGEST_QUESTION:
            raise ArgumentError("query", f" must have 1 to {LONGEST_QUESTION:,} characters")
        question, limit = repair_surrogates(question), min(limit, MOST_RECALLED)
        others = await self._other_rankings(question, scope)
        return await self._query(scope, ranking.recall, question, limit, others)

    async def _other_rankings(self, question: str, scope: HistoryScope) -> list[dict[int, float]]:
        return []

    async def extract(
        self,
        scope: HistoryScope,
        *,
        limit: int,
        offset: int = 0,
        cursor: int | None = None,
        newest_first: bool = False,
    ) -> HistoryPage:
        _check_counts(limit=limit, offset=offset, cursor=cursor or 0)
        order = "DESC" if newest_first else "ASC"
        return await self._query(scope, queries.extract, limit, offset, cursor, order)

    async def around(
        self, message_id: str, scope: HistoryScope | None = None, *, before: int, after: int
    ) -> HistoryPage:
        _check_counts(before=before, after=after)

        def read(db: Db, viewer: Viewer | None) -> HistoryPage:
            if (message := message_named(db, message_id, viewer)).kind == "summary":
                raise ToolError("that is a summary. Read it whole, or extract from its timestamp")
            readable = queries.readable_by(db, viewer)
            wanted = queries.within(scope or _its_channel(db, readable, message.id), readable)
            return queries.around(db, wanted, message.id, before, after)

        return await self._read(read)

    async def count(self, scope: HistoryScope) -> tuple[HistoryCount, ...]:
        return await self._query(scope, queries.count)

    async def blocks(self, message_id: str) -> tuple[Block, ...]:
        return (await self._read(lambda db, viewer: message_named(db, message_id, viewer))).content

    async def circles_of_turns(self, turn_ids: Iterable[int]) -> Mapping[int, str]:
        wanted = list(turn_ids)

        def read(db: Db, viewer: Viewer | None) -> dict[int, str]:
            found = labels.of_turns(db, wanted).items()
            return {t: str(label) for t, label in found if not viewer or viewer.can_read(label, t)}

        return await self._read(read)

    async def summary(self, message_id: str) -> Summary | None:
        """Returns the summary with this id, or None if that message is of another kind."""

        def read(db: Db, viewer: Viewer | None) -> Summary | None:
            message = message_named(db, message_id, viewer)
            return summaries.get(db, message.id) if message.kind == "summary" else None

        return await self._read(read)

    async def _read(self, read: Callable[[Db, Viewer | None], T]) -> T:
        """Runs `read` for the turn that is calling. Every query goes through this."""
        if room := self._seen_from:
            return await self._reader.run(lambda db: read(db, labels.viewer_in(db, room)))
        if (turn := self._current_turn.get()) is None:
            return await self._reader.run(read, None)
        # The id of a preview is that of the next real turn, whose rounds it must not see.
        turn_id, reads = 0 if turn.is_preview else turn.id, circles_read_by(turn)
        return await self._reader.run(lambda db: read(db, labels.viewer(db, turn_id, reads)))

    async def _query(
        self,
        scope: HistoryScope,
        query: Callable[Concatenate[Db, Filter, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        def read(db: Db, viewer: Viewer | None) -> T:
            return query(
                db, queries.within(scope, queries.readable_by(db, viewer)), *args, **kwargs
            )

        return await self._read(read)


@frozen
class LiveHistory(StoredHistory):
    """All of `History`. The feed renders messages, which needs the running host's plugins."""

    _renderer: EntryRenderer
    _rankers: Sequence[tuple[str, Ranker]]
    _report: Callable[[str, str, Exception], object]

    async def _other_rankings(self, question: str, scope: HistoryScope) -> list[dict[int, float]]:
        rankings = []
        for plugin, rank in self._rankers:
            try:
                with anyio.fail_after(RANKER_SECONDS), plugin_code():
                    scores = await rank(question, scope, MOST_RECALLED)
                    rankings.append(
                        {
                            n: float(score)
                            for name, score in scores.items()
                            if (n := _number_in(name)) and math.isfinite(score)
                        }
                    )
            except Exception as error:
                self._report(plugin, "mcpl_rankers", error)
        return rankings

    async def feed(
        self, after: int = 0, limit: int = 100, purpose: Purpose = "search"
    ) -> HistoryFeed:
        _check_counts(after=after, limit=limit)
        return await self._read(
            partial(self._renderer.feed, after=after, limit=limit, purpose=purpose)
        )

    async def entries(
        self, message_ids: Sequence[str], purpose: Purpose = "search"
    ) -> tuple[HistoryEntry, ...]:
        def read(db: Db, viewer: Viewer | None) -> tuple[HistoryEntry, ...]:
            found = filter(None, (_with_name(db, each) for each in dict.fromkeys(message_ids)))
            return self._renderer.visible(db, viewer, found, purpose)

        return await self._read(read)

    @property
    def rendering(self) -> str:
        return self._renderer.hooks_fingerprint + self._renderer.table_fingerprint


def message_named(db: Db, name: str, viewer: Viewer | None = None) -> StoredMessage:
    """Returns as much as the viewer may read of the message with a public id such as `m12`.

    It raises the same `ToolError` for a message that is hidden as for one that does not exist.
    """
    if message := _with_name(db, name):
        if viewer is None or viewer.can_read(messages.label_of(db, message), message.turn_id):
            return message
        crossings = crossings_of(db, message)
        if words := [Text(p.text) for p, label in crossings if viewer.can_read(label, p.turn_id)]:
            return evolve(message, content=tuple(words))
    raise ToolError(f"there is no message {name!r:.80}. The history tools give ids like m12")


def _with_name(db: Db, name: str) -> StoredMessage | None:
    if not 0 < (number := _number_in(name)) <= messages.last_id(db):
        return None
    return message if (message := messages.get(db, number)).kind != "forgotten" else None


def _number_in(name: str) -> int:
    found = re.fullmatch(r"(?:msg:|sum:)?m([1-9][0-9]{0,13})", name.strip())
    return int(found[1]) if found else 0


def _its_channel(db: Db, readable: Filter, message_id: int) -> HistoryScope:
    """Returns the scope of a message's channel, or of everything if it has none or several."""
    places = [entry.place for entry in queries.of_message(db, readable, message_id) if entry.place]
    if len({place.destination for place in places}) != 1:
        return HistoryScope()
    return HistoryScope(server_id=places[0].server_id, channel_id=places[0].channel_id)


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not 0 <= count <= LARGEST_COUNT:
            raise ArgumentError(name, " is out of range")


def read_scope(arguments: Mapping[str, Any]) -> HistoryScope:
    """Parses the arguments that make a scope. The channel is left as it was written."""
    since, until = _time(arguments, "from", time.min), _time(arguments, "to", time.max)
    if since and until and since > until:
        raise ArgumentError("from", " is later than to")
    server_id, channel_id, thread_id = (
        None if arguments.get(key) is None else _name(key, arguments[key])
        for key in ("serverId", "channelId", "threadId")
    )
    return HistoryScope(
        since=since,
        until=until,
        server_id=server_id,
        channel_id=channel_id,
        thread_id=thread_id,
        authors=_authors(arguments, "author"),
        excluded_authors=_authors(arguments, "excludeAuthor"),
    )


def _with_channel_resolved(
    scope: HistoryScope,
    registered: Sequence[Channel],
    is_readable: Callable[[Channel], bool],
    db: Db,
    readable: Filter,
) -> HistoryScope:
    """Resolves a scope's channel.

    It tries the ids in history, then the names that channels have now, then those that they had.
    """
    target = scope.channel_id or ""
    servers = queries.servers_with(db, readable, target)
    if having := [each for each in servers if scope.server_id in (None, each)]:
        return evolve(scope, server_id=having[0] if len(having) == 1 else None)
    known: list[Channel] = []
    for channels in registered, stored.named_channels(db):
        on_its_server = (each for each in channels if scope.server_id in (None, each.server_id))
        known += filter(is_readable, on_its_server)
        if found := targets.matching(target, known):
            break
    if not found and not target.startswith(("#", "@", "<")):
        return scope
    try:
        channel = targets.resolve(target, {c.destination: c for c in found or known}.values())
    except UnknownTarget as error:
        raise ArgumentError("channelId", f": {error}") from None
    return evolve(scope, server_id=channel.server_id, channel_id=channel.id)


def _time(arguments: Mapping[str, Any], key: str, of_a_bare_date: time) -> datetime | None:
    """Parses an ISO 8601 time. A date alone is given the time of day `of_a_bare_date`."""
    if (written := arguments.get(key)) is None:
        return None
    text = str(written).strip().upper()
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), of_a_bare_date, UTC)
    with suppress(ValueError, OverflowError):
        parsed = datetime.fromisoformat(text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    raise ArgumentError(
        key,
        f" must be an ISO 8601 date or time, such as 2027-01-05 or 2027-01-05T10:00:00Z, "
        f"not {written!r:.80}",
    )


def _authors(arguments: Mapping[str, Any], key: str) -> tuple[str, ...]:
    """Parses one author or a list of them. A mention also stands for the bare name or id."""
    if (written := arguments.get(key)) is None:
        return ()
    listed = written if isinstance(written, list | tuple) else [written]
    names = [_name(key, each) for each in listed if not isinstance(each, str) or each.strip()]
    if not names:
        raise ArgumentError(key, " names nobody. Leave it out, or give names or ids")
    if len(names) > MOST_AUTHORS:
        raise ArgumentError(key, f" has more than {MOST_AUTHORS} names")
    bare = [re.sub(r"^<@!?(.+)>$|^@", r"\1", name.strip()) for name in names]
    return tuple(dict.fromkeys(names + bare))


def _name(key: str, value: object) -> str:
    """Parses a name or an id. A number is accepted, because models often write an id as one."""
    if type(value) not in (str, int) or not str(value).strip() or len(str(value)) > LONGEST_NAME:
        raise ArgumentError(key, f" must be a name or an id, not {value!r:.80}")
    return repair_surrogates(str(value))
