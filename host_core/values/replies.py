"""Recognises what a model writes as text but does not mean as words to post.

That is its reasoning, a tool call that its server failed to parse, a copy of the host's framing, or
a stand-in for silence. Any model can write these, whatever its provider. A tag stays text if it is
inside code, or is used as a word in a sentence.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple, get_args

from host_core.values.markup import with_code_hidden
from host_core.values.text import Tag

# Telling a tag that acts from one that is talked about.

_SENTENCE_ENDS = tuple(".!?…\u3002\uff01\uff1f")
_BEFORE_A_WORD = tuple(" \t\"'(*_\u201c\u2018")
_AFTER_A_WORD = re.compile(
    r"[.,;:!?)\"'\u201d\u2019/\u2026]+(?:\s|<|\Z)|[*_]+(?![\w*])| +([^\W\d])"
)
_CONTEXT = 40
"""How many characters before a tag are looked at."""


def _starts_a_sentence(text: str, at: int) -> bool:
    """Whether an offset begins a line that is not indented as code, or follows a sentence."""
    _, _, before = text[max(at - _CONTEXT, 0) : at].rpartition("\n")
    if not before.strip():
        return len(before) < 4
    return before.rstrip().endswith(_SENTENCE_ENDS)


def _sentence_goes_on(text: str, at: int) -> bool:
    """Whether an offset is followed by punctuation, or by a space and a word in lower case."""
    after = _AFTER_A_WORD.match(text, at)
    return after is not None and (after[1] is None or after[1].islower())


def _is_a_word(text: str, tag: re.Match[str]) -> bool:
    """Whether a closing tag is used as a word, as in "it ends with </think>, and then answers"."""
    if tag.start() == 0:
        return _sentence_goes_on(text, tag.end())
    is_in_a_sentence = text.endswith(_BEFORE_A_WORD, 0, tag.start())
    is_in_a_sentence &= not _starts_a_sentence(text, tag.start())
    return is_in_a_sentence and (tag.end() == len(text) or _sentence_goes_on(text, tag.end()))


# Reasoning.

_NAMES = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_REASONING_TAG = re.compile(
    rf"(?P<opens><{_NAMES}>|\[THINK\]|◁think▷|<\|channel\|>analysis<\|message\|>|<\|channel>thought)"
    rf"|</{_NAMES}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>",
    re.IGNORECASE,
)


class Separated(NamedTuple):
    """A text's `reasoning` and its `answer`.

    `had_no_opening` says that the reasoning had only a closing tag, as it does when a model's chat
    template writes the opening one.
    """

    reasoning: str
    answer: str
    had_no_opening: bool = False


def separate_reasoning(text: str) -> Separated:
    """Takes the reasoning out of a text. Reasoning that is never closed runs to the text's end."""
    if not _REASONING_TAG.search(text):
        return Separated("", text)
    # The reasoning at the start is taken first, since its backticks need not be balanced.
    rest, thoughts = text.strip(), []
    end, had_no_opening = _end_of_leading_reasoning(rest)
    thoughts.append(rest[:end])
    rest, kept, at = rest[end:].lstrip(), [], 0
    hidden = with_code_hidden(rest)
    for tag in _REASONING_TAG.finditer(hidden):
        if tag.start() >= at and _opens_reasoning(hidden, tag, after=at):
            kept.append(rest[at : tag.start()])
            at = _end_of_reasoning(rest, tag.end())
            thoughts.append(rest[tag.start() : at])
    if not (reasoning := "".join(thoughts)):
        return Separated("", text)
    return Separated(reasoning, "".join([*kept, rest[at:]]).strip(), had_no_opening)


def _end_of_leading_reasoning(text: str) -> tuple[int, bool]:
    """Returns where the reasoning at the start of a text ends, and whether it had no opening."""
    hidden, is_quoting = with_code_hidden(text, closed_only=True), False
    for tag in _REASONING_TAG.finditer(hidden):
        if tag["opens"] and _opens_reasoning(hidden, tag):
            return (_end_of_reasoning(text, tag.end()) if tag.start() == 0 else 0), False
        if tag["opens"]:
            # In an example such as "it writes <think>hm</think>", the next tag is talked about too.
            has_ellipsis = hidden.startswith(("...", "…"), tag.end())
            is_quoting = has_ellipsis or not _sentence_goes_on(hidden, tag.end())
        elif is_quoting:
            is_quoting = False
        elif not _is_a_word(hidden, tag):
            return tag.end(), True
    return 0, False


def _opens_reasoning(text: str, tag: re.Match[str], after: int = 0) -> bool:
    """Whether a tag opens reasoning. `after` is where earlier reasoning ended."""
    if not (tag["opens"] and (tag.start() == after or _starts_a_sentence(text, tag.start()))):
        return False
    if not _sentence_goes_on(text, tag.end()):
        return True
    # It reads like "<think> is a tag", unless it is closed as reasoning would be.
    closing = _REASONING_TAG.search(text, tag.end())
    return not (closing is None or closing["opens"] or _sentence_goes_on(text, closing.end()))


def _end_of_reasoning(text: str, start: int) -> int:
    """Returns the end of the first closing tag that the reasoning does not merely talk about."""
    last = len(text)
    for tag in _REASONING_TAG.finditer(text, start):
        if not tag["opens"]:
            is_code = text[tag.start() - 1] == "`" == text[tag.end() : tag.end() + 1]
            if not (is_code or _is_a_word(text, tag)):
                return tag.end()
            last = last if is_code else tag.end()
    return last


# Tool calls.

_CALL = re.compile(
    # A tag or token that chat templates use for a call, followed by the start of one.
    r"(?:<(?:[\w]+:|\uff5cDSML\uff5c)?(?:tool|function)_?(?:calls?|use|code)>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|<\|(?:python_tag|tool_call\w{0,20})\|?>"
    r"|<\uff5ctool▁calls?▁begin\uff5c>)"
    r"\s*+(?:[{\[<]|[\w.:-]++(?:\s*+[{<]|[(\[\n]))"
    # One that has the tool's name in it.
    r"|<function=[\w.-]++>|<(?:\w+:)?invoke name=|<\|channel\|>commentary to="
    r"|\[tool_use: [\w-]++\] \{",
    re.IGNORECASE,
)
_TOOL_NAME = re.compile(r"[\w-]+")


def has_call_as_text(text: str, tools: Collection[str]) -> bool:
    """Whether a text holds a tool call. `tools` are the names that the model was offered."""
    if _CALL.search(text):
        hidden = with_code_hidden(text)
        ends_as_a_call = hidden.rstrip().endswith((">", "}", "]"))
        for call in _CALL.finditer(hidden):
            named = _TOOL_NAME.findall(text, call.start(), call.end() + 100)
            if _starts_a_sentence(hidden, call.start()) or (
                ends_as_a_call and any(name in tools for name in named)
            ):
                return True
    return any(name in tools for name in _names_in_json_calls(text.strip()))


def _names_in_json_calls(text: str) -> Iterator[str]:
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
    rf"<(?P<closes>/)?(?:{'|'.join(get_args(Tag))})"
    r"""(?P<attributes>(?:\s++\w++=(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|[^\s<>]++))++)?\s*+/?>"""
)


def without_framing(text: str) -> str:
    """Removes the host's tags from around an answer, and keeps what is inside them."""
    if not _FRAMING.search(text):
        return text
    hidden, kept, at, open_tags = with_code_hidden(text.strip()), [], 0, []
    text = text.strip()
    for tag in _FRAMING.finditer(hidden):
        if not tag["closes"]:
            is_first = tag.start() == at or _starts_a_sentence(hidden, tag.start())
            is_word = _sentence_goes_on(hidden, tag.end())
            has_attributes = bool(tag["attributes"])
            is_framing = (is_first or not is_word) if has_attributes else (is_first and not is_word)
            open_tags.append(is_framing)
        else:
            is_framing = open_tags.pop() if open_tags else not _is_a_word(hidden, tag)
        if is_framing:
            kept.append(text[at : tag.start()])
            at = tag.end()
    return "".join([*kept, text[at:]]).strip()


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
    shown = "".join(each for each in text if not _is_invisible(each)) if len(text) < 500 else text
    return _STAND_IN.fullmatch(shown.strip()) is not None or all(
        each.isspace() or _is_invisible(each) for each in shown
    )


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in ("Cf", "Cc") or character in _BLANK_LETTERS
