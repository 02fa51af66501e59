"""Ranks entries by how well they answer a question in plain words.

It works in two stages, so that its time hardly grows with the store. The index of words first gives
a short list of candidates. Each is then scored together with its neighbours in its channel, because
in a chat the words of a question are often in one message and its answer in the next.

The weights were chosen on the first five conversations of LoCoMo. `docs/performance.md` has the
results on the other five.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from heapq import nlargest
from itertools import pairwise
from typing import Any

from attrs import evolve, frozen

from host_core.search import index, matching, terms
from host_core.search.queries import Filter
from host_core.store import messages, schema
from host_core.store.codec import PART_BITS, entry_ids
from host_core.store.database import Db
from host_core.values.errors import HostError
from host_core.values.history import HistoryEntry, HistoryPage, HistoryQuery

MOST_TERMS = 24
MOST_POSTINGS = 600
"""How many of the newest entries are read for one word, or for one pair of common words."""

MOST_UNINDEXED = 5000
"""How many of the newest messages are searched although the index does not cover them yet."""

CANDIDATES = 50
LONGEST_SNIPPET = 500

NEIGHBOURS = {-2: 0.6, -1: 0.8, 1: 0.6, 2: 0.6}
"""What a word is worth to an entry when it is only in the entry at this offset."""

AUTHOR_BOOST = 2
MONTH_BOOST = 3
NAME_WEIGHT = 0.1
"""An author's name mostly says who wrote the answer, so as a word in a text it counts for little.
"""

OTHER_RANKING = 0.5
"""The weight of each plugin's ranking, against 1 for the ranking by words."""

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about an and any are as at be been by can could did do does for from had has have he
        her him his how i if in is it its me my of on or our s she should so some t that the their
        them they this to us was we were what when where which who whom why will with would you
        your""",
    )
)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_BEFORE_A_MONTH = ("in", "on", "of", "last", "since", "during", "by", "before", "after", "and")
_COLUMNS = "id, folded_author_name, time"

_Row = Any


@frozen
class _Question:
    """A question's `terms`, which are the words worth looking up, and the dates that it names."""

    terms: tuple[str, ...]
    months: frozenset[int]
    years: frozenset[int]

    @classmethod
    def of(cls, text: str) -> "_Question":
        found = terms.words_of(matching.indexed(text)).replace("_", " ").split()
        words = tuple(each for each in found if matching.is_word(each))
        wanted = [each for each in words if each not in _STOP_WORDS] or words
        # "May" and "march" are also verbs, so a month counts only where a date could stand.
        dated = {b for a, b in pairwise(words) if a in _BEFORE_A_MONTH or a[0].isdigit()}
        return cls(
            tuple(dict.fromkeys(wanted))[:MOST_TERMS],
            frozenset(n for n, name in enumerate(_MONTHS, 1) if name in dated),
            frozenset(int(each) for each in words if re.fullmatch("(19|20)[0-9]{2}", each)),
        )

    def boost(self, row: _Row) -> float:
        """Favours an entry whose author or month the question names."""
        is_named = any(each in self.terms for each in (row["folded_author_name"] or "").split())
        factor = AUTHOR_BOOST if is_named else 1
        if self.months:
            time = datetime.fromtimestamp(row["time"] / 1000, UTC)
            if time.month in self.months and time.year in (self.years or {time.year}):
                factor *= MONTH_BOOST
        return factor


def recall(
    db: Db, wanted: Filter, text: str, limit: int, others: Sequence[Mapping[int, float]]
) -> HistoryPage:
    """Returns the best entries. `others` are plugins' scores, by the ids of messages."""
    if not schema.has_table(db, "terms"):
        raise HostError("the store has an older format. Start the host once, which upgrades it")
    question, wanted = _Question.of(text), wanted.where("kind != 'result'")
    unsearched = _index_the_newest(db, wanted)
    weights, found = _look_up(db, wanted, question)
    fused = _scaled_by_entry(db, wanted, others)
    count = max(CANDIDATES, limit)
    candidates = {
        *nlargest(count, found, key=lambda e: (found[e], e)),
        *nlargest(count, fused, key=fused.__getitem__),
    }
    rows, neighbours = _with_neighbours(db, wanted, candidates)
    has = _terms_of(db, rows.values(), weights)

    def from_neighbours(entry_id: int, values: Mapping[int, float]) -> float:
        near = neighbours[entry_id].items()
        return max([NEIGHBOURS[at] * values[it] for at, it in near if it in values], default=0)

    scores = dict.fromkeys(rows, 0.0)
    for term, weight in weights.items():
        having = dict.fromkeys(has[term], weight)
        for each in {*having, *(it for one in having for it in neighbours[one].values())}:
            scores[each] += having.get(each) or from_neighbours(each, having)
    top = max(scores.values(), default=0) or 1
    for each, row in rows.items():
        others_say = fused.get(each, 0) + from_neighbours(each, fused) if fused else 0
        scores[each] = (scores[each] / top + OTHER_RANKING * others_say) * question.boost(row)
    best = nlargest(limit, filter(scores.__getitem__, scores), key=lambda e: (scores[e], e))
    entries = tuple(_entry(db, each, sorted(weights, key=lambda t: -weights[t])) for each in best)
    return HistoryPage(entries, (), False, max(index.behind(db), unsearched))


def _temporary_index(db: Db, name: str, rows: Iterable[_Row]) -> None:
    options = f"content = '', detail = none, columnsize = 0, tokenize = \"{terms.TOKENIZER}\""
    db.execute(f"CREATE VIRTUAL TABLE temp.{name} USING fts5 (words, {options})")
    values = sorted((row["id"], terms.words_of(row["folded"])) for row in rows)
    db.executemany(f"INSERT INTO {name} (rowid, words) VALUES (?, ?)", values)


def _index_the_newest(db: Db, wanted: Filter) -> int:
    """Indexes the entries that `terms` lacks, as `newest`. Returns how many it left out."""
    reach = terms.reach(db)
    start = max(reach, messages.last_id(db) - MOST_UNINDEXED)
    query = f"SELECT id, folded FROM entries NOT INDEXED WHERE id > ? AND {wanted.sql}"
    _temporary_index(db, "newest", db.execute(query, (entry_ids(start)[1], *wanted.parameters)))
    return start - reach


def _postings(db: Db, wanted: Filter, *all_of: str) -> list[_Row]:
    """Returns the newest wanted entries that have all these terms."""
    rows: list[_Row] = []
    words = " ".join(f'"{each}"' for each in all_of)
    # The channel's index is small, so it rules out other channels faster than their rows would.
    in_channel = (
        "AND EXISTS (SELECT 1 FROM entries INDEXED BY entries_by_channel "
        "WHERE server_id = ? AND channel_id = ? AND id = found.rowid)"
    ) * bool(wanted.channel)
    for table in "newest", "terms":
        rows += db.execute(
            f"SELECT {_COLUMNS} FROM {table} AS found CROSS JOIN entries NOT INDEXED "
            f"ON id = found.rowid WHERE found.{table} MATCH ? {in_channel} AND {wanted.sql} "
            "ORDER BY found.rowid DESC LIMIT ?",
            (words, *(wanted.channel or ()), *wanted.parameters, MOST_POSTINGS - len(rows)),
        )
    return rows


def _look_up(
    db: Db, wanted: Filter, question: _Question
) -> tuple[dict[str, float], dict[int, float]]:
    """Returns the weight of each term, which is higher if it is rare, and a score for each entry.

    Only the newest entries are read for a common term. Older ones are found if they also have one
    of the rarest terms.
    """
    total, postings = messages.last_id(db), {t: _postings(db, wanted, t) for t in question.terms}
    rows = {row["id"]: row for found in postings.values() for row in found}
    has = {term: {row["id"] for row in found} for term, found in postings.items() if found}
    authors = {part for row in rows.values() for part in (row["folded_author_name"] or "").split()}

    def weight(term: str) -> float:
        uses = float(len(has[term]))
        if uses >= MOST_POSTINGS:
            uses *= total / (total + 1 - (min(has[term]) >> PART_BITS))
        return math.log(1 + total / uses) * (NAME_WEIGHT if term in authors else 1)

    weights = {term: weight(term) for term in has}
    rarest_first = sorted(weights, key=lambda term: -weights[term])
    for number, term in enumerate(rarest_first[:6]):
        for rarer in rarest_first[: min(number, 2)] if len(postings[term]) >= MOST_POSTINGS else ():
            for row in _postings(db, wanted, rarer, term):
                rows[row["id"]] = row
                has[term].add(row["id"])
                has[rarer].add(row["id"])
    sums = defaultdict[int, float](float)
    for term, ids in has.items():
        for each in ids:
            sums[each] += weights[term]
    leading = nlargest(MOST_POSTINGS, sums, key=lambda e: (sums[e], e))
    return weights, {each: sums[each] * question.boost(rows[each]) for each in leading}


def _scaled_by_entry(
    db: Db, wanted: Filter, rankings: Sequence[Mapping[int, float]]
) -> dict[int, float]:
    """Scales each ranking from 0 to 1, among the entries that are wanted, and adds them up."""
    query = f"SELECT id FROM entries NOT INDEXED WHERE id BETWEEN ? AND ? AND {wanted.sql}"
    sums = defaultdict[int, float](float)
    for ranking in rankings:
        scores = {
            row[0]: score
            for message_id, score in ranking.items()
            for row in db.execute(query, (*entry_ids(message_id), *wanted.parameters))
        }
        low, high = min(scores.values(), default=0), max(scores.values(), default=0)
        for each, score in scores.items():
            sums[each] += max((score - low) / (high - low), 0.01) if high > low else 1
    return sums


def _with_neighbours(
    db: Db, wanted: Filter, candidates: Iterable[int]
) -> tuple[dict[int, _Row], dict[int, dict[int, int]]]:
    """Returns the rows of the candidates and of their neighbours, and who is next to whom."""
    columns = (
        f"{_COLUMNS}, server_id, channel_id, substr(folded, 1, {terms.LONGEST_TEXT}) AS folded"
    )
    rows, neighbours = {}, defaultdict[int, dict[int, int]](dict)
    for entry_id in candidates:
        row = db.execute(f"SELECT {columns} FROM entries WHERE id = ?", (entry_id,)).fetchone()
        # The inner limit keeps this quick if the filter rules out most of the channel.
        nearest = (
            f"SELECT {columns} FROM entries NOT INDEXED WHERE id IN (SELECT id FROM entries "
            "INDEXED BY entries_by_channel WHERE channel_id = ? AND server_id = ? AND id {} ? "
            "ORDER BY id {} LIMIT 4) "
            f"AND {wanted.sql} ORDER BY id"
        )
        values = row["channel_id"], row["server_id"], entry_id, *wanted.parameters
        before = db.execute(nearest.format("<", "DESC"), values).fetchall()[-2:]
        run = [*before, row, *db.execute(nearest.format(">", "ASC"), values).fetchall()[:2]]
        for at, each in enumerate(run):
            rows[each["id"]] = each
            neighbours[each["id"]] |= {
                n - at: it["id"] for n, it in enumerate(run) if n - at in NEIGHBOURS
            }
    return rows, neighbours


def _terms_of(db: Db, rows: Iterable[_Row], wanted: Collection[str]) -> dict[str, set[int]]:
    """Returns the ids of the rows that have each term."""
    _temporary_index(db, "pool", rows)
    query = "SELECT rowid FROM pool WHERE pool MATCH ?"
    return {term: {row[0] for row in db.execute(query, (f'"{term}"',))} for term in wanted}


def _entry(db: Db, entry_id: int, rarest_first: Sequence[str]) -> HistoryEntry:
    """Loads an entry. A long text is cut down to the part around the question's rarest term."""
    entry = index.entry_in(db.execute("SELECT * FROM entries WHERE id = ?", (entry_id,)).fetchone())
    if len(text := entry.text) <= LONGEST_SNIPPET:
        return entry
    starts = (
        matching.find(HistoryQuery(term[: max(len(term) - 2, 4)]), text) for term in rarest_first
    )
    start = max(next(filter(None, starts), (0, 0))[0] - matching.SNIPPET_MARGIN, 0)
    return evolve(entry, text=matching.snippet(text, (start, start + LONGEST_SNIPPET)))
