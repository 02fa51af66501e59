"""Stores each message, and queues it for a turn if `waking.py` decides that it wakes the agent.

A message that wakes the agent joins the queue of its conversation in the same transaction that
stores it, so no crash can separate the two. A turn later takes everything in that queue.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from attrs import define, evolve, field

from host_core.access.chat import Answer, answer_in
from host_core.access.people import People
from host_core.clock import iso_time, local_time
from host_core.config import CurrentConfig
from host_core.memory import erasing
from host_core.memory.conversion import Conversions
from host_core.memory.forgetting import Forgetter
from host_core.servers.inbound import Arrival, IntakeResult
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.server import Server
from host_core.store import context, conversions, messages, posts, turns, waiting
from host_core.store.context import Joined
from host_core.store.database import Db, Store
from host_core.store.erasures import Forgotten
from host_core.store.turns import Turn
from host_core.store.waiting import Wake
from host_core.tasks import EventBus, Promise, Signal
from host_core.turns import interruptions
from host_core.turns.buffer import WriteBuffer
from host_core.turns.limits import LoopLimits, PersonLimit
from host_core.turns.spending import Meter
from host_core.turns.waking import Decision, WakeRules
from host_core.values.access import OWNER
from host_core.values.events import MessageReceived, TurnEnded
from host_core.values.inbound import BUNDLED, UNVERIFIED, ByKernel, Inbound, author_kind
from host_core.values.places import Conversation, Place
from host_core.values.speech import Pin
from host_core.values.turns import Person, Waker, writers

LATE_SECONDS = 60
"""The model is told how long a message has waited, if that is at least this long."""

LATE_AFTER_AN_OUTAGE_SECONDS = 2
"""The same, for a message that waited while no model answered."""


_ONLY_AS_HISTORY = ByKernel.BACKSCROLL, ByKernel.IMPORTED


class _Received(NamedTuple):
    """A message on its way to the store. `label` is its channel's name.

    It has an `answer` if it is an owner's answer to a request for approval. It `has_files` if a
    plugin is to convert some of its content.
    """

    server: Server
    message: Inbound
    channel_id: str | None
    conversation: Conversation
    label: str
    arrival: Arrival
    answer: Answer | None
    has_files: bool


@define(kw_only=True)
class Inbox:
    """The queue of wakes. The methods that take `db` are transactions, to run through the store."""

    _current: CurrentConfig
    _rules: WakeRules
    _people: People
    _privacy: PrivacyRegistry
    _loops: LoopLimits
    _per_person: PersonLimit
    _meter: Meter
    _take_answer: Callable[[Answer, Inbound, str | None], None]
    _conversions: Conversions
    _forgetter: Forgetter
    _buffer: WriteBuffer
    _store: Store
    _events: EventBus

    announcements: int = field(default=0, init=False)
    """How often `announce_work` has been called since the host started."""

    woken: Signal = field(factory=Signal, init=False)

    def announce_work(self) -> None:
        """Tells the scheduler that a turn may be due, once the queued writes are on disk."""
        self.announcements += 1
        self.woken.fire()

    def accept(
        self,
        server: Server,
        message: Inbound,
        channel_id: str | None,
        conversation: Conversation,
        arrival: Arrival,
    ) -> Promise[IntakeResult]:
        """Decides on a message and stores it. The promise is resolved once it is on disk."""
        decision, answer = self._rules.decide(server, message, channel_id), None
        if arrival == "backscroll":
            if decision.action != "drop":
                decision = Decision("never", ByKernel.BACKSCROLL)
        elif decision.decided_by is not ByKernel.IGNORED and (
            answer := answer_in(message, self._people)
        ):
            decision = Decision("never", ByKernel.APPROVAL_ANSWER)
        name = message.message_id or message.event_id
        server.log.debug("message %s: %s, by %s", name, decision.action, decision.decided_by)
        is_stopped = decision.action in ("never", "drop") and "chat:addressed" in message.tags
        if is_stopped and BUNDLED in message.tags:
            server.log.warning(
                "message %s gets no answer: its authors are not verified, and %s could apply",
                name,
                decision.decided_by,
            )
        if decision.action != "drop":
            server.links.note(message.content)
        if message.earlier:
            kept = self._rules.earlier_to_keep(server, message, channel_id)
            message = evolve(message, earlier=tuple(kept))
        channel = server.channels.get(message.place.channel_id) if message.place else None
        label = channel.label if channel else ""
        has_files = decision.action != "drop" and self._conversions.wants(message.content)
        received = _Received(
            server, message, channel_id, conversation, label, arrival, answer, has_files
        )
        submit = partial(self._submit, received, decision)
        return self._buffer.submit(message, submit) if arrival == "notification" else submit()

    def _submit(self, received: _Received, decision: Decision) -> Promise[IntakeResult]:
        message, result = received.message, self._submit_message(received, decision)
        if "chat:deleted" in message.tags and message.message_id:
            channel_id = message.place.channel_id if message.place else None
            self._store.submit(waiting.withdraw, message.server_id, channel_id, message.message_id)
            erases = self._current.config.privacy.erase_deleted_messages
            deleted = self._store.submit(erasing.on_deletion, message, received.channel_id, erases)
            deleted.then(
                lambda was_stored: self._forgetter.announce_erasure() if was_stored else None
            )
        return result

    def _submit_message(self, received: _Received, decision: Decision) -> Promise[IntakeResult]:
        message = received.message
        if received.has_files:
            self._conversions.announce_work()  # Its read of the queue comes after this write.
        if received.answer:
            self._take_answer(received.answer, message, received.channel_id)
        if decision.action == "drop":
            (dropped := Promise[IntakeResult]()).resolve("drop")
            return dropped
        if decision.action != "never":
            # Signal before storing, so that the scheduler's read of the queue shares this commit.
            self.announce_work()

        def announce(result: IntakeResult) -> None:
            if result == "now" or result == "debounce" or result == "never":
                self._events.emit(MessageReceived(message, result))

        return self._store.submit(self._store_message, received, decision).then(announce)

    def _store_message(self, db: Db, received: _Received, decision: Decision) -> IntakeResult:
        server, message, channel_id, conversation, label, arrival, _, has_files = received
        self._privacy.bring_up_to_date(db, conversation.room)
        # A message that was stored only as history can still arrive live, and wake the agent.
        known = messages.find_duplicate(db, message, channel_id)
        earlier = waiting.decision(db, known) if known and arrival != "backscroll" else None
        if known is not None and not (earlier and earlier.decided_by in _ONLY_AS_HISTORY):
            return "repeat"
        if arrival == "backscroll" and _is_forgotten(db, message):
            return "drop"

        person, most = message.author.id if message.author else "", server.settings.max_waiting
        groups = self._people.groups_of(writers(server.id, message.author, message.tags)[0])
        if groups and decision.action != "never" and posts.is_echoed_by(db, message):
            message, groups = evolve(message, tags=message.tags | {UNVERIFIED}), frozenset()
        kind_of_author = author_kind(message.author, message.tags)
        wakes = decision.action != "never"
        if wakes and kind_of_author == "bot" and not self._loops.admits_bot(db, conversation):
            decision = Decision("never", ByKernel.MAX_BOT_TURNS)
        elif wakes and not self._per_person.admits_message(db, message, conversation):
            server.log.info("%r has reached agent.max_turns_per_person, and wakes nobody", person)
            decision = Decision("never", ByKernel.MAX_TURNS_PER_PERSON)
        elif (
            wakes and OWNER not in groups and not waiting.has_space_for(db, server.id, person, most)
        ):
            if arrival == "request":
                return "overloaded"
            # A notification cannot be refused, so it is stored without a wake rather than lost.
            server.log.warning("a message wakes nobody, since max_waiting are waiting")
            decision = Decision("never", ByKernel.MAX_WAITING)

        for each in (each for each in message.earlier if not _is_forgotten(db, each)):
            if stored_id := messages.add_quoted(db, each, conversation, channel_id, label):
                waiting.save_decision(db, stored_id, "never", ByKernel.BACKSCROLL)
        message_id = known or messages.add_heard(db, message, conversation, label)
        messages.add_receipts(db, message, channel_id, message_id)
        waiting.save_decision(db, message_id, decision.action, decision.decided_by)
        if has_files and not known:
            conversions.add(db, message_id, conversation)
        if kind_of_author == "person" and arrival != "backscroll":
            self._loops.reset(db, conversation)
        if decision.action != "never":
            delay = decision.debounce_seconds if decision.action == "debounce" else 0
            wake = Wake("message", message_id, kind_of_author, person=person)
            waiting.add(db, conversation, wake, delay)
        return decision.action

    def admit_follow_up(self, db: Db, turn: Turn, pin: Pin) -> Turn:
        """Lets new messages in a turn's conversation join the turn.

        They do not join it if another conversation has waited longer for a turn of its own. Once
        the day's budget is spent, they join it only if one is an owner's.
        """
        if self._meter.is_spent:
            may_join = turn.conversation in self.where_owners_wait(db)
        else:
            may_join = waiting.has_waited_longest(
                db, turn.conversation, turns.busy_conversations(db)
            )
        if not may_join:
            return turn
        turn = self.take_wakes(db, turn)
        if pin not in (None, turn.place):
            where = f"to {pin}" if isinstance(pin, Place) else "nowhere"
            notice = f"Until you name another target, your text still goes {where}."
            messages.add_notice(db, notice, turn.id)
        return turn

    def where_owners_wait(self, db: Db) -> list[Conversation]:
        """Returns the conversations in which an owner's wake is due, the longest waiting first.

        A plugin's wake counts only if it was asked for in a turn that a message woke. Otherwise one
        wake could ask for the next without end.
        """
        found: list[Conversation] = []
        for where, wake in waiting.due_for(db, self._people.owners):
            if (
                where not in found
                and self.has_an_owner(_people_behind(db, [wake]))
                and not _follows_another_wake(db, wake)
            ):
                found.append(where)
        return found

    def has_an_owner(self, people: Iterable[Waker]) -> bool:
        return self._people.has_an_owner(people)

    def without_deleted(self, db: Db, turn: Turn) -> Turn | None:
        """Returns a turn with a message left to answer, or None if all that woke it is gone."""
        decision = waiting.decision(db, turn.answering)
        if decision is None or decision.decided_by is not ByKernel.DELETED:
            return turn
        if not (left := waiting.wakers(db, turn.id)):
            return None
        if turns.replies(db, turn.id):
            messages.add_notice(db, "A message that woke you has been erased.", turn.id)
        turns.answer(db, turn.id, left[0])
        return evolve(turn, answering=left[0])

    def lateness(self, db: Db, turn: Turn, last_down_at: float) -> str:
        """Returns a notice of how late a turn is, or "" if it is not late.

        `last_down_at` is the latest time at which no model answered.
        """
        wakers = waiting.wakers(db, turn.id)
        began = datetime.fromisoformat(messages.time_of(db, wakers[-1]) if wakers else turn.started)
        seconds, met_an_outage = db.now() - began.timestamp(), began.timestamp() <= last_down_at
        if seconds < (LATE_AFTER_AN_OUTAGE_SECONDS if met_an_outage else LATE_SECONDS):
            return ""
        cause = ", because you could not be reached" if met_an_outage else ""
        return (
            f"You are answering late{cause}. You were woken {_duration(seconds)} ago, and the time "
            f"is now {self._local(db.timestamp())}."
        )

    def end_turn(
        self, db: Db, turn: Turn, error: str | None, again: bool, wake_in_seconds: float | None
    ) -> tuple[TurnEnded, Joined]:
        """Ends a turn, and queues the wakes that the agent asked for."""
        asks_for_a_wake, where = again or wake_in_seconds is not None, turn.conversation
        if (
            asks_for_a_wake
            and self._loops.admits_own(db, where)
            and self._per_person.admits_own(db, turn)
        ):
            person = next((each.id for each in turn.info.people), "")
            wake = partial(Wake, asked_in=turn.id, person=person)
            if again:
                waiting.add(db, where, wake("again", turn.answering))
            if wake_in_seconds is not None:
                waiting.add(db, where, wake("timer", None), wake_in_seconds)
        return interruptions.end(db, turn, error)

    def take_wakes(self, db: Db, turn: Turn) -> Turn:
        """Gives a turn the wakes of its conversation, and returns the turn as it then is."""
        if not (wakes := waiting.take(db, turn.conversation, turn.id)):
            return turn
        self._loops.count(db, turn.conversation, wakes)
        answering = max(wake.message_id or 0 for wake in wakes)
        kinds = {wake.kind for wake in wakes}
        if "again" in kinds:
            messages.add_notice(db, "You asked for another turn. Here it is.", turn.id)
        elif kinds == {"timer"}:
            now = self._local(db.timestamp())
            notice = f"The timer that you set has run out. It is {now}."
            answering = messages.add_notice(db, notice, turn.id)
        elif context.is_placed(db, answering):
            asked = messages.get(db, answering)
            sent = self._local(asked.time)
            name = repr(asked.message_id) if asked.message_id else f"from {sent}"
            notice = f"Message {name}, seen before, is the one to answer."
            messages.add_notice(db, notice, turn.id)
        people = tuple(dict.fromkeys((*turn.people, *_people_behind(db, wakes))))
        authors = (
            Person(turn.conversation.server_id, w.person)
            for w in wakes
            if w.kind == "message" and w.person
        )
        self._per_person.count(
            db, turn.id, {*authors, *(p for p in people if isinstance(p, Person))}
        )
        turns.answer(db, turn.id, answering)
        turns.set_people(db, turn.id, people)
        return evolve(turn, answering=answering, people=people)

    def _local(self, timestamp: str) -> str:
        return local_time(timestamp, self._current.config.agent.zone)


def _people_behind(db: Db, wakes: Sequence[Wake]) -> Iterator[Waker]:
    """Yields who is behind these wakes."""
    # Any other wake cancels a timer, so a timer counts only if it is alone.
    counted = [each for each in wakes if each.kind != "timer"] or wakes
    written = [w.message_id for w in counted if w.kind == "message" and not w.asked_in]
    yield from messages.authors(db, filter(None, written))
    for turn_id in {w.asked_in for w in counted if w.kind != "message" or w.asked_in}:
        if turn_id and (asker := turns.get(db, turn_id)):
            yield from asker.people
        else:
            yield "unverified"


def _is_forgotten(db: Db, old: Inbound) -> bool:
    """Whether a message from a server's history is of a person or a channel that was forgotten.

    One whose time cannot be read may be from before that.
    """
    try:
        time = iso_time(datetime.fromisoformat(old.timestamp).timestamp())
    except (ValueError, OverflowError):
        time = ""
    return Forgotten.read(db).covers(old, time)


def _follows_another_wake(db: Db, wake: Wake) -> bool:
    """Whether this is a plugin's wake, asked for in a turn that only timers and wakes started."""
    if wake.kind != "message" or not (wake.asked_in and wake.message_id):
        return False
    if messages.get(db, wake.message_id).source == ByKernel.APPROVAL_OUTCOME:
        return False
    return all(messages.get(db, each).asked_in for each in waiting.wakers(db, wake.asked_in))


def _duration(seconds: float) -> str:
    for unit, size in ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"
