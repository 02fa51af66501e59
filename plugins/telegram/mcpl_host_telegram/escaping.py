"""Rewrites outgoing text so that Telethon's Markdown parser removes only markup that was meant.

That parser has no escape character, but it does not look inside code or inside a link's label. So a
word that it would change goes out as code, and a URL as a link to itself. No character is added to
the text that people see, so they can copy it.
"""

import re
from collections.abc import Iterator

from attrs import evolve

from host_core import ServerInfo, ToolCall
from mcpl_host_telegram import markdown
from mcpl_host_telegram.markdown import STYLES, URL, Span

LITERAL_TEXT = "literal_text"
QUIRKS = (LITERAL_TEXT,)

# A word is a run of visible ASCII characters other than the backtick, and of Latin, Greek or
# Cyrillic letters. It ends where a URL starts.
_WORD = re.compile(
    rf"(?P<backticks>`++)|(?P<url>{URL})|(?:(?!{URL})[!-_a-~\u00c0-\u052f])++",
)
_MARK = re.compile(r"\*\*|__|~~")
_LINK_SYNTAX = re.compile(r"\[[^\[\]]*+\]\(")


def rewrite(server: ServerInfo, text: str, call: ToolCall | None) -> str | None:
    """Returns the text to send, or None if the server will not read it as Markdown."""
    return escape(text) if LITERAL_TEXT in server.quirks and _is_markdown(call) else None


def _is_markdown(call: ToolCall | None) -> bool:
    """Returns whether the server parses this call's text as Markdown. None means a publish."""
    if call is None or call.server_tool in ("send_file", "send_album"):
        return True
    arguments = call.arguments
    # The server's MCP library treats the string "null" as null.
    if arguments.get("parse_mode") not in (None, "null"):
        return str(arguments["parse_mode"]).lower() in ("md", "markdown")
    if call.server_tool == "edit_message":
        return not (arguments.get("format_date") or arguments.get("custom_emojis"))
    return call.server_tool == "send_scheduled_message"


def escape(text: str) -> str:
    """Returns Markdown that Telethon shows as the writer meant. Most texts come back unchanged."""
    written = markdown.read(text)
    spans = [part for span in written for part in _repair(span)]
    if spans != written or _is_misread(written):
        spans = [part for span in spans for part in _protect_words(span)]
    return _join(_protect_brackets(spans))


def _is_misread(spans: list[Span]) -> bool:
    """Returns whether Telethon would take any plain text for markup.

    It pairs a mark with the next one of its kind, if at least one character lies between them.
    """
    text = " ".join(span.text for span in spans)
    last = {mark: text.rfind(mark) for mark in (*STYLES, "`")}
    last_styled: dict[str, int] = {}
    first_plain: dict[str, int] = {}
    at = 0
    for span in spans:
        last_styled |= dict.fromkeys(span.styles, at + len(span.text))
        if span.kind == "plain":
            if any(_LINK_SYNTAX.search(word) for word in span.text.split()):
                return True
            for mark in last:
                if mark in span.text:
                    first_plain.setdefault(mark, at + span.text.index(mark))
        at += len(span.text) + 1
    return any(
        last[mark] > first + (2 if text.startswith("```", first) else len(mark))
        or last_styled.get(mark, 0) > first
        for mark, first in first_plain.items()
    )


def _repair(span: Span) -> Iterator[Span]:
    """Yields code or a link in a form that Telethon reads to its end."""
    if span.kind == "link":
        label, _, target = span.text[1:-1].partition("](")
        yield _link(label, target, span)
    elif span.kind == "code":
        content = span.text.strip("`")
        length = (len(span.text) - len(content)) // 2
        if length == 2 and content[0] == content[-1] == " " and content.strip():
            content = content[1:-1]  # These spaces only keep the backticks apart.
        fence = "```" if length >= 3 else "`"
        for index, part in enumerate(re.split(f"({fence}`*)", content)):
            if part:
                yield _verbatim(part, span) if index % 2 else _code(part, span, fence)
    else:
        yield span


def _protect_words(span: Span) -> Iterator[Span]:
    """Yields a plain span in parts, none of which has a mark that Telethon can see."""
    at = 0
    for found in _WORD.finditer(span.text) if span.kind == "plain" else ():
        word = found[0].rstrip(".,;:!?")
        if found["backticks"]:
            protected = _verbatim(word, span)
        elif not (_MARK.search(word) or _LINK_SYNTAX.search(word)):
            continue
        elif found["url"] and "]" not in word:
            word = _without_closing_bracket(word)
            protected = _link(word, word, span)
        else:
            protected = _code(word, span)
        yield from (evolve(span, text=span.text[at : found.start()]), protected)
        at = found.start() + len(word)
    yield evolve(span, text=span.text[at:])


def _without_closing_bracket(url: str) -> str:
    """Leaves out a final `)` or `'` that belongs to the sentence around a URL."""
    return url.rstrip("'" if url.count("(") >= url.count(")") else "')")


def _protect_brackets(spans: list[Span]) -> list[Span]:
    """Protects each plain `[` that Telethon would take for the start of a link.

    That is so if the next `]` has a `(` after it, however far away it is.
    """
    protected: list[Span] = []
    link_follows, following = False, ""
    for span in reversed(spans):
        parts = re.split(r"(\[)", span.text) if span.kind == "plain" else [span.text]
        for text in filter(None, reversed(parts)):
            part = (
                _verbatim(text, span) if text == "[" and link_follows else evolve(span, text=text)
            )
            _, bracket, rest = part.text.partition("]")
            if bracket:
                link_follows = (rest or following).startswith("(")
            following = part.text
            protected.append(part)
    return protected[::-1]


def _join(spans: list[Span]) -> str:
    """Writes the spans out with the marks of their styles."""
    written: list[str] = []
    current: tuple[str, ...] = ()
    for span in [*spans, Span("plain", "")]:
        # Telethon ends a style at its next mark, even one inside code or a link.
        styles = tuple(mark for mark in span.styles if mark not in span.text)
        while current != styles[: len(current)]:
            written.append(current[-1])
            current = current[:-1]
        written += *styles[len(current) :], span.text
        current = styles
    return "".join(written)


def _code(text: str, within: Span, fence: str = "`") -> Span:
    return Span("code", f"{fence}{text}{fence}", within.styles)


def _link(label: str, target: str, within: Span) -> Span:
    """Builds a link. Telethon ends a target at its first `)`, so brackets are percent-encoded."""
    target = target.replace("(", "%28").replace(")", "%29")
    return Span("link", f"[{label}]({target})", within.styles)


def _verbatim(text: str, within: Span) -> Span:
    """Builds a span that arrives as ordinary text, for backticks and for a lone `[`.

    It is a mention of the empty username. Telethon drops a mention of nobody and keeps its label.
    """
    return _link(text, "@", within)
