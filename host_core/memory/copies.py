"""Finds word-for-word copies of forgotten texts in other texts, and removes them. It does no I/O.

Texts are compared as runs of words, without case or punctuation, so a part of a text is found too.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve

from host_core.values.content import Attachment, Block, Text, Thinking, ToolCall, ToolResult

MARK = "[forgotten]"

_IDEOGRAPHS = "\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
"""Chinese and Japanese have no spaces, so each of their characters counts as half a word."""

_INDIC = "\u0900-\u0963\u0966-\u0dff"
"""The scripts of India, whose vowel signs `re` does not take for letters."""

_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
_WORD = re.compile(rf"[{_INDIC}]+|[^\W_{_IDEOGRAPHS}]+(?:'[^\W_]+)?|[{_IDEOGRAPHS}]")
_ESCAPE = re.compile(r"\\+[nrt]")
"""In JSON text, the letter of an escape would otherwise join the next word."""

_CITATION = re.compile(r'"(?:msg:|sum:)?m([0-9]{1,14})\\*"')


class Copies:
    """Matches any `run` words in a row from the texts that it is given.

    A shorter text is matched only whole, and only if it has at least `shortest` characters.
    """

    def __init__(self, *, run: int, shortest: int) -> None:
        self._run = run
        self._shortest = shortest
        self._hashes: dict[int, set[int]] = {}
        """The hashes of the runs to match, by their number of words."""

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def add(self, text: str) -> None:
        words = _words(text)
        run = self._run * (2 if 2 * len(_IDEOGRAPH.findall(text)) > len(words) else 1)
        if len(words) >= run or len(" ".join(words)) >= self._shortest:
            size = min(len(words), run)
            self._hashes.setdefault(size, set()).update(_runs(words, size))

    def are_in(self, text: str) -> bool:
        words = _words(text) if self else []
        return any(not known.isdisjoint(_runs(words, n)) for n, known in self._hashes.items())

    def removed_from(self, text: str) -> str:
        """Returns a text with each copy replaced by `MARK`."""
        if not self.are_in(text):
            return text
        found = list(_WORD.finditer(_without_escapes(text)))
        words, is_copied = [each[0].lower() for each in found], [False] * len(found)
        for size, known in self._hashes.items():
            for start in (at for at, run in enumerate(_runs(words, size)) if run in known):
                is_copied[start : start + size] = [True] * size
        pieces, end = [], 0
        for at, word in enumerate(found):
            if is_copied[at]:
                pieces += [] if at and is_copied[at - 1] else [text[end : word.start()], MARK]
                end = word.end()
        return "".join([*pieces, text[end:]])

    def removed_from_json(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self.removed_from_json(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.removed_from_json(each) for each in value]
        return self.removed_from(value) if isinstance(value, str) else value

    def removed_from_blocks(self, blocks: Iterable[Block]) -> tuple[Any, ...]:
        """Returns blocks without the copies. Reasoning is signed, so it is left out whole."""
        kept = (b for b in blocks if not (isinstance(b, Thinking) and self.are_in(str(b.data))))
        return tuple(map(self._removed_from_block, kept))

    def _removed_from_block(self, block: Block) -> Block:
        match block:
            case Text(text):
                return Text(self.removed_from(text))
            case Attachment(summary, raw):
                return Attachment(self.removed_from(summary), self.removed_from_json(raw))
            case ToolCall(arguments=arguments, unparsed=unparsed):
                return evolve(
                    block,
                    arguments=self.removed_from_json(arguments),
                    unparsed=unparsed and self.removed_from(unparsed),
                )
            case ToolResult(content=content):
                return evolve(block, content=self.removed_from_blocks(content))
        return block


def cited_in(stored_json: str) -> set[int]:
    """Returns the messages whose ids a result gives, as every history tool does for its hits."""
    return set(map(int, _CITATION.findall(stored_json)))


def _without_escapes(text: str) -> str:
    return _ESCAPE.sub(lambda found: " " * len(found[0]), text) if "\\" in text else text


def _words(text: str) -> list[str]:
    return list(map(str.lower, _WORD.findall(_without_escapes(text))))


def _runs(words: Sequence[str], size: int) -> Iterator[int]:
    return map(hash, zip(*(words[at:] for at in range(size)), strict=False))
