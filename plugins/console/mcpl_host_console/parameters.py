"""Reads query strings and forms, and writes the links that have them.

An id can have any character, even a lone surrogate, so ids travel only in query strings. Links are
relative, because every page is directly under the console's root.
"""

import re
from collections.abc import Sequence
from typing import Generic, TypeVar
from urllib.parse import parse_qsl, urlencode

from attrs import frozen
from starlette.requests import Request

from host_core import Destination, Place, RoomReport

T = TypeVar("T")

LARGEST_FORM_BYTES = 1_000_000


class BadRequest(Exception):
    """A request cannot be answered. The message is shown to the operator."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Parameters:
    """The fields of a query string or a form. A wrong value raises `BadRequest`."""

    def __init__(self, encoded: str) -> None:
        try:
            self.pairs = parse_qsl(
                encoded, keep_blank_values=True, errors="surrogatepass", max_num_fields=200
            )
        except ValueError:
            raise BadRequest("The address or the form is not correctly encoded.") from None
        self._last = dict(self.pairs)

    def get(self, name: str) -> str | None:
        return self._last.get(name)

    def text(self, name: str) -> str:
        return self._last.get(name, "")

    def every(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def required(self, name: str) -> str:
        if not (value := self.text(name)):
            raise BadRequest(f"The parameter “{name}” is missing.")
        return value

    def number(self, name: str, least: int = 1, most: int = 10**9) -> int | None:
        if not (value := self.text(name)):
            return None
        if not (re.fullmatch("[0-9]{1,19}", value) and least <= int(value) <= most):
            raise BadRequest(f"The parameter “{name}” must be a number from {least} to {most:,}.")
        return int(value)

    def cursor(self, name: str) -> int | None:
        return self.number(name, 0, 2**63 - 1)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """Returns one of the choices, by default the first."""
        if (value := self.text(name) or choices[0]) not in choices:
            raise BadRequest(f"The parameter “{name}” must be one of: {', '.join(choices)}.")
        return value

    def message_id(self, name: str) -> str | None:
        if (value := self.text(name)) and not re.fullmatch("m[1-9][0-9]{0,12}", value):
            raise BadRequest(f"The parameter “{name}” must be the id of a message, such as m12.")
        return value or None

    def place(self) -> Place:
        """Returns the place that these parameters name, as `encode_place` writes it."""
        channel = Destination(self.required("server"), self.required("channel"))
        return Place(channel, self.get("thread"), self.get("audience"))

    def nested_place(self, name: str) -> Place | None:
        """Returns the place in one field, such as a menu of rooms, if the field has a value."""
        return Parameters(value).place() if (value := self.text(name)) else None

    def changed(self, **changes: object) -> str:
        """Returns the query string with some fields replaced, or removed if they are None."""
        kept = [(key, value) for key, value in self.pairs if key not in changes]
        return _encode([*kept, *changes.items()])


async def read_form(request: Request) -> Parameters:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_FORM_BYTES:
            raise BadRequest("The form is too large, so nothing was done.", 413)
    return Parameters(body.decode(errors="replace"))


def link(page: str, /, **parameters: object) -> str:
    """Returns the address of a page. A parameter that is None is left out."""
    return with_query(page, _encode(list(parameters.items())))


def with_query(page: str, query: str) -> str:
    return f"{page}?{query}" if query else page


def place_parameters(where: Place | RoomReport) -> dict[str, str | None]:
    return {
        "server": where.server_id,
        "channel": where.channel_id,
        "thread": where.thread_id if isinstance(where, Place) else None,
        "audience": where.audience,
    }


def encode_place(where: Place | RoomReport) -> str:
    return _encode(list(place_parameters(where).items()))


def _encode(pairs: Sequence[tuple[str, object]]) -> str:
    return urlencode([each for each in pairs if each[1] is not None], errors="surrogatepass")


@frozen
class Slice(Generic[T]):
    """One page of a long list. `parameter` is the name of the one that has its `number`."""

    rows: Sequence[T]
    number: int
    pages: int
    total: int
    parameter: str


def paged(rows: Sequence[T], query: Parameters, size: int, parameter: str = "page") -> Slice[T]:
    """Returns the page that a query asks for, or the last if the list has become shorter."""
    pages = max(-(-len(rows) // size), 1)
    number = min(query.number(parameter) or 1, pages)
    return Slice(rows[(number - 1) * size : number * size], number, pages, len(rows), parameter)


def matches(wanted: str, *texts: str | None) -> bool:
    """Whether a list's filter is empty, or is part of one of these texts."""
    folded = wanted.strip().casefold()
    return not folded or any(folded in each.casefold() for each in texts if each)
