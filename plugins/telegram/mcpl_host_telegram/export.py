"""Reads Telegram Desktop's JSON export for `mcpl-host history import`.

`export_file` finds the messages, and `export_text` reads what they say. This module gives each the
channel, topic and author that the live server would.
"""

import logging
import re
from collections import OrderedDict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from attrs import evolve

from host_core import (
    UNVERIFIED,
    Author,
    BadRecord,
    Destination,
    PastMessage,
    Place,
    Privacy,
    ServerInfo,
    Text,
    exports,
)
from mcpl_host_telegram import export_file, export_text, login_codes, privacy
from mcpl_host_telegram.channels import Chat, account_user_ids

log = logging.getLogger("mcpl_host.telegram")

_KINDS = {
    "saved_messages": "saved",
    **dict.fromkeys(("personal_chat", "bot_chat", "replies", "verification_codes"), "dm"),
    "private_group": "group",
    **dict.fromkeys(("private_supergroup", "public_supergroup"), "supergroup"),
    **dict.fromkeys(("private_channel", "public_channel"), "channel"),
}
# In the other kinds of chat, each account numbers the messages for itself.
_KINDS_WITH_COMMON_IDS = ("supergroup", "channel")
_DEFAULT_ACCOUNT = "default"
_SENDER = re.compile(r"(?P<kind>user|chat|channel)?(?P<id>[0-9]{1,19})")
# Old versions wrote ids as numbers, with the kind of peer in the bits above these.
_OLD_ID_BITS = 0xFFFF_FFFF
_MAX_REMEMBERED_MESSAGES = 100_000
_OTHER_ACCOUNT = "another account exported it, so its ids are not those that the server sees"


def recognises(path: Path) -> bool:
    return export_file.is_export(export_file.find(path))


def read(path: Path, server: ServerInfo) -> Iterator[PastMessage | BadRecord]:
    file = export_file.find(path)
    accounts = account_user_ids(server) or {_DEFAULT_ACCOUNT: None}
    reader, record, has_warned = None, None, False
    try:
        for fields, record in export_file.messages(file):
            if reader is None or reader.fields is not fields:
                reader = _ChatReader(server, accounts, fields)
            if (found := reader.read(record)) is None:
                continue
            if isinstance(found, PastMessage) and found.time.tzinfo is not UTC and not has_warned:
                has_warned = True
                log.warning(
                    "%s has dates with no time zone, which are read as this machine's (%s); "
                    "the variable TZ chooses another",
                    *(file.name, found.time.tzname()),
                )
            yield found
    except (OSError, ValueError) as error:
        yield BadRecord(f"after {reader.position(record)}" if reader else file.name, str(error))


class _WrongChat(ValueError):
    """None of the rest of a chat can be imported."""


class _ChatReader:
    """Converts the messages of one chat, in order."""

    def __init__(
        self, server: ServerInfo, accounts: dict[str, str | None], fields: dict[str, Any]
    ) -> None:
        self.fields = fields
        self._server, self._accounts = server, accounts
        self._number = 0
        self._is_skipped = False
        self._chat: Chat | None = None
        self._own_id: str | None = None
        self._label = str(fields.get("name") or "")
        self._privacy = Privacy(is_private=not str(fields.get("type")).startswith("public_"))
        self._topics = _Topics()

    def position(self, record: object) -> str:
        name = self.fields.get("name") or self.fields.get("id") or self.fields.get("type")
        return f"{exports.position(self._number, record, 'id')} of the chat {name!r}"

    def read(self, record: Any) -> PastMessage | BadRecord | None:
        self._number += 1
        try:
            return None if self._is_skipped else self._message(record)
        except _WrongChat as error:
            self._is_skipped = True
            return BadRecord(self.position(record), f"the chat is skipped from here: {error}")
        except exports.RECORD_ERRORS as error:
            return BadRecord(self.position(record), exports.problem(error))

    def _message(self, record: Any) -> PastMessage | None:
        id = int(record["id"])
        if record.get("action") == "topic_created":
            self._topics.open(id)
        # The live server does not deliver service messages either.
        if record.get("type") in ("service", "unsupported"):
            return None
        topic = self._topics.place(id, record)
        is_old = "date_unixtime" not in record and not isinstance(record.get("from_id"), str)
        chat = self._chat or self._find_chat(is_old)
        if self._is_skipped:
            return None
        author, tags = self._author(record, chat, is_old)
        content = export_text.content_of(record)
        exports.check_decoded(author.name, *(b.text for b in content if isinstance(b, Text)))
        if not content:
            return None
        destination = Destination(self._server.id, chat.channel_id)
        return PastMessage(
            place=Place(destination, topic if chat.may_have_topics else None),
            time=_time(record),
            content=tuple(content),
            message_id=str(id),
            author=author,
            label=self._label,
            tags=tags,
            privacy=self._privacy,
        )

    def _find_chat(self, is_old: bool) -> Chat:
        """Works out the chat. Only a message shows whether its id is in the old form."""
        type, id = self.fields.get("type"), str(self.fields.get("id"))
        if type not in _KINDS or not id.isdecimal():
            raise _WrongChat(f"its type {type!r} or its id {id!r} is not Telegram's")
        kind, peer_id = _KINDS[type], (int(id) & _OLD_ID_BITS if is_old else int(id))
        owner = peer_id if kind == "saved" else self.fields["owner"]
        chat = Chat("", kind, None if kind == "saved" else peer_id)
        chat = self._chat = evolve(chat, account=self._account(chat, str(owner or "")))
        self._own_id = self._accounts[chat.account]
        is_foreign = owner and self._own_id not in (None, str(owner))
        is_with_itself = kind == "dm" and self._own_id == str(peer_id)
        if is_with_itself or (is_foreign and kind not in _KINDS_WITH_COMMON_IDS):
            raise _WrongChat(_OTHER_ACCOUNT)
        if known := self._server.channels.get(chat.channel_id):
            self._label = known.label or self._label
            # The chat may have been made private since the export.
            if privacy.of_channel(known).is_private:
                self._privacy = Privacy(is_private=True)
        elif kind == "saved":
            self._label = "Saved Messages"
        # Codes are left out even if the operator lets live ones through.
        self._is_skipped = type == "verification_codes" or login_codes.is_service(chat.channel_id)
        return chat

    def _account(self, chat: Chat, owner: str) -> str:
        """Returns the account that made the export, or else the only one that has the chat."""
        labels, known = list(self._accounts), self._server.channels
        by_owner = [each for each in labels if self._accounts[each] == owner]
        by_chat = [each for each in labels if evolve(chat, account=each).channel_id in known]
        for found in by_owner, by_chat, labels:
            if len(found) == 1:
                return found[0]
        raise _WrongChat(
            f"it could belong to any of the accounts {', '.join(by_chat or labels)}; "
            "export the whole account, with its account information"
        )

    def _author(self, record: Any, chat: Chat, is_old: bool) -> tuple[Author, tuple[str, ...]]:
        """Returns a message's author, and the tags that say what kind of author that is."""
        name = str(record.get("from") or "Unknown")
        if record.get("from_id") is None:
            if chat.kind == "channel":
                return Author(str(chat.peer_id), self._label), (UNVERIFIED,)
            return Author("unknown", name), (UNVERIFIED,)
        if (sender := _SENDER.fullmatch(str(record["from_id"]))) is None:
            raise ValueError(f"{record['from_id']!r} is not the id of a sender")
        number = int(sender["id"])
        id = str(number & _OLD_ID_BITS if is_old else number)
        # In an old id, any bit from 33 up means that the sender is a group or a channel.
        if sender["kind"] in ("chat", "channel") or (is_old and number >> 33):
            is_anonymous_admin = chat.kind != "channel" and id == str(chat.peer_id)
            return Author("unknown" if is_anonymous_admin else id, name), (UNVERIFIED,)
        is_outgoing_dm = chat.kind == "dm" and id != str(chat.peer_id)
        if is_outgoing_dm and self._own_id not in (None, id):
            raise _WrongChat(_OTHER_ACCOUNT)
        own_id = self._own_id or self.fields["owner"]
        if id == str(own_id) or (is_outgoing_dm and own_id is None):
            return Author(id, name), ("chat:from-self",)
        if chat.kind in ("channel", "saved"):
            return Author(id, name), (UNVERIFIED,)
        return Author(id, name), ("chat:from-bot",) if self.fields["type"] == "bot_chat" else ()


class _Topics:
    """Finds the topic of each message in a forum, which an export does not give.

    A message in a topic replies either to the one that opened it or to another message in it.
    """

    def __init__(self) -> None:
        self._opened: set[int] = set()
        self._recent: OrderedDict[int, int] = OrderedDict()

    def open(self, id: int) -> None:
        # Topic 1 is General, which the server treats as the chat's root.
        if id != 1:
            self._opened.add(id)

    def place(self, id: int, record: Any) -> str | None:
        """Returns a message's topic, and remembers it for the replies to that message."""
        if not self._opened or "reply_to_peer_id" in record:
            return None
        parent = int(record.get("reply_to_message_id") or 0)
        if (topic := parent if parent in self._opened else self._recent.get(parent)) is None:
            return None
        self._recent[id] = topic
        if len(self._recent) > _MAX_REMEMBERED_MESSAGES:
            self._recent.popitem(last=False)
        return str(topic)


def _time(record: Any) -> datetime:
    """Returns a message's time. It is in UTC, unless the export gives only a local time."""
    if (seconds := record.get("date_unixtime")) is not None:
        return datetime.fromtimestamp(int(seconds), UTC)
    time = datetime.fromisoformat(record["date"])
    return time.astimezone(UTC if time.tzinfo else None)
