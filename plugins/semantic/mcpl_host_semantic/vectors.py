"""The arithmetic on vectors: scaling them for storage, and ranking them against a query.

This module needs numpy, which is slow to import, so it is imported only when first used.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcpl_host_semantic.embedding import Rejected
from mcpl_host_semantic.records import MESSAGE_LEVEL, milliseconds
from mcpl_host_semantic.selection import PassageRow, Room, Selection

# The matrix grows by adding blocks, since copying it to a larger array would double its memory.
BLOCK_ROWS = 4096

_REMOVED = 0
"""The entry id that marks a removed row. Real ids start at 1."""

_NO_ROOM = -1


def pack(numbers: ArrayLike) -> bytes:
    """Returns a vector as float32 bytes of unit length, so that a dot product is a cosine."""
    vector = np.asarray(numbers, np.float64)
    length = np.linalg.norm(vector)
    if vector.ndim != 1 or not vector.size or not length < np.inf:
        raise Rejected("the model gave something that is not a usable vector")
    return (vector / (length or 1)).astype(np.float32).tobytes()


def cosine(one: bytes, other: bytes) -> float:
    return float(np.vecdot(np.frombuffer(one, np.float32), np.frombuffer(other, np.float32)))


class Matrix:
    """The index's vectors in memory, one row for each passage, with the labels that filter them."""

    def __init__(self) -> None:
        self._size = 0
        self._blocks: list[NDArray[np.float32]] = []
        # Each passage's entry, part, time, level, server and channel, and the room in which it was
        # heard. The last three are stored as the numbers that `_numbers` and `_rooms` give them.
        # Then come the keys of its thread, and of its author's id and name.
        self._labels = np.empty((10, 0), np.int64)
        self._numbers: dict[str | None, int] = {}
        self._rooms: dict[Room, int] = {}

    def rooms(self) -> list[Room]:
        return list(self._rooms)

    def extend(self, rows: Sequence[PassageRow]) -> None:
        if not rows:
            return
        start, end = self._size, self._size + len(rows)
        if end > self._labels.shape[1]:
            self._labels = np.pad(self._labels, ((0, 0), (0, end)))
        self._labels[:, start:end] = np.transpose([self._labels_of(row) for row in rows])
        for position, row in enumerate(rows, start):
            vector = np.frombuffer(row.vector, np.float32)
            if position == len(self._blocks) * BLOCK_ROWS:
                self._blocks.append(np.zeros((BLOCK_ROWS, len(vector)), np.float32))
            self._blocks[-1][position % BLOCK_ROWS] = vector
        self._size = end

    def remove(self, entries: Sequence[int]) -> None:
        """Overwrites these entries' vectors and labels. Their rows still take up memory."""
        if entries:
            rows = np.flatnonzero(np.isin(self._labels[0, : self._size], entries))
            self._labels[:, rows] = _REMOVED
            for row in rows.tolist():
                self._blocks[row // BLOCK_ROWS][row % BLOCK_ROWS] = 0

    def best(
        self, query: bytes, selection: Selection, among: Sequence[int] | None
    ) -> list[tuple[int, int, float]]:
        """Returns the entry, best part and score of each top-scoring entry, the highest first.

        `among` has the entries of the selection's `only_messages`.
        """
        if not self._size:
            return []
        vector = np.frombuffer(query, np.float32)
        rows = np.flatnonzero(self._selected(selection, among))
        scores = self._scores(vector, rows)
        if selection.min_score is not None:
            rows = rows[scores[rows] >= selection.min_score]
        losses, depth = -scores[rows], selection.limit
        while True:
            # One long message can fill many of the top rows, so look deeper until there are
            # enough distinct entries.
            depth *= 4
            top = rows if depth >= len(rows) else rows[np.argpartition(losses, depth)[:depth]]
            found: dict[int, tuple[int, int, float]] = {}
            for row in top[np.lexsort((-top, -self._labels[2, top], -scores[top]))]:
                entry, part = self._labels[:2, row].tolist()
                found.setdefault(entry, (entry, part, float(scores[row])))
            if len(found) >= selection.limit or depth >= len(rows):
                return list(found.values())[: selection.limit]

    def _scores(self, vector: NDArray[np.float32], rows: NDArray[np.intp]) -> NDArray[Any]:
        """Returns an array with a place for every row, and the scores of at least these rows."""
        # `vecdot` uses only one thread, unlike `@`.
        if len(rows) > self._size // 8:
            return np.concatenate([np.vecdot(block, vector) for block in self._blocks])
        scores = np.zeros(self._size, np.float32)
        starts = range(BLOCK_ROWS, self._size, BLOCK_ROWS)
        rows_by_block = np.split(rows, rows.searchsorted(starts))
        for block, wanted in zip(self._blocks, rows_by_block, strict=True):
            scores[wanted] = np.vecdot(block[wanted % BLOCK_ROWS], vector)
        return scores

    def _selected(self, selection: Selection, among: Sequence[int] | None) -> NDArray[np.bool_]:
        """Returns a mask of the rows that pass the selection's filters, other than by score."""
        entry, _, time, level, server, channel, room = self._labels[:7, : self._size]
        thread, authors = self._labels[7, : self._size], self._labels[8:, : self._size]
        kept: NDArray[np.bool_] = entry != _REMOVED
        if selection.since:
            kept &= time >= milliseconds(selection.since)
        if selection.until:
            kept &= time <= milliseconds(selection.until)
        if selection.server_id is not None:
            kept &= server == self._numbers.get(selection.server_id, -1)
        if selection.channel_id is not None:
            kept &= channel == self._numbers.get(selection.channel_id, -1)
        if selection.thread is not None:
            kept &= thread == selection.thread
        if selection.authors:
            kept &= np.isin(authors, selection.authors).any(axis=0)
        if selection.excluded_authors:
            kept &= ~np.isin(authors, selection.excluded_authors).any(axis=0)
        if selection.summaries is not None:
            kept &= (level != MESSAGE_LEVEL) == selection.summaries
        if selection.level is not None:
            kept &= level == selection.level
        if selection.skipped:
            kept &= ~np.isin(entry, list(selection.skipped))
        if hidden := [self._rooms[each] for each in selection.hidden_rooms if each in self._rooms]:
            kept &= ~np.isin(room, hidden)
        if among is not None:
            kept &= (level != MESSAGE_LEVEL) | np.isin(entry, among)
        return kept

    def _labels_of(self, row: PassageRow) -> tuple[int, ...]:
        server = self._numbers.setdefault(row.server, len(self._numbers))
        channel = self._numbers.setdefault(row.channel, len(self._numbers))
        room = _NO_ROOM
        if row.is_heard and row.server is not None and row.channel is not None:
            room = self._rooms.setdefault((row.server, row.channel, row.audience), len(self._rooms))
        keys = row.thread, row.author_id, row.author_name
        return row.entry, row.part, row.time, row.level, server, channel, room, *keys
