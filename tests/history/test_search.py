"""Search finds what a plain scan finds."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from itertools import product

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from host_core import HistoryQuery, HistoryScope, ToolError
from host_core.testing import Rig, StandInServer, call, channel, reply
from support import ask, found, overhear, start_and_peek

pytestmark = pytest.mark.usefixtures("short_runs")

AWKWARD = (
    "aAbB eé\u0301ßSsſİıi\u0307Σςσ東京ｶﾞガﬁＡ①1_%*?[]\"'\\\0\n\tकिWN😀\ufe0f\uffff\u1100\u1161ẞ"  # noqa: RUF001
)


def is_word(character):
    return character == "_" or character.isalnum() or unicodedata.category(character)[0] == "M"


def scan(query, text):
    wanted, text = (unicodedata.normalize("NFKC", each) for each in (query.text, text))
    if not query.case_sensitive:
        wanted, text = wanted.casefold(), text.casefold()
    for start in range(len(text)):
        if text.startswith(wanted, start):
            before, behind = text[start - 1 : start] or " ", text[start + len(wanted) :] + " "
            joined = (is_word(before[-1]) and is_word(wanted[0])) or (
                is_word(behind[0]) and is_word(wanted[-1])
            )
            if not (query.whole_word and joined):
                return True
    return False


@pytest.fixture
async def history(rig, chat):
    return (await start_and_peek(rig, chat)).history


WORDS = st.text(AWKWARD, max_size=12) | st.text("ab .", max_size=12) | st.text(max_size=12)


@st.composite
def texts_and_queries(draw):
    texts = draw(st.lists(WORDS.map(str.strip).filter(bool), min_size=3, max_size=12))
    queries = []
    for source in texts * 3:
        part = source[draw(st.slices(len(source)))]
        text = draw(st.sampled_from([part, part.upper(), f" {part}", f"{part} "]) | WORDS)
        queries.append(
            HistoryQuery(text or source, False, draw(st.booleans()), draw(st.booleans()))
        )
    return texts, queries


@pytest.mark.slow
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
@given(texts_and_queries())
async def test_the_index_agrees_with_a_scan(tmp_path_factory, drawn):
    texts, queries = drawn
    async with Rig(tmp_path_factory.mktemp("index")) as rig:
        context = await start_and_peek(rig, chat := StandInServer("chat", [channel("a")]))
        await overhear(chat, "a", *texts[:-1])
        await overhear(chat, "a", texts[-1])  # Past the reach of the trigrams.
        for query, oldest_first in product(queries, (False, True)):
            page = await context.history.search(
                query, HistoryScope(), limit=99, oldest_first=oldest_first
            )
            expected = [text for text in texts if scan(query, text)]
            assert [e.text for e in page.entries] == (expected if oldest_first else expected[::-1])


@pytest.mark.parametrize(
    ("query", "options", "expected"),
    [
        ("MISSION", {}, ["mission done", "Two uncommissioned rovers", "The Mission starts"]),
        ("mission", {"wholeWord": True}, ["mission done", "The Mission starts"]),
        ("Mission", {"caseSensitive": True}, ["The Mission starts"]),
        ("mission", {"order": "oldest", "limit": 1}, ["The Mission starts"]),
        (r"mission\s+(starts|done)", {"regex": True}, ["mission done", "The Mission starts"]),
        (r"(?<=The )M", {"regex": True, "caseSensitive": True}, ["The Mission starts"]),
        ("发射", {}, ["明天发射火箭"]),
        ("发射", {"wholeWord": True}, []),
        ("#ops", {"wholeWord": True}, ['100% of_it: "a" OR b in#ops (v2.)']),
        ('"a" OR', {}, ['100% of_it: "a" OR b in#ops (v2.)']),
        ("mission OR rovers", {}, []),
        ("m%n", {}, []),
        ("d_ne", {}, []),
        ("(", {}, ['100% of_it: "a" OR b in#ops (v2.)']),
        (100, {}, ['100% of_it: "a" OR b in#ops (v2.)']),
        ("\ud83d", {}, []),
    ],
)
async def test_the_modes(rig, chat, query, options, expected):
    await rig.start(chat)
    texts = "The Mission starts", "Two uncommissioned rovers", "明天发射火箭", "mission done"
    await overhear(chat, "a", *texts, '100% of_it: "a" OR b in#ops (v2.)')
    assert await found(rig, chat, query, **options) == expected


async def test_the_index_hides_no_match_of_a_regex(history, chat):
    texts = [
        "cafe\u0301 talk",
        "\u0130stanbul",
        "\u017ftart",
        "rockets",
        "launch",
        "a-b-c-d",
        "none",
    ]
    await overhear(chat, "a", *texts)
    for pattern in (
        *("cafe", "ista", "START", "a-b-c", "rocket|launch", "rocket|n.ne", "(?:launch)*none"),
        *("(rock)+ets", "(?!launch)rock", "(?x) lau nch", "r[o0]ckets?", "(?:rock|laun)(?:ets|ch)"),
        *("abcd|efgh(" * depth + "abcd" + ")" * depth + "|none" for depth in (11, 60)),
    ):
        page = await history.search(HistoryQuery(pattern, regex=True), HistoryScope(), limit=9)
        expected = [text for text in texts[::-1] if re.search(pattern, text, re.IGNORECASE)]
        assert [entry.text for entry in page.entries] == expected != []


@pytest.mark.parametrize("filler", ["a", "ß", "ﬁ", "ｶﾞ"])
@pytest.mark.parametrize("length", [100, 20_000])
async def test_a_snippet_is_the_hit_and_what_surrounds_it(rig, chat, filler, length):
    await rig.start(chat)
    await overhear(chat, "a", f"{filler * length}NEEDLE{'b' * 100}")
    assert await found(rig, chat, "needle") == [f"…{(filler * 80)[-80:]}NEEDLE{'b' * 80}…"]


async def test_a_pile_of_marks_is_put_in_order_like_any_other(rig, chat):
    await rig.start(chat)
    await overhear(chat, "a", "a" + "\u0301" * 60_000 + "\u0316" * 60_000 + " tea")
    assert len(await found(rig, chat, "\u0316\u0301\u0301")) == 1


async def test_a_long_query_must_match_to_its_end(rig, chat):
    await rig.start(chat)
    long = " ".join(map(str, range(20_000)))
    await overhear(chat, "a", f"{long} yes", f"{long} no")
    assert len(await found(rig, chat, long)) == 2
    assert len(await found(rig, chat, f"{long} y", caseSensitive=True)) == 1


@pytest.mark.parametrize("order", ["newest", "oldest"])
@pytest.mark.parametrize("options", [{"query": "tea"}, {"query": "t\\w+ \\d", "regex": True}])
async def test_pages_neither_repeat_nor_skip(rig, chat, order, options):
    await rig.start(chat)
    for text in (texts := [f"tea {number}" for number in range(7)]):
        await overhear(chat, "a", text)
    seen, cursor = [], None
    for _ in range(3):
        page = await ask(rig, chat, "search", **options, limit=3, cursor=cursor, order=order)
        seen += [match["snippet"] for match in page["matches"]]
        cursor = page.get("nextCursor")
    assert (seen, cursor) == (texts if order == "oldest" else texts[::-1], None)


async def test_a_short_query_is_found_whatever_follows_it(rig, chat):
    await rig.start(chat)
    texts = [f"東京{chr(0x4E00 + number)}" for number in range(150)]
    await overhear(chat, "a", *texts, "to 京都", "ends in 京都.", *["later"] * 130, "京都!")
    assert await found(rig, chat, "東京", order="oldest", limit=100) == texts[:100]
    assert await found(rig, chat, "京都") == ["京都!", "ends in 京都.", "to 京都"]
    assert await found(rig, chat, ".") == ["ends in 京都."]


async def test_a_hit_behind_many_near_misses_is_found_from_either_end(history, chat, monkeypatch):
    monkeypatch.setattr("host_core.search.queries.BATCHES", (32, 128))
    await overhear(chat, "a", "abcd first")
    await overhear(chat, "a", *["abc bcd"] * 500)
    await overhear(chat, "a", "abcd last")
    for oldest_first in False, True:
        page = await history.search(
            HistoryQuery("abcd"), HistoryScope(), limit=9, oldest_first=oldest_first
        )
        assert sorted(entry.text for entry in page.entries) == ["abcd first", "abcd last"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"author": ["@ANN"]}, ["by Ann"]),
        ({"author": "<@!11>"}, ["by Ann"]),
        ({"author": [12, "éva"]}, ["by ÉVA", "by Joanne"]),
        ({"author": ["ann", "joanne"], "excludeAuthor": ["11"]}, ["by Joanne"]),
        ({"excludeAuthor": "ann"}, ["by ÉVA", "by Joanne"]),
    ],
)
async def test_authors_match_whole_by_name_or_id(rig, chat, arguments, expected):
    await rig.start(chat)
    for number, name in enumerate(("Ann", "Joanne", "ÉVA"), 11):
        await overhear(chat, "a", f"by {name}", author={"id": str(number), "name": name})
    assert await found(rig, chat, "by ", **arguments) == expected


async def test_both_ends_of_a_range_are_included_and_so_is_a_bare_dates_whole_day(rig, chat):
    await rig.start(chat)
    await overhear(chat, "a", "tea")
    stamp = (await ask(rig, chat, "search", query="tea"))["matches"][0]["timestamp"]
    time, tick = datetime.fromisoformat(stamp), timedelta(milliseconds=1)
    east = f"{(time + timedelta(hours=5)).replace(tzinfo=None)}+05:00"
    assert time.tzinfo == UTC
    for both in stamp, str(time.date()), east:
        assert await found(rig, chat, "tea", **{"from": both, "to": both}) == ["tea"]
    for key, outside in ("from", time + tick), ("to", time - tick):
        assert await found(rig, chat, "tea", **{key: str(outside)}) == []
    assert await found(rig, chat, "tea", to=str(time.date() - timedelta(days=1))) == []


@pytest.mark.slow
async def test_a_regex_that_never_ends_is_an_error_while_turns_go_on(history, rig, chat):
    await overhear(chat, "a", "a" * 200 + "!")
    order = []

    async def search():
        with pytest.raises(ToolError, match="takes too long"):
            await history.search(HistoryQuery("(a+)+$", regex=True), HistoryScope(), limit=1)
        order.append("stopped")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(search)
        await rig.turn(chat, "b", "still here")
        order.append(chat.posts)
    assert order == [[("b", "still here")], "stopped"]


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("search", {}, "query"),
        ("search", {"query": ""}, "query"),
        ("search", {"query": ["x"]}, "query"),
        ("search", {"query": "(", "regex": True}, "query"),
        ("search", {"query": "x", "regex": "yes"}, "regex"),
        ("search", {"query": "x", "regex": True, "wholeWord": True}, "wholeWord"),
        ("search", {"query": "x", "limit": 1.5}, "limit"),
        ("search", {"query": "x", "limit": True}, "limit"),
        ("search", {"query": "x", "cursor": "next"}, "cursor"),
        ("search", {"query": "x", "cursor": "9" * 30}, "cursor"),
        ("search", {"query": "x", "order": "best"}, "order"),
        ("search", {"query": "x", "author": []}, "author"),
        ("search", {"query": "x", "excludeAuthor": [" "]}, "excludeAuthor"),
        ("search", {"query": "x", "author": [{}]}, "author"),
        ("search", {"query": "x", "channel": "a"}, "channel"),
        ("search", {"query": "x", "channelId": " "}, "channelId"),
        ("search", {"query": "x", "to": "0001-01-01T00:00+05:00"}, "to"),
        ("search", {"query": "x", "from": "2027-01-02", "to": "2027-01-01"}, "from"),
        ("extract", {"limit": -1}, "limit"),
        ("extract", {"from": "last week" * 100}, "from"),
        ("extract", {"before": 2}, "before"),
        ("extract", {"format": "html"}, "format"),
        ("extract", {"aroundId": "m1", "limit": 5}, "limit"),
        ("extract", {"aroundId": "m999"}, "aroundId"),
        ("extract", {"aroundId": "sum:1"}, "aroundId"),
        ("extract", {"aroundId": "m1", "channelId": "b"}, "aroundId"),
        ("extract", {"aroundId": "m1", "channelId": "a", "allChannels": True}, "channelId"),
        ("read", {"id": "1"}, "id"),
        ("stats", {"to": 5}, "to"),
    ],
)
async def test_a_bad_argument_is_named(rig, chat, tool, arguments, named):
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call(f"history--{tool}", **arguments)))
    [result] = rig.model.results()
    assert result.is_error
    assert re.match(rf"{named}\b.{{5,250}}$", result.text)
