"""What is sent, so that Telethon's Markdown parser leaves the agent's text as it was meant.

Each expected text gives the right result in the parser of Telethon 1.45.0.
"""

import random
import time

import pytest

from host_core import ServerInfo
from host_core.testing import call, reply
from mcpl_host_telegram import mcpl_rewrite

ANN = "home:dm:42"
SERVER = ServerInfo(id="tg", quirks=frozenset({"literal_text"}))
URL = "https://x.org/a.html#object.__init__"

UNCHANGED = [
    "**bold**, __italic__, ~~gone~~ and `code`",
    "**a __b__** **c**/**d** ***e*** **/start** **src/** **B**old **Note:**text",
    "这是**重要**的",
    "`2**3**4` and `**` and `a`s",
    "```py\nf(**a, **b)\n\nx[0](y)\n```",
    "[site](https://x.org/a__b__c) [Ann](tg://user?id=42) [Bo](@bo_k) [short](example.com/a)",
    "- [ ] a task (soon), a[0] and [1] [2](https://x.org)",
    "**bold** and then 2**3, a__b, one ` and *stars* and snake_case_name",
    "```py\nan unclosed block",
]
CHANGED = {
    "It is 2**3**4.": "It is `2**3**4`.",
    "(a+b)**2 + x**-1": "`(a+b)**2` + `x**-1`",
    "2 ** 3 ** 4": "2 `**` 3 `**` 4",
    "größe__b__c": "`größe__b__c`",
    "Pass **kwargs and **opts": "Pass `**kwargs` and `**opts`",
    "f(**a,**b)": "`f(**a,**b)`",
    "**kwargs is **fine**": "`**kwargs` is **fine**",
    "__init__, __FILE__ and __so__": "`__init__`, `__FILE__` and __so__",
    "pkg/__own__.py": "`pkg/__own__.py`",
    "src/**/a/**/*.py **/b/**": "`src/**/a/**/*.py` `**/b/**`",
    "hi~~ bye~~": "`hi~~` `bye~~`",
    "Name: ______": "Name: `______`",
    "答案是2**3**4吧": "答案是`2**3**4`吧",
    f"See ({URL}).": f"See ([{URL}]({URL})).",
    "handlers[name](event.data)": "`handlers[name](event.data)`",
    "[see this](not a link)": "[[](@)see this](not a link)",
    "[or [this](https://x.org)]": "[[](@)or [this](https://x.org)]",
    "**[1]**(above)": "**[[](@)1]**(above)",
    "[C](https://x.org/C_(note))": "[C](https://x.org/C_%28note%29)",
    "don`t and can`t": "don[`](@)t and can[`](@)t",
    "the ` key and `code`": "the [`](@) key and `code`",
    "a `b\n\nc` d": "a [`](@)b\n\nc[`](@) d",
    "`` a`b ``": "`a`[`](@)`b`",
    "```\nf('```')\n```": "```\nf('```[```](@)```')\n```",
    "**use `**kwargs` here**": "**use **`**kwargs`** here**",
    "**so 2**3 is 8**": "**so **`2**3`** is 8**",
    "__**__**": "`__`**`__`**",
}


def rewritten(text):
    return mcpl_rewrite(text, SERVER, None)


def test_only_what_the_parser_would_misread_is_changed():
    expected = {text: text for text in UNCHANGED} | CHANGED
    assert {text: rewritten(text) for text in expected} == expected


def test_markup_and_literal_words_keep_their_meaning_in_any_order():
    meant = ["**a b**", "__a b__", "~~a~~", "`a**b`", "[a](https://x.org)", "plain", "🙂"]
    literal = ["2**3**4", "a__b__c", "x~~y~~z", "f[0](x)"]
    chance = random.Random(0)
    for _ in range(200):
        words = chance.choices(meant + literal, k=8)
        expected = [f"`{word}`" if word in literal else word for word in words]
        assert rewritten(" ".join(words)) == " ".join(expected)


@pytest.mark.parametrize("piece", ["[", "[a](", "[a](()", "**a ", "` ", "http://", "\n "])
def test_a_long_run_of_unfinished_markup_is_rewritten_quickly(piece):
    start = time.process_time()
    assert rewritten("2**3**4 " + piece * (20_000 // len(piece))).startswith("`2**3**4` ")
    assert time.process_time() - start < 2


@pytest.mark.parametrize(("off", "sent"), [([], "`2**3**4`"), (["literal_text"], "2**3**4")])
async def test_prose_and_publishes_are_protected(tg, off, sent):
    await tg.start(off=off)
    publish = call("channel_publish", content="2**3**4", channelId="telegram:home:group:55")
    await tg.turn(ANN, reply(publish), "2**3**4")
    assert tg.posts == [("home:group:55", sent), (ANN, sent)]


async def test_a_send_is_protected_only_if_the_server_parses_it_as_markdown(tg):
    sends = [
        ("send_message", "message", {}, False),
        ("send_message", "message", {"parse_mode": "Markdown"}, True),
        ("send_message", "message", {"parse_mode": "html"}, False),
        ("send_message", "message", {"parse_mode": "rich_markdown"}, False),
        ("reply_to_message", "text", {}, False),
        ("reply_to_message", "text", {"parse_mode": "md"}, True),
        ("edit_message", "new_text", {"parse_mode": None}, True),
        ("edit_message", "new_text", {"parse_mode": ""}, False),
        ("edit_message", "new_text", {"format_date": "13/09"}, False),
        ("send_scheduled_message", "message", {}, True),
        ("send_scheduled_message", "message", {"parse_mode": "plain"}, False),
        ("send_file", "caption", {}, True),
        ("send_album", "caption", {}, True),
        ("create_poll", "question", {}, False),
    ]
    await tg.start(tools={tool: "Message sent successfully." for tool, *_ in sends})
    for chat_id, (tool, key, more, is_parsed) in enumerate(sends, 100):
        await tg.turn(ANN, reply(call(f"tg--{tool}", chat_id=chat_id, **{key: "2**3**4"}, **more)))
        assert tg.server.calls(tool)[-1][key] == ("`2**3**4`" if is_parsed else "2**3**4"), more
