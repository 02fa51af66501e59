"""Reads past messages from JSON Lines: the plain format, and that of `mcpl-host history export`."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TextIO

from host_core.store import codec
from host_core.values.content import Content, Text
from host_core.values.errors import HostError
from host_core.values.inbound import Author
from host_core.values.memory import BadRecord, PastMessage
from host_core.values.places import Destination, Place, Privacy
from host_core.values.text import repair_surrogates

LONGEST_LINE = 24 << 20
LINES_TO_RECOGNISE = 20
"""If none of this many first lines is a whole object, the file is of some other kind."""

_LOOKS_WHOLE = re.compile(r"[\ufeff\s\[]*\{.*\}[\s,\]]*")
_OTHER_FORMATS = "If it is a chat platform's export, install and enable that platform's plugin"

_NUMBER = re.compile(r"([0-9]{9,10}|[0-9]{13})(\.[0-9]+)?")
_OFFSET = re.compile(r" ?(?:GMT|UTC)?([+-]\d\d):?(\d\d)(?: \(.*\))?$")
_UNDERSTOOD_END = re.compile(r":\d\d( [+-]\d{4}| (UTC?|GMT|Z|[ECMP][SD]T))?( \d{4})?$")
"""The parser for e-mail's times would silently ignore any other end, such as "PM" or "CEST"."""

_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(
    path: Path, server_id: str | None, encoding: str | None
) -> Iterator[PastMessage | BadRecord]:
    """Yields a file's messages. `server_id`, if given, replaces the one on each line."""
    with path.open("rb") as file:
        encoding = encoding or json.detect_encoding(file.read(4))
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        number, has_an_object = 0, False
        try:
            for number, line in enumerate(_lines(file), 1):
                has_an_object = has_an_object or bool(line and _LOOKS_WHOLE.fullmatch(line))
                if not has_an_object and number == LINES_TO_RECOGNISE:
                    raise HostError(f"{path} is not JSON Lines. {_OTHER_FORMATS}")
                try:
                    yield from _messages_in(line, server_id)
                except (ValueError, RecursionError) as error:
                    yield BadRecord(f"line {number}", str(error))
        except UnicodeError as error:
            yield BadRecord(
                f"after line {number}", f"the rest cannot be read as {encoding}: {error}"
            )


def _lines(file: TextIO) -> Iterator[str | None]:
    """Yields each line, or None for one that is too long to hold in memory."""
    while line := file.readline(LONGEST_LINE):
        is_whole = len(line) < LONGEST_LINE
        yield line if is_whole else None
        while not (is_whole or line.endswith("\n")) and (line := file.readline(LONGEST_LINE)):
            continue


def _messages_in(line: str | None, server_id: str | None) -> list[PastMessage]:
    if line is None:
        raise ValueError(f"it is longer than {LONGEST_LINE >> 20} MiB")
    if not line.isascii() and _UNDECODED.search(line):
        raise ValueError("it is not UTF-8. Save the file as UTF-8, or give --encoding")
    # `history export --json` writes an array with one item on each line. Files that have been
    # joined keep the byte order mark of each.
    if not (text := line.lstrip("\ufeff").strip().removeprefix("[").rstrip(",]\x1a")):
        return []
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not one JSON object: {error.msg}, at column {error.colno}"
        ) from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    if "blocks" in record and "kind" in record:
        try:
            return _from_our_export(record, server_id)
        except (KeyError, TypeError, AttributeError, ExceptionGroup):
            raise ValueError("it is not a whole record of `history export`") from None
    if not isinstance(words := record.get("text"), str):
        raise ValueError("text is missing" if words is None else "text must be a string")
    if not isinstance(is_private := record.get("private"), bool | None):
        raise ValueError("private must be true or false")
    privacy = None if is_private is None else Privacy(is_private=is_private)
    has_no_id = record.get("authorId") in (None, "")
    named = {**record, "authorId": record.get("author") if has_no_id else record["authorId"]}
    return [_message(named, server_id, (Text(words),), privacy=privacy)]


def _from_our_export(record: Mapping[str, Any], server_id: str | None) -> list[PastMessage]:
    """Returns what was heard in a channel, or what the agent posted. The rest is left out."""
    details = record["details"]
    if record["kind"] == "heard" and "channelId" in record and not details.get("is_deleted"):
        blocks = codec.load_blocks(json.dumps(record["blocks"]))
        content = tuple(each for each in blocks if isinstance(each, Content))
        named = {**record, "messageId": details.get("message_id"), "channel": details.get("label")}
        return [_message(named, server_id, content, tags=tuple(map(str, details.get("tags", ()))))]
    posted = record["entries"] if record["kind"] in ("said", "inner") else ()
    return [
        _message(
            {**each, "authorId": each["author"]},
            server_id,
            (Text(each["text"]),),
            tags=("chat:from-self",),
        )
        for each in posted
        if each["channelId"]
    ]


def _message(
    record: Mapping[str, Any], server_id: str | None, content: tuple[Content, ...], **more: Any
) -> PastMessage:
    def optional(key: str) -> str | None:
        if type(value := record.get(key)) not in (str, int, type(None)):
            raise ValueError(f"{key} must be a string")
        return None if value in (None, "") else repair_surrogates(str(value))

    def required(key: str) -> str:
        if (value := optional(key)) is None:
            raise ValueError(f"{key} is missing")
        return value

    channel = Destination(server_id or required("serverId"), required("channelId"))
    author_id, name = optional("authorId"), optional("author")
    return PastMessage(
        place=Place(channel, optional("threadId"), optional("privateWith")),
        time=_time(record.get("timestamp")),
        content=content,
        message_id=optional("messageId"),
        author=Author(author_id or "", name or "") if author_id or name else None,
        label=optional("channel") or "",
        **more,
    )


def _time(written: object) -> datetime:
    """Reads ISO 8601, e-mail's format, or a count since 1970. With no zone, a time is in UTC."""
    if written is None:
        raise ValueError("timestamp is missing")
    if _NUMBER.fullmatch(text := str(written).strip()):
        is_in_milliseconds = (number := float(text)) > 1e11
        return datetime.fromtimestamp(number / 1000 if is_in_milliseconds else number, UTC)
    iso = re.sub(r" ?(UTC|GMT)$", "Z", text.upper()).replace("/", "-")
    mail = _OFFSET.sub(r" \1\2", text[:100])
    mail = mail if _UNDERSTOOD_END.search(mail) else ""
    for parse, form in (datetime.fromisoformat, iso), (parsedate_to_datetime, mail):
        with suppress(ValueError, OverflowError):
            time = parse(form)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    raise ValueError(f"timestamp {text[:60]!r} is not a time such as 2019-05-04T10:00:00Z")
