"""What the agent's words look like on Slack, and whom they notify."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from host_core import ServerInfo
from host_core.testing import call, reply
from mcpl_host_slack import SlackPlugin
from support import QUICK

MARKUP, PINGS = "slack_markup", "no_mass_pings"
PING = re.compile(r"<!(?!date)|<@S|(?<![a-z/])@(here|channel|everyone)\b", re.IGNORECASE)


def posted(text, quirks=(MARKUP, PINGS), tool=None):
    server = ServerInfo(id="slack", quirks=frozenset(quirks))
    return SlackPlugin().mcpl_rewrite(text, server, tool and call(tool))


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**b** __b__ *i* _i_ ***both*** ~~s~~", "*b* *b* _i_ _i_ _*both*_ ~s~"),
        ("**a *b* c**/**d** (**`e`**)", "*a _b_ c*/*d* (*`e`*)"),
        ("这是**重要**的", "这是\u200b*重要*\u200b的"),
        ("a < b && <div> &copy;", "a &lt; b &amp;&amp; &lt;div&gt; &amp;copy;"),
        ("[the **rota**](https://a.b/?x=1&y=|)", "<https://a.b/?x=1&amp;y=%7C|the rota>"),
        ('[a > b](mailto:a@b.c "Ann")', "<mailto:a@b.c|a &gt; b> (Ann)"),
        ("![cat](https://a.b/c.png) ![](https://a.b/d)", "<https://a.b/c.png|cat> <https://a.b/d>"),
        ("[https://a.b](https://a.b)", "<https://a.b>"),
        ("https://a.b/__x__/*y*?a&b.", "https://a.b/__x__/*y*?a&amp;b."),
        ("*see https://a.b/C_(d)*", "_see <https://a.b/C_(d)>_"),
        ("# A **big** *day* #\ntext", "*A big _day_*\ntext"),
        ("- a\n  * **b**\n\n3. c\n7) d", "• a\n  • *b*\n\n3. c\n7) d"),
        ("> **a\n> b** > c\n>\n> - d", "> *a*\n> *b* &gt; c\n>\n> • d"),
        ("`**a** <@U1> &lt;` ``b``", "`**a** &lt;@U1&gt; &amp;lt;` `b`"),
        ("```py\nif a<b:\n\n  # **c**\n```\n**d**", "```\nif a&lt;b:\n\n  # **c**\n```\n*d*"),
        ("1. Run\n   ~~~\n   ls\n   ~~~\n2. Done", "1. Run\n```\nls\n```\n2. Done"),
        ("```\nx = '```'\ny", "```\nx = '``\u200b`'\ny\n```"),
        ("Try:```py\na<b\n\n*c*\n```\n**d**", "Try:\n```\na&lt;b\n\n*c*\n```\n*d*"),
        ("Run ```ls -l\npwd\n```\nor ```id```", "Run \n```\nls -l\npwd\n```\nor ```id```"),
        ("Type ``` first:\n```\n*a*\n```", "Type ``` first:\n```\n*a*\n```"),
        ("```ls\npwd``` <@U1>\n**a**", "```\nls\npwd\n``` <@U1>\n*a*"),
        (
            "| a | b |\n|:-|-:|\n| **one** | 二 | extra |\n| x\\|y | < |",
            "```\na   | b\n--- | -- | -----\none | 二 | extra\nx|y | &lt;\n```",
        ),
        ("Who | What\n-|-\n<@U1> | [x](https://a.b)", "Who | What\n<@U1> | <https://a.b|x>"),
        (f"a | b\n-|-\n**c** | {'d' * 100}", f"a | b\n*c* | {'d' * 100}"),
    ],
)
def test_markdown_becomes_slacks_markup(markdown, mrkdwn):
    assert posted(markdown) == mrkdwn


@pytest.mark.parametrize(
    "text",
    [
        "one\ntwo  \n\n\n    three\\\nfour\n---\n***\n#\n-\n+ five\n#general",
        "2**3**4, a*b*c, x**2 + y**2, (a+b)*(c+d)*(e), 5 * 3 * 2, ~5 to ~10",
        "snake_case_name :white_check_mark: :+1: __init__ __about__.py f(*args, **kwargs)",
        r"C:\Users\_me\*.txt \\host\share\.git ¯\_(ツ)_/¯ \*stars\*",
        "src/**/test/**/*.py and *.c,*.h",
        "handlers[0]() a[i](x) [doc](./a.md) [x](!channel) [x](@U1) [1]\n\n[1]: https://a.b",
        "<@U1> <@W2|ann> <#C1> <#C1|ops> <https://a.b> <!date^1^{date}|then> &lt;3 &amp; ~s~",
        "*Done.* See <https://a.b/?x&amp;y|the rota>\n• _one_ ```two```",
        "ann@here.example https://a.b/@channel @channels `@here`",
    ],
)
def test_plain_text_and_slacks_own_markup_come_out_as_written(text):
    assert posted(text) == text


def test_a_tools_single_asterisks_are_bold_unless_its_text_is_markdown():
    assert posted("*bold*", tool="send_message") == "*bold*"
    assert posted("*italic* **bold**", tool="send_message") == "_italic_ *bold*"


@pytest.mark.parametrize("quirks", [(MARKUP, PINGS), (PINGS,)])
def test_a_ping_stays_readable(quirks):
    text = "<!channel> <!here|here> @Everyone _@here_ <!subteam^S1|@ops> <!subteam^S2> <@U1>"
    assert posted(text, quirks) == (
        "@channel @here @Everyone _@here_ @ops @S2 <@U1>".replace("@", "@\u200b", 6)
    )
    assert posted("`<!here>`", quirks).startswith("`&lt;!here")


PIECES = st.sampled_from(
    [
        *"<>!@*_\\|[]()&\n #-",
        *("**", "~~", "> ", "](https://a.b)", "](!here)", "![", "|\n|-|\n|", "&lt;", "&#64;"),
        *("<!", "here", "he", "re", "@here", "<!here>", "<!subteam^S1|", "<!group>", "<@S1>"),
    ]
)


@settings(QUICK, max_examples=200)
@given(st.lists(PIECES, max_size=12).map("".join), st.sampled_from([(MARKUP, PINGS), (PINGS,)]))
def test_no_markup_assembles_a_ping(text, quirks):
    outside_code = re.sub(r"(?s)```.*?```|https://[^\s<>|]*", "x", posted(text, quirks))
    assert not PING.search(outside_code)
    assert "<!" not in posted(text, quirks)


MARKS = st.sampled_from(
    [*"*_~`\\|[]()<>&#-\n ", "**", "```", "\n\n", "- ", "> ", "    ", "\n-|-\n", "](https://a.b)"]
)


@settings(QUICK, max_examples=200)
@given(st.lists(MARKS | st.none(), max_size=20))
def test_no_word_is_lost(pieces):
    # Each word has a colon, so that it is never the name of a code block's language.
    text = "".join(piece or f"w{n}:" for n, piece in enumerate(pieces))
    assert re.findall(r"w\d+:", posted(text)) == re.findall(r"w\d+:", text)


@pytest.mark.parametrize("exact", [False, True])
async def test_every_path_is_converted_once(mcpl_rig, slack):
    await slack.start()
    text = "**{}** & <!here>".format
    calls = (
        call("channel_publish", channelId="slack:C2", content=text("publish")),
        call("slack--send_message", channelId="C2", content=text("send")),
        call("slack--reply_message", channelId="C2", messageId="1.1", content=text("reply")),
        call("slack--send_dm", userId="U1", content=text("dm")),
        call("slack--edit_message", channelId="C2", messageId="1.1", content=text("edit")),
        call("slack--upload_file", channelId="C2", content=text("file"), comment=text("upload")),
    )
    await mcpl_rig.turn(slack, "slack:C1", reply(*calls), text("prose"))
    [dm], [edit], [upload] = map(slack.calls, ("send_dm", "edit_message", "upload_file"))
    sent = [words for _, _, words in slack.said]
    assert [*sent, dm["content"], edit["content"], upload["comment"]] == [
        f"*{path}* &amp; @\u200bhere"
        for path in ("publish", "send", "reply", "prose", "dm", "edit", "upload")
    ]
    assert upload["content"] == text("file")


@pytest.mark.parametrize(
    ("off", "sent"),
    [
        ([MARKUP], "**a** & @\u200bhere @\u200bhere"),
        ([PINGS], "*a* &amp; <!here> @here"),
        ([MARKUP, PINGS], "**a** & <!here> @here"),
    ],
)
async def test_each_quirk_works_without_the_other(mcpl_rig, slack, off, sent):
    await slack.start(*off)
    await mcpl_rig.turn(slack, "slack:C1", "**a** & <!here> @here")
    assert slack.said == [("C1", None, sent)]


async def test_a_split_makes_no_ping_and_cuts_no_link(mcpl_rig, slack):
    await slack.start()
    texts = [
        f"{'a' * 4000}@here",
        f"{'a' * 3990} `b c d e f g @channel h`",
        f"{'a' * 3980} [the rota for May](https://a.b)",
    ]
    await mcpl_rig.turn(slack, "slack:C1", "\n\n".join(texts))
    parts = [words for _, _, words in slack.said]
    assert [part for part in parts if PING.search(part)] == []
    assert parts[-1].replace("\xa0", " ") == "<https://a.b|the rota for May>"
