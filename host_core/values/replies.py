"""Recognises what a model writes as text but does not mean as words to post.

That is its reasoning, a tool call that its server failed to parse, a copy of the host's framing, or
a stand-in for silence. Any model can write these, whatever its provider. A tag stays text if it is
inside code, or is used as a word in a sentence.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import get_args

from attrs import evolve

from host_core.values.content import WRITTEN_AS_TEXT, Block, ReplyBlock, Text, Thinking, text_of
from host_core.values.markup import with_code_hidden
from host_core.values.model import ModelReply
from host_core.values.text import Tag

# Telling a real tag from one that is talked about.

_LOOK_BEHIND = 40
_SPACE = " \t\r\n\u200b\u2060\ufeff"
_OPENING_MARKS = tuple("\"'([*_/-\u201c\u2018\u201e\u00ab\u300c\uff08")
_PAUSES = tuple(",;:\uff0c\uff1a\u3001")
_NEXT_IN_A_SENTENCE = re.compile(r"(?P<mark>[^\w\s<>`#@{\[*_]|[*_]++(?!\w))| ++(?P<word>\S\S?)")


def _starts_a_sentence(text: str, at: int) -> bool:
    """Whether an offset begins a line that is not indented as code, or follows a sentence."""
    _, _, before = text[max(at - _LOOK_BEHIND, 0) : at].rpartition("\n")
    if not (words := before.rstrip(_SPACE)):
        return len(before) < 4
    is_a_quotation = words.strip() == ">"
    return not (words[-1].isalnum() or words.endswith(_OPENING_MARKS + _PAUSES) or is_a_quotation)


def _sentence_goes_on(text: str, at: int) -> bool:
    """Whether an offset is followed by punctuation, or by a space and a word with no capital."""
    if (after := _NEXT_IN_A_SENTENCE.match(text, at)) is None:
        return False
    if mark := after["mark"]:
        return unicodedata.category(mark[0]).startswith("P")
    return after["word"] == "I" or not (after["word"][0].isupper() or after["word"][0] == "<")


def _is_used_as_a_word(text: str, tag: re.Match[str]) -> bool:
    """Whether a closing tag is used as a word, as in "it ends with </think>, and then answers"."""
    if tag.start() == 0:
        return _sentence_goes_on(text, tag.end())
    is_apart = text.endswith((" ", *_OPENING_MARKS), 0, tag.start())
    is_in_a_sentence = is_apart and not _starts_a_sentence(text, tag.start())
    return is_in_a_sentence and (tag.end() == len(text) or _sentence_goes_on(text, tag.end()))


# Reasoning.

_NAMES = r"(?i:(?:seed:)?(?:think|thinking|thought|reasoning))"
_REASONING_TAG = re.compile(
    rf"(?P<opens><{_NAMES}>|\[THINK\](?!\()|◁think▷|<\|channel>thought"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>)"
    rf"|</{_NAMES}>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
)
_CLOSING_LINE = re.compile(rf"^</{_NAMES}>(?=[ \t\r]*+$)", re.MULTILINE)
_FENCE_LINE = re.compile(r"^[ \t]*+(?:```|~~~)", re.MULTILINE)


def with_reasoning_apart(reply: ModelReply) -> ModelReply:
    """Moves any reasoning out of a reply's text, into a `Thinking` block that keeps its tags."""
    content: list[ReplyBlock] = []
    for _, run in groupby(reply.content, key=lambda block: isinstance(block, Text)):
        blocks = list(run)
        reasoning, answer = _separate(text_of(blocks))
        if reasoning:
            blocks = [as_reasoning(reasoning), *([Text(answer)] if answer else [])]
        content += blocks
    return evolve(reply, content=tuple(content))


def as_reasoning(text: str) -> Thinking:
    return Thinking(WRITTEN_AS_TEXT, {"text": text})


def reasoning_in(blocks: Iterable[Block]) -> str:
    """Returns the reasoning that `with_reasoning_apart` took out of a reply."""
    taken = (b for b in blocks if isinstance(b, Thinking) and b.provider == WRITTEN_AS_TEXT)
    return "".join(each.data["text"] for each in taken)


def lacks_opening_tag(reasoning: str) -> bool:
    """Whether reasoning starts without a tag, as it does when the chat template writes that tag."""
    first = _REASONING_TAG.match(reasoning)
    return bool(reasoning) and not (first and first["opens"])


def lacks_closing_tag(reasoning: str) -> bool:
    """Whether reasoning ran to the end of its reply, so that an answer may be lost inside it."""
    ends = (tag.end() for tag in _REASONING_TAG.finditer(reasoning) if not tag["opens"])
    return bool(reasoning) and len(reasoning) not in ends


def _separate(text: str) -> tuple[str, str]:
    """Returns a text's reasoning and the rest. Reasoning that is never closed runs to the end."""
    if not _REASONING_TAG.search(text):
        return "", text
    # The reasoning at the start is taken first, since its backticks need not be balanced.
    rest = text.strip(_SPACE)
    end = _end_of_leading_reasoning(rest)
    thoughts, rest, kept, at = [rest[:end]], rest[end:].lstrip(), [], 0
    hidden = with_code_hidden(rest)
    for tag in _REASONING_TAG.finditer(hidden):
        if tag.start() >= at and _opens_reasoning(hidden, tag):
            kept.append(rest[at : tag.start()])
            at = _end_of_reasoning(rest, tag.end())
            thoughts.append(rest[tag.start() : at])
    return "".join(thoughts), "".join([*kept, rest[at:]]).strip()


def _end_of_leading_reasoning(text: str) -> int:
    """Returns where the reasoning at the start of a text ends, or 0 if there is none."""
    hidden, is_in_an_example = with_code_hidden(text, closed_only=True), False
    for tag in _REASONING_TAG.finditer(hidden):
        if tag["opens"] and _opens_reasoning(hidden, tag):
            return _end_of_reasoning(text, tag.end()) if tag.start() == 0 else 0
        if tag["opens"]:
            is_in_an_example = _is_closed_at_once(hidden, tag)
        elif is_in_an_example:
            is_in_an_example = False
        elif not _is_used_as_a_word(hidden, tag):
            return tag.end()
    # Reasoning that mentions a fence in mid-line makes its closing tag look like part of some code.
    if (line := _CLOSING_LINE.search(text)) and not _REASONING_TAG.search(text, 0, line.start()):
        is_in_code = len(_FENCE_LINE.findall(text, 0, line.start())) % 2
        return 0 if is_in_code else line.end()
    return 0


def _is_closed_at_once(text: str, opening: re.Match[str]) -> bool:
    """Whether a tag is closed on the same line, as in "it writes <think>...</think> first"."""
    closing = _REASONING_TAG.search(text, opening.end())
    return bool(
        closing and not closing["opens"] and "\n" not in text[opening.end() : closing.start()]
    )


def _opens_reasoning(text: str, tag: re.Match[str]) -> bool:
    if not (tag["opens"] and _starts_a_sentence(text, tag.start())):
        return False
    if not _sentence_goes_on(text, tag.end()):
        return True
    # It reads like "<think> is a tag", unless it is closed as reasoning would be.
    closing = _REASONING_TAG.search(text, tag.end())
    return not (closing is None or closing["opens"] or _sentence_goes_on(text, closing.end()))


def _end_of_reasoning(text: str, start: int) -> int:
    """Returns the end of the first closing tag that the reasoning does not merely talk about.

    If it seems to talk about every one, the last ends it.
    """
    last, is_in_an_example = len(text), False
    for tag in _REASONING_TAG.finditer(text, start):
        if tag["opens"]:
            is_in_an_example = _is_closed_at_once(text, tag)
            continue
        is_code = text[tag.start() - 1] == "`" == text[tag.end() : tag.end() + 1]
        if not (is_code or is_in_an_example or _is_used_as_a_word(text, tag)):
            return tag.end()
        last, is_in_an_example = last if is_code else tag.end(), False
    return last


# Tool calls.

_TAGGED_CALL = re.compile(
    # A tag or token that chat templates use for a call, followed by the start of one.
    r"(?:<(?:\w{1,20}:|\uff5cDSML\uff5c)?(?:tool|function)_?(?:calls?|use|code)>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|<\|(?:python_tag|tool_call\w{0,20})\|?>"
    r"|<\uff5ctool▁calls?▁begin\uff5c>)"
    r"\s*+(?:[{\[<]|[\w.:-]++(?:\s*+[{<]|[(\[\n]))"
    # One that has the tool's name in it.
    r"|<function=[\w.-]++>|<(?:\w{1,20}:)?invoke name=|<\|channel\|>commentary to="
    r"|\[tool_use: [\w-]++\] \{",
    re.IGNORECASE,
)
_UNTAGGED_CALL = re.compile(
    r"^ {0,3}\[?(?:(?P<called>[\w-]++)(?:\((?:\w++=|\{|\))|\[ARGS\]|\{\")"
    r"""|\{\s*+(?:"type": ?"function",\s*+)?"name": ?"(?P<named>[\w-]++)",\s*+"""
    r'"(?:arguments|parameters|input)")',
    re.MULTILINE,
)
_TOOL_NAME = re.compile(r"[\w-]+")


def has_call_as_text(text: str, tools: Collection[str]) -> bool:
    """Whether a text holds a tool call. `tools` are the names that the model was offered.

    A call that has no tag, or is in the middle of a sentence, counts only if it names one of them.
    """
    names = list(_names_in_json(text.strip()))
    if _TAGGED_CALL.search(text) or _UNTAGGED_CALL.search(text):
        hidden = with_code_hidden(text)
        names += (each["called"] or each["named"] for each in _UNTAGGED_CALL.finditer(hidden))
        for call in _TAGGED_CALL.finditer(hidden):
            if _starts_a_sentence(hidden, call.start()):
                return True
            names += _TOOL_NAME.findall(hidden, call.start(), call.end() + 80)[:8]
    return bool(names) and not is_silence(text) and not set(tools).isdisjoint(names)


def _names_in_json(text: str) -> Iterator[str]:
    """Yields the tools' names, if a text is nothing but one or more calls in JSON."""
    try:
        value = json.loads(text) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return
    for call in value if isinstance(value, list) else [value]:
        match call:
            case {"function": {"name": str(name)}}:
                yield name
            case {"name": str(name), **rest} if rest.keys() & {"arguments", "parameters", "input"}:
                yield name


# The host's framing.

_FRAMING = re.compile(
    rf"<(?P<closes>/)?(?P<tag>{'|'.join(get_args(Tag))})(?P<attributes>"
    r"""(?:\s++(?:\w++=(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|[^\s<>]++)|\.\.\.|…))++)?\s*+/?>"""
)
_AUTHOR = re.compile(r"""\s(?:author|by)=["']?([^"']*)""")


def without_framing(text: str, agent_name: str) -> str:
    """Removes the host's tags from around an answer.

    A model may also copy or invent other people's messages and the host's notices. Those are left
    out, provided that it wrote something else too.
    """
    if not _FRAMING.search(text):
        return text
    text, at, is_own = text.strip(), 0, True
    pieces: list[tuple[str, bool]] = []
    for tag in _framing_tags(with_code_hidden(text)):
        pieces.append((text[at : tag.start()], is_own))
        author = _AUTHOR.search(tag[0])
        is_a_reply = tag["tag"] in ("chat_message", "msg", "own_reply")
        is_by_agent = author is None or author[1].casefold() == agent_name.casefold()
        at, is_own = tag.end(), bool(tag["closes"]) or (is_a_reply and is_by_agent)
    pieces.append((text[at:], is_own))
    own = "".join(piece for piece, is_own in pieces if is_own).strip()
    return own or next((piece.strip() for piece, _ in pieces if piece.strip()), "")


def _framing_tags(text: str) -> Iterator[re.Match[str]]:
    """Yields the host's tags that frame part of a text, as opposed to being talked about."""
    open_tags: list[bool] = []
    for tag in _FRAMING.finditer(text):
        if tag["closes"]:
            is_framing = open_tags.pop() if open_tags else not _is_used_as_a_word(text, tag)
        else:
            is_framing = _opens_framing(text, tag)
            open_tags.append(is_framing)
        if is_framing:
            yield tag


def _opens_framing(text: str, tag: re.Match[str]) -> bool:
    if tag.start() == 0 and text.endswith(f"</{tag['tag']}>"):
        return True
    is_apart_before = _starts_a_sentence(text, tag.start())
    is_apart_after = not _sentence_goes_on(text, tag.end())
    # A tag that is only talked about seldom has attributes, so with those one side is enough.
    if tag["attributes"]:
        return is_apart_before or is_apart_after
    return is_apart_before and is_apart_after


# Silence.

_NOTHING = r"no[ _-](?:reply|response|answer|text|message)(?: needed)?|silent|silence|skip_reply"
_STAND_IN = re.compile(
    rf"[*_\"']*+(?:no_reply|skip_reply(?:\(\))?|[(\[<](?:{_NOTHING})\.?/?[)\]>])[*_\"'.]*+",
    re.IGNORECASE,
)
_BLANK_LETTERS = frozenset("\u034f\u115f\u1160\u2800\u3164\uffa0\ufe0e\ufe0f")
"""Characters that show nothing, although Unicode does not class them as spaces or controls."""


def is_silence(text: str) -> bool:
    """Whether a text shows nothing, or is only a stand-in for no reply, such as `NO_REPLY`."""
    # A stand-in is short, so a long text is spared this slow pass over each character.
    shown = "".join(each for each in text if not _is_invisible(each)) if len(text) < 500 else text
    return _STAND_IN.fullmatch(shown.strip()) is not None or all(
        each.isspace() or _is_invisible(each) for each in shown
    )


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in ("Cf", "Cc") or character in _BLANK_LETTERS
