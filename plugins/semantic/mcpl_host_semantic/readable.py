"""Finds the best hits that the calling turn may read, in an index that holds every circle.

The index only proposes candidates, and `History.entries` decides on each. History knows the turn by
its task, so all of this runs in that task. No decision is kept, because the rules can change.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from attrs import evolve, frozen

from host_core import Destination, History, HistoryScope, Place
from mcpl_host_semantic.embedding import Model
from mcpl_host_semantic.index import Index
from mcpl_host_semantic.records import Record
from mcpl_host_semantic.selection import Hit, Room, Selection

# Each batch of candidates is this many times larger than the one before.
GROWTH = 4
LARGEST_BATCH = 4000
# Checking one candidate costs about as much as listing this many readable messages.
LISTED_FOR_EACH_CANDIDATE = 8
# Posted words can match better than the whole reply by which they were ranked, so a search looks
# this many hits beyond its limit.
SPARE_HITS = 20
MAX_RESCORED = 100
LATEST_ENTRIES = 100


@frozen
class ReadableSearch:
    """Searches the index on behalf of whichever turn is calling."""

    _history: History
    _index: Index
    _model: Model
    _batch_size: int

    async def best(self, query: bytes, selection: Selection) -> list[Hit]:
        if self._history.may_read():
            return await self._in_every_circle(query, selection)
        return await self._in_some_circles(query, selection)

    async def behind(self) -> int:
        """Counts the messages that the index lacks, among the latest that the turn could hear."""
        page = await self._history.extract(HistoryScope(), limit=LATEST_ENTRIES, newest_first=True)
        lacking = await self._index.lacking([e.id for e in page.entries if e.kind == "heard"])
        return len(await self._history.entries(lacking, "semantic")) if lacking else 0

    async def _in_every_circle(self, query: bytes, selection: Selection) -> list[Hit]:
        """Searches for a turn that may read every circle.

        Such a turn reads all of a message, or none of it if another turn is still making it. An
        entry that has changed since it was indexed shows its new text, with its old score.
        """
        hits: dict[bytes, Hit] = {}
        async with aclosing(self._candidates(query, selection)) as candidates:
            async for hit, records in candidates:
                record = next((each for each in records if each.digest == hit.digest), records[0])
                hits.setdefault(record.digest, Hit.of(record, hit.score, hit.part))
                if len(hits) == selection.limit:
                    break
        return list(hits.values())

    async def _in_some_circles(self, query: bytes, selection: Selection) -> list[Hit]:
        """Searches for a turn from which some circles are hidden.

        A stored hit is used only if history gives this turn exactly the entry that was indexed.
        Otherwise the indexed text may have hidden parts, which even its score could reveal. So the
        readable text is scored again, and `min_score` is applied only after that.
        """
        hits: dict[bytes, Hit] = {}
        changed: dict[bytes, Record] = {}
        wider = evolve(selection, limit=selection.limit + SPARE_HITS, min_score=None)
        async with aclosing(self._candidates(query, wider)) as candidates:
            async for hit, records in candidates:
                if same := next((each for each in records if each.digest == hit.digest), None):
                    hits[hit.digest] = Hit.of(same, hit.score, hit.part)
                else:
                    changed |= {each.digest: each for each in records}
                if len(hits) >= wider.limit or len(changed) >= MAX_RESCORED:
                    break
        fresh = await self._scored(query, [r for r in changed.values() if r.digest not in hits])
        ranked = sorted([*hits.values(), *fresh], key=lambda hit: -hit.score)
        least = selection.min_score
        return [hit for hit in ranked if least is None or hit.score >= least][: selection.limit]

    async def _candidates(
        self, query: bytes, selection: Selection
    ) -> AsyncGenerator[tuple[Hit, list[Record]], None]:
        """Yields stored hits, best first, each with what the turn may read of its message.

        A reply can be readable wherever it was posted, so no room rules one out. To spare a small
        circle from checking every reply, each batch also lists more of what the turn may read.
        Once that list is complete, only the messages on it are ranked.
        """
        listing, checked = _Listing(self._history), list[int]()
        while True:
            batch = await self._index.search(query, selection)
            readable = defaultdict(list)
            for entry in await self._history.entries([hit.message for hit in batch], "semantic"):
                readable[entry.id].append(entry)
            for hit in batch:
                records = (Record.of(each, with_notes=False) for each in readable[hit.message])
                if wanted := [r for r in records if r.passages and selection.has_place_of(r)]:
                    yield hit, wanted
            if len(batch) < selection.limit:
                return
            size = min(GROWTH * selection.limit, LARGEST_BATCH)
            if not self._history.may_read() and selection.only_messages is None:
                listed = await listing.read_more(
                    min(LISTED_FOR_EACH_CANDIDATE * size, LARGEST_BATCH)
                )
                selection = evolve(selection, only_messages=listed)
                if listed is None and not checked:
                    selection = evolve(selection, hidden_rooms=await self._hidden_rooms())
            checked += (hit.entry for hit in batch)
            selection = evolve(selection, limit=size, skipped=tuple(checked))

    async def _hidden_rooms(self) -> list[Room]:
        return [
            (server, channel, audience)
            for server, channel, audience in await self._index.rooms()
            if not self._history.may_read(Place(Destination(server, channel), audience=audience))
        ]

    async def _scored(self, query: bytes, records: list[Record]) -> list[Hit]:
        """Embeds entries that the index does not hold, and scores each by its best passage."""
        from mcpl_host_semantic.vectors import cosine

        texts = list(dict.fromkeys(text for record in records for text in record.passages))
        scores: dict[str, float] = {}
        for start in range(0, len(texts), self._batch_size):
            batch = texts[start : start + self._batch_size]
            vectors = zip(batch, await self._model.embed_accepted(batch), strict=True)
            scores |= {text: cosine(query, vector) for text, vector in vectors if vector}
        hits = []
        for record in records:
            passages = record.passages
            if scored := [(scores[text], n) for n, text in enumerate(passages) if text in scores]:
                hits.append(Hit.of(record, *max(scored)))
        return hits


class _Listing:
    """Lists the ids of the messages that the turn may read, a page at a time."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._found: set[str] = set()
        self._cursor: int | None = None
        self._has_gaps = False

    async def read_more(self, count: int) -> set[str] | None:
        """Reads up to `count` more entries. Returns all the ids if the list is now complete."""
        if self._has_gaps:
            return None
        page = await self._history.extract(HistoryScope(), limit=count, cursor=self._cursor)
        self._found.update(entry.id for entry in page.entries)
        self._cursor = page.cursors[-1] if page.cursors else self._cursor
        self._has_gaps = page.behind > 0
        return None if page.has_more or self._has_gaps else self._found
