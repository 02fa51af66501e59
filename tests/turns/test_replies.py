"""What models really write: reasoning, calls as text, framing, stand-ins for silence, and loops."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from attrs import evolve

from host_core import (
    ConfigError,
    ModelError,
    ModelReply,
    Thinking,
    TroubleBegan,
    TroubleEnded,
    TurnEnded,
)
from host_core.testing import call, reply
from support import found, notices, overhear, routing

ONLY_REASONING = ModelReply((Thinking("scripted", {}),), truncated=True)
TEXT_CALL = '<tool_call>\n{"name": "chat--read", "arguments": {}}\n</tool_call>'


def cut_off(text):
    return evolve(reply(text), truncated=True)


async def posted_for(rig, chat, texts):
    """What is posted for each text, as the first reply of a turn whose second is "again"."""
    posted = {}
    for text in texts:
        before = len(chat.posts)
        await rig.turn(chat, "a", text, "again")
        rig.model.script.clear()
        posted[text] = [words for _, words in chat.posts[before:]]
    return posted


async def test_reasoning_and_framing_are_taken_off_an_answer(rig, chat):
    texts = [
        "<think>secret</think>At nine.",
        "\n<think>\nsecret\n</think>\n\nAt nine.",
        "<think>\n\n</think>\n\nAt nine.",
        "secret</think>At nine.",
        "secret.\n</think>\n\nAt nine.",
        "the secret is safe </think> At nine.",
        "A secret ``` with a stray fence\n```\n</think>\nAt nine.",
        "Is <think> a secret tag? No.\n</think>\nAt nine.",
        "<think>A secret ` tick, `</think>` and </think> as words.</think>At nine.",
        "<think> the secret</think>At nine.",
        "<think>secret</think><think>secret</think>At nine.",
        "At nine.\n<think>secret</think>",
        "At nine. <think>secret, and never closed",
        "<THINKING>secret</THINKING>At nine.",
        "[THINK]secret[/THINK]At nine.",
        "<|channel|>analysis<|message|>secret<|end|><|channel|>final<|message|>At nine.",
        '<chat_message server="chat" author="agent" label="a > b">\nAt nine.\n</chat_message>',
        "<chat_message>At nine.</chat_message>",
        '<chat_message author="agent">At nine.',
        "At nine.\n</chat_message>",
        "A secret: I will use a ```python block.\n</think>\n\nAt nine.",
        "<think>\nIt is <think>...</think> and then the secret.\n</think>\n\nAt nine.",
        "\ufeff<think>secret</think>At nine.",
        "<|start|>assistant<|channel|>analysis<|message|>secret<|channel|>final<|message|>At nine.",
        "analysisA secret.assistantfinalAt nine.",
        '<chat_message author="agent"><think>secret</think>At nine.</chat_message>',
        '<chat_message author="Ann">At nine.</chat_message>',
        '<chat_message author="Ann">When?</chat_message>\nAt nine.\n<host_notice>Hm</host_notice>',
        '<chat_message author="agent" ...>At nine.</chat_message><chat_message author="Bo">Ok',
        "<think>secret</think><own_reply>At nine.</own_reply>",
    ]
    await rig.start(chat)
    assert await posted_for(rig, chat, texts) == {text: ["At nine."] for text in texts}
    assert "secret" not in repr(rig.model.requests[-1].messages)
    assert await found(rig, chat, "secret") == []


async def test_tags_in_code_or_talked_about_stay_text(rig, chat):
    texts = [
        "Use `<think>` and `</think>`.",
        "```\n<think>hm</think>\n" + TEXT_CALL + "\n```",
        "Like so:\n\n    <think>hm</think>Hi",
        "Qwen puts it between <think> and </think> tags.",
        "It writes <think>...</think> first.",
        "It writes <think>hm</think>Answer, for example.",
        "<think> is a tag, and </think> ends it.",
        'It ends with "</think>".',
        "The closing tag is </think>",
        "</think> closes it.",
        "<tool_call> is how it calls a tool.",
        'It writes <tool_call>{"name": "x"}</tool_call> and waits.',
        '{"name": "Ann", "arguments": 3}',
        "Each <chat_message> has an author, up to </chat_message>.",
        '`<chat_message author="x">`',
        "[Think](https://example.com) is a good book.\n[Think] first.",
        "<think> \u662f\u6807\u7b7e",
        "\u63a8\u8ad6\u306f </think> \u30bf\u30b0",
        "Nach dem </think>-Tag, oder «</think>».",
        'After </think> I call text.split("</think>")[-1] on </think> (the tag).',
        "drafts(1) is a manual page.",
        "No reply.",
        "NO_REPLY means silence.",
        "`NO_REPLY`",
        "\U0001f469\u200d\U0001f4bb",
    ]
    await rig.start(chat)
    assert await posted_for(rig, chat, texts) == {text: [text] for text in texts}


async def test_a_call_as_text_is_neither_posted_nor_run_and_earns_a_round(rig, chat):
    texts = [
        TEXT_CALL,
        f"Let me look. {TEXT_CALL}",
        f"I will now use {TEXT_CALL}",
        '<tool_call>{"name": "invented", "argu',
        "<tool_call>\n<function=chat--read>\n</function>\n</tool_call>",
        "<tool_call>chat--read\n</tool_call>",
        '<function_calls>\n<invoke name="chat--read">\n</invoke>\n</function_calls>',
        "<function=chat--read>{}</function>",
        "[TOOL_CALLS]chat--read[ARGS]{}",
        '<|python_tag|>{"name": "chat--read", "parameters": {}}',
        "<\uff5ctool▁calls▁begin\uff5c><\uff5ctool▁call▁begin\uff5c>chat--read",
        '{"name": "chat--read", "parameters": {}}',
        'Let me check.\n\n{"name":"chat--read","parameters":{}}; {"name":"x"}</tool_call>',
        f"Let me check: {TEXT_CALL} One moment.",
        'skip_reply(reason="not for me")',
        '[history--search(query="x")]',
        "chat--read[ARGS]{}",
        "<think>I should look, and this is never closed. At nine.",
        "<|channel|>analysis<|message|>Hm.<|end|><|channel|>commentary to=functions.chat--read {}",
        f"<think>I should look.\n{TEXT_CALL}",
    ]
    await rig.start(chat)
    assert await posted_for(rig, chat, texts) == {text: ["again"] for text in texts}
    assert (chat.calls("read"), await rig.drafts()) == ([], [])
    assert "tool call as text" in notices(rig)[-1]


async def test_a_stand_in_for_silence_leaves_no_post_and_no_draft(rig, chat):
    texts = ["NO_REPLY", "(no reply)", "skip_reply", "**[No response]**", "no_reply.\n"]
    texts += [
        "\u200b\u2060 \ufeff",
        "\u3164",
        "\u200bNO_REPLY",
        "<think>hm</think>",
        "hm</think>NO_REPLY",
    ]
    await rig.start(chat)
    assert await posted_for(rig, chat, texts) == {text: [] for text in texts}
    await rig.stop()
    await rig.start(chat, **routing("explicit"))
    assert list((await posted_for(rig, chat, ["NO_REPLY", ">>b NO_REPLY"])).values()) == [[], []]
    assert await rig.drafts() == []


async def test_a_fence_mentioned_in_reasoning_does_not_hide_its_end(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "I will use a ```python block.\n</think>\n\n```python\npass\n```")
    assert chat.posts == [("a", "```python\npass\n```")]


async def test_a_cut_off_answer_is_posted_if_the_model_seldom_reasons_first(rig, chat):
    await rig.start(chat)
    for line in "One.", "odd</think>Two.", cut_off("Three, and"):
        await rig.turn(chat, "a", line)
    assert chat.posts[-1] == ("a", "Three, and")


async def test_a_summary_holds_no_reasoning(rig, chat):
    rig.model.summary = "<think>secret</think>I remember."
    await rig.start(chat, model={"context_tokens": 8000, "max_output_tokens": 500})
    await overhear(chat, "b", *["word " * 300] * 30)
    for _ in range(2):
        await rig.turn(chat, "a")
    assert ("I remember." in rig.model.seen(), "secret" in rig.model.seen()) == (True, False)


@pytest.mark.parametrize("first", [ONLY_REASONING, cut_off("<think>secret"), cut_off("secret")])
async def test_reasoning_that_is_cut_off_gets_one_more_round_even_after_a_pause(rig, chat, first):
    await rig.start(chat)
    await rig.turn(chat, "a", "This model writes only the closing tag.</think>One.")
    await rig.stop()
    await rig.start(chat)
    await rig.turn(chat, "a", first, ModelError("down"))
    await rig.stop()
    rig.model.will("Two.")
    await rig.start(chat)
    await rig.settle()
    assert chat.posts == [("a", "One."), ("a", "Two.")]
    assert rig.model.seen().count("length limit") == 1


@pytest.mark.parametrize(
    ("line", "rounds", "cause"),
    [
        (lambda: ONLY_REASONING, 2, "model.max_output_tokens"),
        (lambda: TEXT_CALL, 3, "a tool call as text 3 times"),
        (lambda: reply(call("chat--read", page=1)), 10, "the same calls (chat--read)"),
    ],
)
async def test_a_model_that_does_not_mend_its_ways_is_stopped(rig, chat, line, rounds, cause):
    await rig.start(chat)
    await rig.turn(chat, "a", *(line() for _ in range(20)))
    assert (len(rig.model.requests), chat.posts) == (rounds, [])
    assert cause in rig.events(TurnEnded)[0].error


async def test_alternating_calls_are_a_loop_too_and_the_model_is_told_early(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", *(reply(call("chat--read", page=n % 2)) for n in range(20)))
    told = ["the same results" in rig.model.seen(n) for n in range(len(rig.model.requests))]
    assert told == [False] * 4 + [True] * 7


async def test_a_call_that_brings_news_is_no_loop(rig, chat):
    pages = iter(range(100))
    chat.tools |= {"next": "ok", "read": lambda _: f"page {next(pages)}"}
    await rig.start(chat)
    steps = (reply(call(name)) for _ in range(12) for name in ("chat--next", "chat--read"))
    await rig.turn(chat, "a", *steps, "Done.")
    assert (chat.posts, "the same results" in rig.model.seen()) == ([("a", "Done.")], False)


async def test_the_local_day_is_given_without_changing_what_was_sent_before(rig, chat):
    await rig.start(chat, agent={"timezone": (zone := "Pacific/Kiritimati")})
    await rig.turn(chat, "a", "One.")
    rig.advance_clock(86400)
    await rig.turn(chat, "a", "Two.")
    first, second = rig.model.requests
    assert (zone in first.system, second.system) == (True, first.system)
    assert rig.model.seen(1).startswith(rig.model.seen(0))
    days = re.findall(r'time="(\w+) (\S+\+14:00)"', rig.model.seen())
    then, now = (datetime.fromisoformat(time) for _, time in days)
    assert [day for day, _ in days] == [f"{then:%A}", f"{now:%A}"]
    assert (abs(datetime.now(ZoneInfo(zone)) - then).seconds < 60, (now - then).days) == (True, 1)


@pytest.mark.parametrize("zone", ["Europe/Olso", "Europe", "../etc/passwd", ""])
async def test_an_unknown_time_zone_is_named(rig, zone):
    with pytest.raises(ConfigError, match=f"timezone.*no time zone {re.escape(repr(zone))}"):
        await rig.start(agent={"timezone": zone})


async def test_a_providers_warning_is_a_trouble_until_it_stops(rig, chat):
    warned = evolve(reply("Hi."), warning="The prompt was cut.")
    await rig.start(chat)
    for line in warned, warned, "Hi.":
        await rig.turn(chat, "a", line)
    [began], [ended] = rig.events(TroubleBegan), rig.events(TroubleEnded)
    assert ("The prompt was cut" in began.description, ended.kind, len(chat.posts)) == (
        True,
        "setup",
        3,
    )
