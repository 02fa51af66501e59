"""Writes the index of words, from which `ranking.py` finds the entries that answer a question.

SQLite reduces English words to their stems. Other languages get two rules that need no dictionary.
Scripts without spaces are indexed as overlapping pairs of characters, and a long word in another
non-Latin script is also indexed by its start, which its inflected forms share.

The index is written in the background, so that it does not slow down intake. A search reads the
newest entries, which it does not cover yet, directly.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from host_core.store import messages
from host_core.store.codec import PART_BITS, entry_ids
from host_core.store.database import Db

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"

LONGEST_TEXT = 100_000
"""How many characters of one entry are indexed."""

# Removing an entry from the index needs exactly the words that were added. So these rules are part
# of the stored format, and use fixed ranges and not the Unicode data of this Python.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]+"
)
_INFLECTED = re.compile("[\u0370-\u0dff\u10a0-\u10ff]{5,}")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")


def words_of(folded: str) -> str:
    """Returns the text to give to SQLite's tokenizer, for a text from `matching.indexed`."""
    text = folded[:LONGEST_TEXT].replace("W", " ").replace("N", " ")
    if text.isascii():
        return text
    return _UNSPACED.sub(_as_pairs, _INFLECTED.sub(lambda word: f"{word[0]} {word[0][:4]}", text))


def _as_pairs(run: re.Match[str]) -> str:
    """Splits a run into pairs. One ideograph can be a whole word, so each is also kept alone."""
    pairs = [a + b for a, b in pairwise(run[0])]
    return f" {' '.join([*pairs, *_IDEOGRAPH.findall(run[0])] or [run[0]])} "


def reach(db: Db) -> int:
    """Returns the id of the last message that the index covers."""
    return int(db.execute("SELECT message_id FROM term_reach").fetchone()[0])


def extend(db: Db, most: int) -> int:
    """Indexes up to `most` further messages, and returns how many remain."""
    first, newest = reach(db) + 1, messages.last_id(db)
    if (last := min(first + most - 1, newest)) >= first:
        query = "SELECT id, folded FROM entries WHERE id BETWEEN ? AND ?"
        _add(db, db.execute(query, (first << PART_BITS, entry_ids(last)[1])).fetchall())
        db.execute("UPDATE term_reach SET message_id = ?", (last,))
    return newest - last


def replace(db: Db, old: Sequence[tuple[int, str]], new: Sequence[tuple[int, str]]) -> None:
    """Updates a message that the index covers, given the id and the text of each entry."""
    if old != new:
        query = "INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)"
        db.executemany(query, [(entry_id, words_of(text)) for entry_id, text in old])
        _add(db, new)


def _add(db: Db, entries: Iterable[tuple[int, str]]) -> None:
    query = "INSERT INTO terms (rowid, words) VALUES (?, ?)"
    db.executemany(query, [(entry_id, words_of(text)) for entry_id, text in entries])
