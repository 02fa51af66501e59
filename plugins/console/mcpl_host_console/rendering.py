"""The templates' environment, and the filters that write texts, numbers and times."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, tzinfo

from attrs import frozen
from jinja2 import Environment, PackageLoader, StrictUndefined

from host_core import (
    Attachment,
    Block,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    body_of,
)
from mcpl_host_console.directory import is_isolated
from mcpl_host_console.parameters import encode_place, link, place_parameters
from mcpl_host_console.views import sentence

# These would hide or reorder the text around them, or could not be encoded.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_KINDS = {Text: "text", Image: "image", Attachment: "attachment", Thinking: "thinking"}
# The keys that have reasoning, or lead to it, in what the plugins anthropic and openai store.
_REASONING_KEYS = (
    *("thinking", "text", "summary", "content_part", "message_fields"),
    *("reasoning", "reasoning_content", "reasoning_details"),
)


def load_templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("mcpl_host_console"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(link=link, place_parameters=place_parameters)
    templates.tests["isolated"] = is_isolated
    filters: list[Callable[..., object]] = [
        *(as_json, body_of, clip, compact, count, element_id, encode_place, highlight, hue),
        *(initial, kind_of, money, percent, reasoning, result_in, sentence),
    ]
    templates.filters.update({each.__name__: each for each in filters})
    return templates


def _visible(value: object) -> object:
    """Writes control characters as escapes. Jinja applies this to all that a template prints."""
    if hasattr(value, "__html__"):
        return value
    text = "" if value is None else str(value).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def compact(number: float) -> str:
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def money(amount: float | None) -> str:
    if amount is None:
        return "no price"
    return f"{amount:.4f}" if 0 < amount < 0.01 else f"{amount:,.2f}"


def percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.0%}"


def element_id(value: object) -> str:
    """Returns a short, stable id for an element, by which a live update recognises it."""
    return "e" + hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def hue(name: str) -> int:
    """Returns the number of an avatar's colour."""
    return zlib.crc32(name.encode(errors="replace")) % 6


def initial(name: str) -> str:
    return next((each.upper() for each in name.removeprefix("DM: ") if each.isalnum()), "?")


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=_plain)


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def kind_of(block: Block) -> str:
    if isinstance(block, ToolCall | ToolResult):
        return "call" if isinstance(block, ToolCall) else "result"
    return _KINDS.get(type(block), "other")


def result_in(call: ToolCall, blocks: Iterable[Block]) -> ToolResult | None:
    return next((b for b in blocks if isinstance(b, ToolResult) and b.call_id == call.id), None)


def reasoning(blocks: Iterable[Block]) -> str | None:
    """Returns the readable reasoning in some blocks: "" if it is encrypted, None if there is none.

    Providers also use `Thinking` for labels and signatures, which are not reasoning.
    """
    data = [each.data for each in blocks if isinstance(each, Thinking)]
    if not (thoughts := [each for each in data if not each.keys() <= {"phase", "call_fields"}]):
        return None
    # Some providers send the same text in two fields.
    return "\n\n".join(dict.fromkeys(_thoughts_in(thoughts)))


def _thoughts_in(value: object) -> Iterator[str]:
    if isinstance(value, str) and value.strip():
        yield value.strip()
    elif isinstance(value, Mapping):
        yield from _thoughts_in([value.get(key) for key in _REASONING_KEYS])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _thoughts_in(each)


def highlight(text: str, words: list[str]) -> Iterator[tuple[str, bool]]:
    """Splits a text into parts, each with whether it is one of the words."""
    pattern = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    parts = re.split(f"({pattern})", text, flags=re.IGNORECASE) if words else [text]
    return ((part, index % 2 == 1) for index, part in enumerate(parts))


@frozen
class Times:
    """Writes times in the agent's time zone. A time is a `datetime` or ISO 8601 text."""

    now: datetime
    zone: tzinfo

    def clock(self, time: datetime | str) -> str:
        return f"{self._local(time):%H:%M}"

    def day(self, time: datetime | str) -> str:
        local = self._local(time)
        age = (self._local(self.now).date() - local.date()).days
        return {0: "Today", 1: "Yesterday"}.get(age, f"{local:%A} {local.day} {local:%B %Y}")

    def full(self, time: datetime | str) -> str:
        local = self._local(time)
        return f"{local.day} {local:%b %Y, %H:%M:%S %Z}"

    def relative(self, time: datetime | str) -> str:
        local = self._local(time)
        seconds = (self.now - local).total_seconds()
        if abs(seconds) >= 7 * 86_400:
            return f"{local.day} {local:%b %Y}"
        for size, unit in (86_400, "day"), (3600, "hour"), (60, "minute"):
            if abs(seconds) >= size:
                amount = count(round(abs(seconds) / size), unit)
                return f"{amount} ago" if seconds > 0 else f"in {amount}"
        return "just now" if seconds > -2 else "in under a minute"

    def _local(self, time: datetime | str) -> datetime:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
        try:
            return moment.astimezone(self.zone)
        except OverflowError:  # A server can claim any time, even one at the calendar's edge.
            return moment
