"""Approval in a chat: the alert that shows a request, and the owner's `!approve` or `!deny`.

The host writes the one and reads the other itself. The model takes no part in either.
"""

import json
import logging
import math
import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import anyio
from attrs import frozen

from host_core.access.approvals import Approvals, answer, deadline
from host_core.access.people import People, describe
from host_core.clock import HOUR_SECONDS
from host_core.config import CurrentConfig
from host_core.servers.registry import ServerRegistry
from host_core.speech.alerts import LONGEST_MESSAGE, place_for_alerts
from host_core.speech.delivery import Sender
from host_core.store import approvals, messages, posts
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, Store, StoreError
from host_core.tasks import TaskPool, backoff
from host_core.values.errors import HostError
from host_core.values.inbound import BACKSCROLL, Inbound
from host_core.values.places import Place
from host_core.values.text import inert
from host_core.values.turns import Person, writers

log = logging.getLogger("mcpl_host.access")

ALERTS_AN_HOUR = 20
"""The most alerts in any hour for requests that are not the owner's. Further ones wait."""

_LONGEST_ANSWER = 200
_ANSWER = re.compile(
    # In some channels the host hears only messages that mention the agent.
    r"(?:(?:<@[^<>\s]+>|@\S+)\s+)?!(approve|deny)\s+`?([^\s`.]+)`?\.?",
    re.IGNORECASE,
)
_MARKUP = str.maketrans("*~|&", "\u2217\u223c\u00a6\uff06")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_FROM_A_PROGRAM = frozenset((BACKSCROLL, "chat:from-agent", "chat:system"))


class Answer(NamedTuple):
    """An owner's `!approve` or `!deny`."""

    approval_id: str
    approves: bool
    owner: Person


def answer_in(message: Inbound, people: People) -> Answer | None:
    """Returns a message as an answer, if it is nothing else and an owner has just typed it."""
    text = message.text if message.own_words is None else message.own_words
    if len(text) > _LONGEST_ANSWER or not (found := _ANSWER.fullmatch(text.strip())):
        return None
    if message.is_amendment or not message.tags.isdisjoint(_FROM_A_PROGRAM):
        return None
    match writers(message.server_id, message.author, message.tags):
        case (Person() as author,) if people.is_owner(author):
            return Answer(found[2], found[1].lower() == "approve", author)
    return None


@frozen
class ApprovalChat:
    """Posts the alerts for requests, and takes the answers to them."""

    _current: CurrentConfig
    _people: People
    _approvals: Approvals
    _sender: Sender
    _registry: ServerRegistry
    _store: Store
    _pool: TaskPool

    def take_answer(self, given: Answer, message: Inbound, channel_id: str | None) -> None:
        """Queues an answer, and replies to it once it is on disk. Call it before storing `message`.

        The reply names neither the call nor who asked, because the room may be public.
        """

        def take(db: Db) -> tuple[list[StoredApproval], str]:
            if posts.is_echoed_by(db, message):
                return [], ""
            through, owner = "a chat", given.owner
            try:
                done = answer(
                    db, given.approval_id, approves=given.approves, through=through, by=owner
                )
            except HostError as error:
                is_repeat = messages.find_duplicate(db, message, channel_id) is not None
                return [], "" if is_repeat else f"Nothing was done: {error}."
            return [done], "Approved." if given.approves else "Denied."

        def reply(outcome: tuple[list[StoredApproval], str]) -> None:
            changed, text = outcome
            self._approvals.announce(changed)
            if text and message.place and self._pool.is_running:
                self._pool.submit(partial(self._sender.announce, self._signed(text), message.place))

        self._store.submit(take).then(reply)

    async def post_alerts(self) -> None:
        """Runs until it is cancelled. An alert that may have been posted is not sent again."""
        pauses, failures = backoff(1), Counter[str]()
        while True:
            changed = self._approvals.changed.next()
            try:
                due, seconds = await self._store.run(self._due_for_an_alert)
            except StoreError:  # The store has reported it.
                due, seconds = [], 60
            # One that keeps failing must not hold up the others.
            if (approval := min(due, key=lambda each: failures[each.id], default=None)) is None:
                failures.clear()
            elif (place := self._place()) is None:
                with anyio.move_on_after(60):  # A reload may set `agent.alerts`.
                    await self._registry.changed.until(self._place)
                continue
            elif await self._alert(approval, place):
                pauses = backoff(1)
                continue
            else:
                failures[approval.id] += 1
                seconds = next(pauses)
            with anyio.move_on_after(seconds):
                await changed.wait()

    def _place(self) -> Place | None:
        return place_for_alerts(self._current, self._registry)

    def _due_for_an_alert(self, db: Db) -> tuple[list[StoredApproval], float]:
        """Returns the requests whose alerts are due, and the seconds until another may be."""
        unsent = [each for each in approvals.pending(db) if each.alerted is None]
        recent = approvals.alerted_since(db, db.now() - HOUR_SECONDS) if unsent else []
        is_full = sum(map(self._is_limited, recent)) >= ALERTS_AN_HOUR
        due = [each for each in unsent if not (is_full and self._is_limited(each))]
        return due, 60 if unsent else math.inf

    def _is_limited(self, approval: StoredApproval) -> bool:
        return bool(self._people.non_owners(approval.people))

    async def _alert(self, approval: StoredApproval, place: Place) -> bool:
        """Posts an alert. If the server refuses it, this tries again without the asker's words."""
        brief = f"request {approval.id} needs your approval. Read it with: mcpl-host approvals"
        for text in _alert_text(approval), brief:
            delivery = await self._sender.announce(self._signed(text), place)
            if delivery.outcome in ("delivered", "unconfirmed"):
                await self._store.run_until_stored(approvals.mark_alerted, approval.id)
                return True
            if delivery.outcome == "queued":  # The server is away, or has asked the host to wait.
                break
        log.warning("an alert cannot be posted to %s yet: %s", place, delivery.reason)
        return False

    def _signed(self, text: str) -> str:
        return f"mcpl-host ({inert(self._current.config.agent.name, 50)}): {text}"


def _alert_text(approval: StoredApproval) -> str:
    """Words the alert, in one message. Whatever a stranger or the model wrote stays on its line."""
    people = ", ".join(describe(each, with_name=True) for each in approval.people)
    what = f"Post to {approval.aim}" if approval.aim else f"Call {approval.tool}"
    given = approval.text if approval.aim else approval.info.arguments
    lines = [
        f"request {approval.id} needs your approval, because of "
        f"{_plain(approval.required_by, 200)}.",
        f"Asked by {_plain(people, 250)}, in {_plain(str(approval.place or 'no channel'), 200)}.",
        f"{_plain(what, 200)}:",
    ]
    last = f"Answer with !approve {approval.id} or !deny {approval.id} before {deadline(approval)}."
    cut = "That is not all of it. Read the rest with: mcpl-host approvals"
    space = LONGEST_MESSAGE - len("\n".join([*lines, cut, last])) - 100
    shown = _plain(json.dumps(given, ensure_ascii=False, default=str), space)
    return "\n".join([*lines, shown, *([cut] if shown.endswith("…") else []), last])


def _plain(text: str, limit: int) -> str:
    """Makes text inert, in at most about `limit` UTF-16 units. It ends with "…" if it was cut.

    Markup could hide part of a call, and a platform fetches a link to show its preview.
    """
    start = text[:limit].encode("utf-16-le", "replace")[: 2 * limit].decode("utf-16-le", "ignore")
    plain = _EMPHASIS.sub("\uff3f", start.replace("://", "[:]//")).translate(_MARKUP)
    shown = inert(plain, limit)
    return shown if len(start) == len(text) or shown.endswith("…") else f"{shown}…"
