"""`history--recall`: what a question finds, and in which order."""

import anyio
import pytest

from host_core import PluginFailed
from support import APART, BO, DM, ask, overhear, past, plugin, raising, result_in

FILLER = [f"did we do the stall number {n}" for n in range(30)]


async def recalled(rig, chat, query, **arguments):
    return [
        m["snippet"] for m in (await ask(rig, chat, "recall", query=query, **arguments))["matches"]
    ]


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("I finally adopted two greyhounds", "when was the greyhound adopted?"),
        ("Le CAFÉ ferme à midi", "quand ferme le cafe"),
        ("Мы взяли борзую собаку", "Когда появилась собака?"),
        ("我去年收养了一只狗", "狗是什么时候收养的"),
        ("会議は金曜日に延期されました", "会議はいつですか"),
        ("ฉันรับเลี้ยงสุนัขเมื่อปีที่แล้ว", "สุนัขมาเมื่อไหร่"),
        ("मैंने पिछले साल कुत्ता गोद लिया", "कुत्ता कब आया"),
        ("강아지를 작년에 입양했어요", "강아지 입양"),
        ("set max_wait_time to 5", '"max_wait_time" OR NEAR(* -'),
    ],
)
async def test_a_question_in_any_script_finds_its_answer_first(rig, chat, said, question):
    await rig.start(chat)
    await overhear(chat, "hall", said, *FILLER)
    assert (await recalled(rig, chat, question))[0] == said


async def test_the_reply_to_a_matching_message_is_found_and_the_named_author_comes_first(rig, chat):
    await rig.start(chat)
    await overhear(chat, "hall", "What breed is your dog?")
    await overhear(chat, "yard", *FILLER)
    await overhear(chat, "hall", "A whippet, as it happens", **BO)
    assert "A whippet, as it happens" in await recalled(rig, chat, "the dog's breed", limit=2)
    await overhear(chat, "bo", "my bicycle is red", **BO)
    await overhear(chat, "yard", "my bicycle is blue")
    assert await recalled(rig, chat, "What colour is Bo's bicycle?", limit=1) == [
        "my bicycle is red"
    ]


async def test_filters_and_circles_apply_before_the_best_are_picked(rig, chat, monkeypatch):
    monkeypatch.setattr("host_core.search.ranking.MOST_POSTINGS", 5)
    await rig.start(chat, **APART)
    await rig.host.control.import_messages([past("an old greyhound")])
    await rig.turn(chat, "bo", **DM)
    await overhear(chat, "bo", *["SECRET greyhound"] * 60)
    await overhear(chat, "yard", "a new greyhound", "a cat")
    assert await recalled(rig, chat, "greyhounds", to="2020-01-01") == ["an old greyhound"]
    assert "SECRET" not in str(await recalled(rig, chat, "greyhounds", limit=100))
    assert "SECRET" in await result_in(rig, chat, "bo", "history--recall", query="greyhounds")


async def test_an_old_message_with_two_common_words_is_found_through_the_index(
    rig, chat, monkeypatch
):
    monkeypatch.setattr("host_core.search.ranking.MOST_POSTINGS", 5)
    monkeypatch.setattr("host_core.search.ranking.MOST_UNINDEXED", 1)
    await rig.start(chat)
    texts = ["the quince fair", *["a quince", *FILLER[:5], "a fair", *FILLER[:5]] * 9]
    await rig.host.control.import_messages(
        [past(text, message_id=str(n)) for n, text in enumerate(texts)]
    )
    assert (await ask(rig, chat, "recall", query="fair"))["behind"] > 0
    await rig.host.control.import_messages([past("x", message_id=f"x{n}") for n in range(60)])
    assert (await recalled(rig, chat, "When is the quince fair?"))[0] == "the quince fair"


async def test_a_long_text_is_cut_around_the_match_and_a_blank_question_is_refused(rig, chat):
    await rig.start(chat)
    await overhear(chat, "hall", "word " * 2000 + "two greyhounds " + "word " * 2000)
    [snippet] = await recalled(rig, chat, "greyhound")
    assert ("two greyhounds" in snippet, len(snippet) < 600) == (True, True)
    assert await recalled(rig, chat, "?!") == []
    assert "query must have" in await ask(rig, chat, "recall", query=" ")


async def test_plugins_rankings_are_fused_and_cannot_leak_or_break_it(rig, chat, monkeypatch):
    monkeypatch.setattr("host_core.search.history.RANKER_SECONDS", 0.01)

    async def by_meaning(question, scope, count):
        return {"m1": 0.9, "m2": 1.0, "m999": 0.5, "nonsense": 1}

    rankers = [by_meaning, raising(OSError("broken")), lambda *_: anyio.sleep_forever()]
    await rig.start(chat, plugins=[plugin(mcpl_rankers=lambda: rankers)], **APART)
    await overhear(chat, "hall", "my whippet")
    await chat.hear("bo", "SECRET", **DM)
    await rig.settle()
    await overhear(chat, "yard", "my dog")
    assert await recalled(rig, chat, "dog") == ["my dog", "my whippet"]
    assert [each.hook for each in rig.events(PluginFailed)] == ["mcpl_rankers"] * 2
