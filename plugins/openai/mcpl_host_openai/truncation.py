"""Notices a server that cuts a long prompt and reports no error, as Ollama does.

Ollama first drops the oldest messages until the prompt fits its context. If the system prompt, the
tools and the last message still do not fit, it cuts them to the context's length, or to half of it
in newer versions. Either way its usage counts only the tokens that it kept.

A low count alone proves nothing, since some servers leave out the tokens that they had cached, and
some report a constant. So a server that does not identify itself as Ollama is suspected only when
its count stops at a usual context length, which is a power of two.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from host_core import Block, ModelRequest, ModelSettings, Text, ToolCall, ToolResult, ToolSpec
from mcpl_host_openai.common import Answer

# Pieces of text that nearly always take at least one token: a few Chinese, Japanese or Korean
# characters, a word or part of a long word, a few digits, or the punctuation before a space.
_TOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W\d_]{1,10}|\d{1,3}|[^\w\s](?=\s)")
_CHARACTERS_PER_TOKEN = 4
_MARGIN = 0.9

_DEFAULT_CONTEXT = 4096
_SMALLEST_COUNT = 256
"""The host's system prompt alone is longer than this, so a lower count is ignored as unreliable."""

_SLACK = 16
"""A count this close to a context's length is taken to be that length."""


class TruncationCheck:
    """Compares the size of each prompt with the number of tokens that the server says it read.

    A `count` is such a number of tokens, and a `length` is a prompt's size in characters.
    """

    def __init__(self) -> None:
        self._largest_count = 0
        self._last_count = 0
        self._last_length = 0
        self._was_cut = False

    def warning(self, request: ModelRequest, answer: Answer, settings: ModelSettings) -> str:
        """Returns what to tell the operator if the server cut this prompt, and otherwise ""."""
        count = answer.reply.usage.input_tokens
        self._largest_count = max(self._largest_count, count)
        blocks = [block for message in request.messages for block in message.content]
        texts: Iterable[str] = [request.system, *_texts(blocks)]
        length = sum(map(len, texts))
        # Some chat templates leave out the tools when the last message is a tool's result.
        if self._was_cut or not (blocks and isinstance(blocks[-1], ToolResult)):
            texts = chain(texts, _tool_texts(request.tools))
        is_cut = self._is_cut(answer, texts, length)
        if request.purpose == "round":
            self._last_count, self._last_length, self._was_cut = count, length, is_cut
        if not is_cut:
            return ""
        return (
            f"The model's server cut the prompt, and read only {count:,} of its tokens. "
            f"If it is Ollama, start it with OLLAMA_CONTEXT_LENGTH={settings.context_tokens}, or "
            "set num_ctx to that in the model's Modelfile. If that is more than the model or the "
            "machine can hold, use a lower number, both there and in model.context_tokens."
        )

    def _is_cut(self, answer: Answer, texts: Iterable[str], length: int) -> bool:
        count, cached = answer.reply.usage.input_tokens, answer.reply.usage.cache_read_tokens
        if count < max(_SMALLEST_COUNT, cached):
            return False
        # The context cannot be shorter than a prompt that the server has counted.
        context = max(_DEFAULT_CONTEXT, 1 << (self._largest_count - _SLACK).bit_length())
        is_at_limit = min(abs(count - context), abs(count - context // 2)) <= _SLACK
        is_stuck = is_at_limit and count == self._last_count
        if is_stuck and (self._was_cut or length > self._last_length):
            return True  # The prompt grew and the count did not, which shows even a small cut.
        if answer.is_from_ollama:
            return _fewest_tokens(texts) > count
        is_suspect = is_at_limit or self._is_just_under(context, count, length)
        # Another server's count may or may not include its cached tokens.
        return is_suspect and _fewest_tokens(texts) > count + cached

    def _is_just_under(self, context: int, count: int, length: int) -> bool:
        """Returns whether a count looks like a full context with whole messages dropped."""
        # A count about the size of the text added since the last round may count only that text.
        added = (length - self._last_length) / _CHARACTERS_PER_TOKEN
        if self._last_length and count / 2 <= added <= count * 2:
            return self._was_cut
        return count >= context * (0.5 if self._was_cut else 0.75)


def _texts(blocks: Iterable[Block]) -> Iterator[str]:
    """Yields the text that every chat template shows. Many leave out reasoning."""
    for block in blocks:
        if isinstance(block, Text):
            yield block.text
        elif isinstance(block, ToolCall):
            yield json.dumps(block.arguments, ensure_ascii=False, default=dict)
        elif isinstance(block, ToolResult):
            yield from _texts(block.content)


def _tool_texts(tools: Iterable[ToolSpec]) -> Iterator[str]:
    """Yields the tools' names and descriptions. Ollama drops other parts of their schemas."""
    for tool in tools:
        yield f"{tool.name} {tool.description}"
        for name, schema in tool.input_schema["properties"].items():
            yield f"{name} {schema.get('description', '') if isinstance(schema, Mapping) else ''}"


def _fewest_tokens(texts: Iterable[str]) -> int:
    """Estimates the texts' tokens, erring on the low side."""
    text = "\n".join(texts)
    tokens = sum(1 for _ in _TOKEN.finditer(text))
    return int(min(tokens, len(text) / _CHARACTERS_PER_TOKEN) * _MARGIN)
