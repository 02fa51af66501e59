"""Sets up a Markdown parser for chat messages that may also hold Slack's own markup.

It is stricter than CommonMark wherever CommonMark would take characters out of plain text, such as
the asterisks of `2**3**4` or the backslashes of a path. Besides the usual inline tokens, it makes
`slack` for markup that Slack reads as it is, and `url` for a bare URL.
"""

import re
from types import GeneratorType
from unicodedata import east_asian_width

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_SCHEME = r"(?:[A-Za-z][A-Za-z0-9+.-]{0,31}://|mailto:|tel:)"
_SLACK_MARKUP = re.compile(
    rf"""
    < (?: [@\#][A-Z][A-Z0-9]++                       # a person or a channel
        | !(?:here|channel|everyone|subteam\^\w++)   # a group of people
        | !date\^[^<>|\n]++
        | {_SCHEME}[^\s<>|]++
      ) (?: \|[^<>\n]*+ )? >
    | &(?:amp|lt|gt);
    | (?:\A|\n)[ \t]*+>                              # a quote
    """,
    re.VERBOSE,
)
_URL_SCHEME = re.compile(r"(?:https?|ftp)\Z")
# The last character cannot be punctuation, which belongs to the sentence or closes emphasis.
_URL_REST = re.compile(r"://[^\s<>`\[\]]*[^\s<>`\[\]*_~.,;:!?'\")]")
_ESCAPED = re.compile(r"\\[\\*_~\[\]]")
# Asterisks in a file pattern, such as `src/**/*.py` or `*.c,*.h`.
_WILDCARD = re.compile(r"(?<=[/,])\*++(?=/|\.\w)|(?<!\*)\*(?=\.[\w*])")
# A name such as `__init__`, which CommonMark would read as bold.
_DOUBLE_UNDERSCORES = re.compile(r"(?<!\w)(__[a-z][a-z_]{0,30}__)(?!\w)(\(|\.\w)?")
_PYTHON_NAMES = frozenset(
    ("__all__", "__enter__", "__exit__", "__file__", "__future__", "__main__", "__pycache__")
).union(("__slots__", "__version__"), *map(dir, (type, int, list, GeneratorType)))


def blocks(text: str) -> list[Token]:
    """Returns the block tokens of a text. Their inline content is not parsed."""
    tokens: list[Token] = []
    _PARSER.block.parse(text, _PARSER, {}, tokens)
    return tokens


def spans(text: str) -> list[Token]:
    """Returns the inline tokens of a text. White space and line breaks stay in the text tokens."""
    return _PARSER.inline.parse(text, _PARSER, {}, [])


def split_at_fence(line: str, fence: str) -> tuple[str, str] | None:
    """Returns the code before a line's closing fence and the text after it, if it has one."""
    code, found, after = line.rpartition(fence)
    # A fence in the middle of a line may instead be quoted by the code.
    ends_code = re.fullmatch(r"[^\s\"'`]\s", code[-1:] + after[:1]) and fence not in code
    return (code, after) if found and (ends_code or not after.strip()) else None


def is_wide(character: str) -> bool:
    """Returns whether a character is a wide East Asian one.

    Such a character fills two columns, and its script puts no spaces between words.
    """
    return bool(character) and east_asian_width(character) in "WF"


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Reads a code block. As on Slack, its closing fence may share a line with the code."""
    if not rules_block.fence(state, start, end, True):
        return False
    if silent:
        return True

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    opening = line(start)
    fence = opening[: len(opening) - len(opening.lstrip(opening[0]))]
    for number in range(start + 1, end):
        has_left_its_list = line(number) and state.sCount[number] < state.blkIndent
        if has_left_its_list or split_at_fence(line(number), fence):
            return rules_block.fence(state, start, number + 1, False)
    return rules_block.fence(state, start, end, False)


def _as_written(state: StateInline, silent: bool) -> bool:
    """Reads Slack's own markup, and text whose punctuation is not Markdown."""
    source, start, end = state.src, state.pos, state.posMax
    if found := _SLACK_MARKUP.match(source, start, end):
        return _take(state, silent, "slack", found[0])
    if found := _ESCAPED.match(source, start, end) or _WILDCARD.match(source, start, end):
        return _take(state, silent, "text", found[0])
    name = _DOUBLE_UNDERSCORES.match(source, start, end)
    if name and (name[1] in _PYTHON_NAMES or name[2] or source[start - 1 : start] in (".", "/")):
        return _take(state, silent, "text", name[1])
    return False


def _url(state: StateInline, silent: bool) -> bool:
    """Reads a bare URL from its colon, because the parser has already taken the scheme as text."""
    if silent or not state.src.startswith("://", state.pos):
        return False
    scheme = _URL_SCHEME.search(state.src, max(state.pos - len("https"), 0), state.pos)
    rest = scheme and _URL_REST.match(state.src, state.pos, state.posMax)
    if not (scheme and rest and state.pending.endswith(scheme[0])):
        return False
    url = scheme[0] + rest[0]
    if url.count("(") > url.count(")") and state.src.startswith(")", rest.end()):
        url += ")"
    state.pending, state.pos = state.pending.removesuffix(scheme[0]), scheme.start()
    return _take(state, silent, "url", url)


def _take(state: StateInline, silent: bool, kind: str, text: str) -> bool:
    if not silent:
        state.push(kind, "", 0).content = text
    state.pos += len(text)
    return True


def _code(state: StateInline, silent: bool) -> bool:
    """Reads inline code, and keeps the spaces and line breaks that CommonMark would change."""
    start, count = state.pos, len(state.tokens)
    if not rules_inline.backtick(state, silent):
        return False
    if len(state.tokens) > count:
        code = state.tokens[-1]
        code.content = state.src[start + len(code.markup) : state.pos - len(code.markup)]
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Reads emphasis marks, which may not open or close inside a word or a formula."""
    start, count = state.pos, len(state.delimiters)
    rules = rules_inline.emphasis, rules_inline.strikethrough
    if not any(rule.tokenize(state, silent) for rule in rules):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    for delimiter in state.delimiters[count:]:
        delimiter.open = delimiter.open and not (_is_in_word(before) or before in (")", "]"))
        delimiter.close = delimiter.close and not _is_in_word(after)
    return True


def _is_in_word(character: str) -> bool:
    return character.isalnum() and not is_wide(character)


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("zero")
        self.enable(["blockquote", "fence", "heading", "hr", "list", "table"])
        self.enable(["backticks", "emphasis", "image", "link", "strikethrough"])
        interrupts = ["paragraph", "blockquote", "list"]
        self.block.ruler.at("fence", _fence, {"alt": interrupts})
        self.inline.ruler.at("backticks", _code)
        self.inline.ruler.before("text", "as_written", _as_written)
        self.inline.ruler.after("text", "url", _url)
        self.inline.ruler.after("url", "whole_word_emphasis", _emphasis)

    def validateLink(self, url: str) -> bool:
        """Accepts only a full URL. Slack would read a target such as `!here` as a command."""
        return re.match(_SCHEME, url) is not None


_PARSER = _Parser()
