"""Converts Markdown to Slack's own markup, which Slack calls mrkdwn.

The parser finds the blocks, and each is then converted from its own lines of the source. That way
blank lines, indentation and list numbers come out as they were written.
"""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from markdown_it.token import Token

from mcpl_host_slack import markdown
from mcpl_host_slack.sending import may_be_split

_BOLD = "*"
_MARKS = {"strong": _BOLD, "em": "_", "s": "~"}
_ZERO_WIDTH_SPACE, _NO_BREAK_SPACE = "\u200b", "\xa0"
_WIDEST_TABLE = 100

_BULLET = re.compile(r"\A([\s>\d.)+•]*+)[-*](?=[ \t]+\S)")
_LANGUAGE = re.compile(r"[\w+#.-]{0,20}")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt);)")
_LABELLED_LINK = re.compile(r"<[a-z]++:[^\s<>|]++\|[^<>\n]*+>")
_ONLY_MARKDOWN = re.compile(r"\*\*|~~|\]\(|^#{1,6} ", re.MULTILINE)
# Slack pairs fences wherever they stand. The group is set if a word or a colon comes before a pair.
_FENCED = re.compile(r"(?P<follows_text>(?<=[^\W\d_] |: )|(?<=:))?```(?s:.*?)```")


def to_slack(text: str, *, expects_mrkdwn: bool) -> str:
    """Returns a text in Slack's markup.

    `*this*` is italic in Markdown and bold on Slack. It is left bold if the text has nothing that
    only Markdown has, and either it has a link in Slack's form or `expects_mrkdwn` says that its
    writer was asked for Slack's markup.
    """
    text = _FENCED.sub(_on_its_own_line, re.sub(r"\r\n?", "\n", text))
    is_mrkdwn = (expects_mrkdwn or _LABELLED_LINK.search(text)) and not _ONLY_MARKDOWN.search(text)
    converted = "\n".join(_Converter(text, stars_are_bold=bool(is_mrkdwn)).lines())
    if not may_be_split(converted):
        return converted
    # The host splits at spaces, and half of a link is no link.
    return _LABELLED_LINK.sub(lambda link: link[0].replace(" ", _NO_BREAK_SPACE), converted)


def _on_its_own_line(fenced: re.Match[str]) -> str:
    """Moves a code block that opens in the middle of a line to the next line.

    Markdown would take the block's closing fence for the start of another block.
    """
    opens_late = fenced["follows_text"] is not None and not fenced[0].startswith("``` ")
    closes_alone = fenced[0].rpartition("\n")[2].strip() == "```"
    return f"\n{fenced[0]}" if opens_late and closes_alone else fenced[0]


class _Converter:
    """Converts one text."""

    def __init__(self, text: str, *, stars_are_bold: bool) -> None:
        self._tokens = markdown.blocks(text)
        self._source = text.split("\n")
        self._stars_are_bold = stars_are_bold

    def lines(self) -> Iterator[str]:
        """Yields the converted blocks, and the lines between them."""
        done = 0
        for index, token in enumerate(self._tokens):
            if token.map is None:
                continue
            start, end = token.map
            if token.type == "list_item_open" and token.markup in ("-", "*"):
                self._source[start] = _BULLET.sub(r"\1•", self._source[start])
            elif (block := self._block(index, start, end)) is not None:
                yield from map(self._inline, self._source[done:start])
                yield block
                done = end
        yield from map(self._inline, self._source[done:])

    def _block(self, index: int, start: int, end: int) -> str | None:
        """Converts the block that a token opens, unless that only contains other blocks."""
        token, first_line = self._tokens[index], self._source[start]
        match token.type:
            case "paragraph_open":
                return self._inline("\n".join(self._source[start:end]))
            case "heading_open" if title := self._tokens[index + 1].content.strip():
                return self._inline(first_line.partition("#")[0]) + self._inline(title, _BOLD)
            case "fence":
                before = first_line.partition(token.markup)[0]
                before = self._inline(before) if before.strip() else ""
                code, after = _code(token)
                return before + _code_block(code) + self._inline(after)
            case "table_open":
                rows = [first_line, *self._source[start + 2 : end]]
                aligned = _aligned(rows) if token.level == 0 else None
                return _code_block(aligned) if aligned else "\n".join(map(self._inline, rows))
        return None

    def _inline(self, source: str, outer_mark: str = "") -> str:
        """Converts text inside a block. `outer_mark` is emphasis to put around all of it."""
        tokens = markdown.spans(source)
        # For each emphasis that is open, its mark and the output that it has enclosed so far.
        marks, parts = [outer_mark], list[list[str]]([[]])
        in_use, link = {outer_mark}, None
        for index, token in enumerate(tokens):
            if token.type == "link_open":
                link = index
            elif link is not None:
                if token.type == "link_close":
                    parts[-1].append(_link(tokens[link], tokens[link + 1 : index]))
                    link = None
            elif token.nesting == 1:
                mark = _BOLD if token.markup == "*" and self._stars_are_bold else _MARKS[token.tag]
                marks.append("" if mark in in_use else mark)  # Slack cannot nest a mark in itself.
                parts.append(parts[-1] if mark in in_use else [])
                in_use.add(mark)
            elif token.nesting == -1:
                mark, enclosed = marks.pop(), parts.pop()
                if mark:
                    in_use.remove(mark)
                    # Slack reads a mark only at the edge of a word, and Chinese has no spaces.
                    before = _gap(parts[-1][-1][-1:] if parts[-1] else "")
                    after = _gap(tokens[index + 1].content[:1] if index + 1 < len(tokens) else "")
                    parts[-1].append(before + _emphasised("".join(enclosed), mark) + after)
            else:
                parts[-1].append(_span(token, is_emphasised=any(in_use)))
        return _emphasised("".join(parts[0]), outer_mark)


def _span(token: Token, *, is_emphasised: bool) -> str:
    """Converts an inline token that encloses no others."""
    match token.type:
        case "slack":
            return _BARE_AMPERSAND.sub("&amp;", token.content)
        case "url":
            # Slack finds a bare URL by itself, but could take a closing mark for part of it.
            url = _BARE_AMPERSAND.sub("&amp;", token.content)
            return f"<{url.replace('|', '%7C')}>" if is_emphasised else url
        case "code_inline":
            fence = "`" if token.markup == "``" and "`" not in token.content else token.markup
            return fence + _escape(token.content) + fence
        case "image":
            return _link(token, token.children or ())
    return _escape(token.content)


def _link(token: Token, label_tokens: Sequence[Token]) -> str:
    """Converts a link or an image. Slack shows both as links, and has no place for a title."""
    url, label = str(token.attrs.get("href") or token.attrs.get("src") or ""), _plain(label_tokens)
    if not url:  # Such as `handlers[0]()`, which is not meant as a link.
        return _escape(f"{'!' if token.type == 'image' else ''}[{label}]()")
    label = " ".join(label.split())
    link = _escape(url) if label in ("", url) else f"{_escape(url)}|{_escape(label)}"
    title = token.attrs.get("title")
    return f"<{link}> ({_escape(str(title))})" if title else f"<{link}>"


def _plain(tokens: Sequence[Token]) -> str:
    """Returns the words of inline tokens, with no markup and nothing escaped."""
    return "".join(
        html.unescape(each.content) if each.type == "slack" else each.content for each in tokens
    )


def _emphasised(text: str, mark: str) -> str:
    """Puts a mark around each line, because Slack's emphasis ends at a line break."""

    def around(line: str) -> str:
        start, end = len(line) - len(line.lstrip(" \t>")), len(line.rstrip())
        return f"{line[:start]}{mark}{line[start:end]}{mark}{line[end:]}" if start < end else line

    return "\n".join(map(around, text.split("\n")))


def _gap(neighbour: str) -> str:
    """Returns an invisible space if a mark would otherwise touch this letter or digit."""
    return _ZERO_WIDTH_SPACE if neighbour.isalnum() else ""


def _code(fence: Token) -> tuple[str, str]:
    """Returns the code in a fenced block, and any text that follows it on its last line."""
    code, info = fence.content.removesuffix("\n"), fence.info.strip()
    lines, line_break, last_line = code.rpartition("\n")
    if closed := markdown.split_at_fence(last_line, fence.markup):
        # This is Slack's own style, in which the code also starts on the line of its fence.
        code = lines + line_break + closed[0]
    elif code and _LANGUAGE.fullmatch(info):
        info = ""  # Slack would show the language's name as a line of code.
    return "\n".join(filter(None, (info, code))), closed[1] if closed else ""


def _code_block(code: str) -> str:
    # Three backticks anywhere inside the block would end it.
    code = re.sub("``(?=`)", f"``{_ZERO_WIDTH_SPACE}", _escape(code))
    return f"```\n{code}\n```"


def _aligned(rows: Sequence[str]) -> str | None:
    """Lays out a table for a code block, unless it is too wide or has links or mentions.

    The cells are taken from the source, because the parser drops any that have no heading.
    """
    spans = (token for row in rows for token in markdown.spans(row))
    if any(each.type in ("link_open", "image", "url") or _is_bracketed(each) for each in spans):
        return None
    table = [
        [
            _plain(markdown.spans(cell.strip().replace("\\|", "|")))
            for cell in _CELL_BORDER.split(re.sub(r"\A\||(?<!\\)\|\Z", "", row.strip()))
        ]
        for row in rows
    ]
    if max(map(len, table)) > _WIDEST_TABLE:
        return None
    widths = [max(map(_width, column)) for column in zip_longest(*table, fillvalue="")]
    if sum(widths) + len(" | ") * (len(widths) - 1) > _WIDEST_TABLE:
        return None
    table.insert(1, ["-" * width for width in widths])
    padded = (
        (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False))
        for row in table
    )
    return "\n".join(" | ".join(row).rstrip() for row in padded)


def _is_bracketed(token: Token) -> bool:
    return token.type == "slack" and token.content.startswith("<")


def _width(text: str) -> int:
    return len(text) + sum(map(markdown.is_wide, text))


def _escape(text: str) -> str:
    return html.escape(text, quote=False)
