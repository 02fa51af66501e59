"""Reads Slack's workspace export for `mcpl-host history import`.

The export lists its people and conversations in files at the top. Each conversation has a folder,
with a file of messages for each day.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from attrs import frozen

from host_core import (
    Attachment,
    Author,
    BadRecord,
    Content,
    Destination,
    PastMessage,
    Place,
    Privacy,
    ServerInfo,
    Text,
    exports,
)
from mcpl_host_slack import channels, export_files, privacy
from mcpl_host_slack.export_files import LISTS, READ_ERRORS, Files

_USER_LISTS = ("org_users.json", "users.json")
_DAY_FILE = re.compile(r"[^/]+/[0-9]{4}-[0-9]{2}-[0-9]{2}[^/]*")
_TS = re.compile(r"[0-9]+\.[0-9]+")
# Any other subtype is a notice, such as a join, or the record of an edit or a deletion.
_SUBTYPES_WITH_WORDS = (
    *(None, "", "me_message", "bot_message", "thread_broadcast", "reply_broadcast"),
    *("file_share", "file_comment"),
)
_MARKUP = re.compile(r"<(?P<target>[^<>|]++)(?:\|(?P<label>[^<>]*+))?>")


def recognises(path: Path) -> bool:
    try:
        with export_files.opened(path) as files:
            return any(name in _USER_LISTS or _DAY_FILE.fullmatch(name) for name in files.names)
    except READ_ERRORS:
        return False


def read(path: Path, server: ServerInfo) -> Iterator[PastMessage | BadRecord]:
    try:
        with export_files.opened(path) as files:
            yield from _Workspace(files, server).read()
    except READ_ERRORS as error:
        yield BadRecord(path.name, f"it cannot be read as a Slack export: {error}")


@frozen
class _Conversation:
    destination: Destination
    label: str
    privacy: Privacy


class _Workspace:
    """One export, with the names of its people and conversations."""

    def __init__(self, files: Files, server: ServerInfo) -> None:
        self._files, self._server = files, server
        self._names: dict[str, str] = {}
        self._bots: set[str] = set()
        self._by_folder: dict[str, _Conversation] = {}

    def read(self) -> Iterator[PastMessage | BadRecord]:
        for name in (*_USER_LISTS, *LISTS):
            if name in self._files.names:
                add = partial(self._add_conversation, name) if name in LISTS else self._add_user
                yield from self._each_record(name, add)
        days = filter(_DAY_FILE.fullmatch, self._files.names)
        for folder, names in groupby(days, lambda name: name.partition("/")[0]):
            if (conversation := self._by_folder.get(folder)) is None:
                problem = f"its id is unknown, because it is in none of {', '.join(LISTS)}"
                yield BadRecord(f"{folder}/", problem)
                continue
            for name in names:
                yield from self._each_record(name, partial(self._message, conversation))

    def _each_record(
        self, name: str, convert: Callable[[Any], PastMessage | None]
    ) -> Iterator[PastMessage | BadRecord]:
        """Converts a file's records. Neither a bad record nor a bad file stops the import."""
        number, is_day = 0, "/" in name
        try:
            for number, record in enumerate(self._files.records(name), 1):
                try:
                    if message := convert(record):
                        yield message
                except exports.RECORD_ERRORS as error:
                    at = exports.position(number, record, "ts") if is_day else f"entry {number}"
                    yield BadRecord(f"{name}, {at}", exports.problem(error))
        except READ_ERRORS as error:
            yield BadRecord(
                f"{name}, after {'message' if is_day else 'entry'} {number}", str(error)
            )

    def _add_user(self, user: Any) -> None:
        self._names[user["id"]] = _name_of(user.get("profile") or {}, user)
        if user.get("is_bot"):
            self._bots.add(user["id"])

    def _add_conversation(self, list_name: str, entry: Any) -> None:
        if (destination := channels.by_id(self._server, entry["id"])) is None:
            raise ValueError(f"{entry['id']!r} is not the id of a conversation")
        if list_name == "dms.json":
            people = (f"@{self._names.get(id) or id}" for id in entry.get("members") or ())
            folder, label = entry["id"], f"DM: {', '.join(people)}"
        else:
            folder = entry["name"]
            label = f"Group DM: {folder}" if list_name == "mpims.json" else f"#{folder}"
        is_private = list_name != "channels.json" or bool(entry.get("is_private"))
        # A channel may have been made private since the export.
        if known := self._server.channels.get(destination.channel_id):
            label = known.label or label
            is_private = is_private or privacy.of_channel(known, None).is_private is True
        conversation = _Conversation(destination, label, Privacy(is_private=is_private))
        for spelling in _spellings(folder):
            self._by_folder[spelling] = conversation

    def _message(self, conversation: _Conversation, record: Any) -> PastMessage | None:
        if record.get("subtype") not in _SUBTYPES_WITH_WORDS:
            return None
        if not _TS.fullmatch(ts := str(record["ts"])):
            raise ValueError("its `ts` is not a Slack timestamp")
        text, author = self._readable(_words(record)), self._author(record)
        exports.check_decoded(text, author.name if author else "")
        content: list[Content] = [Text(text)] if text else []
        files = record.get("files") or ([record["file"]] if record.get("file") else [])
        content += (Attachment(str(each.get("name") or "a file")) for each in files)
        if not content:
            return None
        # A thread's parent has its own id in `thread_ts`, but belongs to the channel's root.
        parent = str(record.get("thread_ts") or (record.get("root") or {}).get("ts") or ts)
        is_bot = record.get("bot_id") or (author and author.id in self._bots)
        return PastMessage(
            place=Place(conversation.destination, None if parent == ts else parent),
            time=datetime.fromtimestamp(float(ts), UTC),
            content=tuple(content),
            message_id=ts,
            author=author,
            label=conversation.label,
            tags=("chat:from-bot" if is_bot else "chat:from-human",),
            privacy=conversation.privacy,
        )

    def _author(self, record: Any) -> Author | None:
        id = record.get("user") or (record.get("comment") or {}).get("user") or record.get("bot_id")
        if not id:
            return None
        # Guests from another workspace and apps are named only in their messages.
        profile = record.get("user_profile") or record.get("bot_profile") or {}
        name = self._names.get(id) or record.get("username") or _name_of(profile, profile)
        return Author(str(id), str(name or id))

    def _readable(self, text: str) -> str:
        """Writes mentions, links and escaped characters as the live server does."""
        text = _MARKUP.sub(self._readable_markup, text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _readable_markup(self, found: re.Match[str]) -> str:
        target, label = found["target"], found["label"]
        sign, id = target[0], target[1:]
        if sign == "@":
            return f"@{self._names.get(id) or label or id} (uid:{id})"
        if sign == "#":
            # The name of a channel is not looked up, because that channel may be private.
            return f"#{label or id}"
        if sign == "!":
            return f"@{id}" if id in ("here", "channel", "everyone") else label or found[0]
        if ":" not in target:
            return found[0]
        return f"{label} ({target})" if label and f"mailto:{label}" != target else label or target


def _name_of(profile: Any, user: Any) -> str:
    """Returns the name that the live server would choose for a person."""
    real_name = user.get("real_name") or profile.get("real_name")
    return str(profile.get("display_name") or real_name or user.get("name") or "")


def _words(record: Any) -> str:
    """Returns a message's text. An app often has its words only in Slack's `attachments`."""
    if text := record.get("text"):
        return str(text)
    cards = record.get("attachments") or ()
    return "\n".join(filter(None, (each.get("text") or each.get("fallback") for each in cards)))


def _spellings(folder: str) -> set[str]:
    """Returns the names that a conversation's folder can have, if its name is not ASCII.

    macOS separates accents from their letters. A zip that does not mark its paths as UTF-8 has them
    read as code page 437.
    """
    forms = {folder, unicodedata.normalize("NFD", folder)}
    return forms | {each.encode().decode("cp437") for each in forms}
