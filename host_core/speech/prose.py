"""Routes one turn's prose, and knows when the model is owed another round."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby

from attrs import evolve, frozen

from host_core.history import drafts, posts
from host_core.history.posts import Post
from host_core.history.store import Db, Store
from host_core.history.turns import Turn
from host_core.plugins.hooks import Hooks
from host_core.servers import targets
from host_core.servers.registry import Registry
from host_core.speech import ledger
from host_core.speech.drafts import DraftBox
from host_core.speech.journal import Journal
from host_core.speech.poster import Poster
from host_core.speech.stream import Stream
from host_core.values.content import Block, Text, ToolCall, text_of
from host_core.values.errors import UnknownTarget
from host_core.values.places import Place
from host_core.values.speech import Draft, Hold, Pin, Private, RoutingMode, Say, Segment

MAX_BOUNCE_WAKES = 2


def segments(reply: Iterable[Block]) -> list[str]:
    """Runs of text. A tool call ends one; thinking does not."""
    spoken = (block for block in reply if isinstance(block, Text | ToolCall))
    runs = (text_of(run).strip() for _, run in groupby(spoken, key=type))
    return [run for run in runs if run]


@frozen
class Speech:
    """What every turn's prose goes through."""

    mode: RoutingMode
    poster: Poster
    journal: Journal
    drafts: DraftBox
    registry: Registry
    hooks: Hooks
    store: Store

    def resolve(self, target: str, turn_place: Place | None, server_id: str | None = None) -> Place:
        """Naming the turn's own channel means its place, so a reply never leaves its thread."""
        channels = [each for each in self.registry.all() if server_id in (None, each.server_id)]
        home = turn_place.destination if turn_place else None
        if home and server_id not in (None, home.server_id):
            home = None
        found = targets.resolve(target, channels, home).destination
        return turn_place if turn_place and found == home else Place(found)


class Prose:
    def __init__(self, speech: Speech, turn: Turn) -> None:
        self.pin: Pin = turn.pin
        self.wants_another_turn = False
        self._speech = speech
        self._place = turn.place
        self._bounced = False
        self._bounce_wakes = 0
        self._reminded_for: int | None = None

    async def route(self, text: str, step: Post, stream: Stream) -> None:
        """`step` says where in its turn the text stands."""
        speech = self._speech
        unsent, pin_failed = await speech.store.run(_routing_state, step.turn_id, self.pin)
        segment = Segment(
            text=text,
            mode=speech.mode.name,
            resolve=self._writable,
            place=self._place,
            pin=self.pin,
            pin_failed=pin_failed,
            unsent=unsent,
        )
        routing, plugin = speech.hooks.route(segment)
        self.pin = routing.pin
        self.wants_another_turn |= routing.again
        for each in routing.steps:
            used = unsent if unsent and each.draft_id == unsent.id else None
            link = used.id if used and used.text == each.text else None
            if each.text.strip():
                post = evolve(step, text=each.text, decided_by=plugin, draft_id=link)
                await self._carry_out(each, post, stream)
            if used and (link is None or isinstance(each, Private)):
                await speech.drafts.dismiss(used.id)  # Its words live on in the new post.

    async def set_aside(self, text: str, step: Post, reason: str, *, private: bool) -> None:
        state: posts.State = "private" if private else "held"
        post = evolve(step, text=text, state=state, reason=reason, aim=self._place)
        await self._speech.journal.add(post)

    def round_begins(self, *, new_message: bool) -> None:
        """The model is about to be shown every notice so far."""
        self._bounced = False
        if new_message:
            self._bounce_wakes = 0

    def wakes_for_bounce(self) -> bool:
        if not self._bounced or self._bounce_wakes >= MAX_BOUNCE_WAKES:
            return False
        self._bounce_wakes += 1
        self.pin = None
        return True

    async def remind_of_swallowed_answer(self, turn: Turn, last_call: tuple[int, int]) -> bool:
        """Tells the model, once for each message, if the turn is about to end on unsaid words."""
        if self._reminded_for == turn.answering or not self._speech.mode.speaks:
            return False
        if notice := await self._speech.store.run(_reminder, turn, last_call):
            self._reminded_for = turn.answering
            self._speech.journal.tell(notice)
        return bool(notice)

    async def _carry_out(self, step: Say | Hold | Private, post: Post, stream: Stream) -> None:
        speech = self._speech
        if isinstance(step, Private):
            post = await speech.journal.add(evolve(post, state="private"))
        elif isinstance(step, Hold):
            state: posts.State = "bounced" if step.bounce else "held"
            post = await speech.journal.add(evolve(post, state=state, reason=step.reason))
        else:
            post, _ = await speech.poster.post(
                post,
                step.place,
                turn_place=self._place,
                can_be_held=speech.mode.sends_silence,
                if_failed="bounced" if step.addressed else "failed",
                on_delivered=partial(stream.published, step.text),
            )
            if step.addressed and post.state == "delivered":
                self._bounce_wakes = 0
        self._bounced |= post.state == "bounced"

    def _writable(self, target: str) -> Place:
        place = self._speech.resolve(target, self._place)
        if obstacle := self._speech.registry.why_unwritable(place.destination):
            raise UnknownTarget(obstacle)
        return place


def _routing_state(db: Db, turn_id: int | None, pin: Pin) -> tuple[Draft | None, bool]:
    at_pin = [p for p in posts.of_turn(db, turn_id, None) if p.kind == "prose" and p.aim == pin]
    failed = bool(pin and at_pin) and at_pin[-1].state in ("bounced", "failed", "unconfirmed")
    return drafts.unsent(db), failed


def _reminder(db: Db, turn: Turn, last_call: tuple[int, int]) -> str | None:
    last = ledger.swallowed(posts.of_turn(db, turn.id, None), turn.place, last_call)
    if last is None:
        return None
    if last.draft_id is None:
        return (
            "Text beside a tool call is private, so your last words reached nobody. If they were "
            "your answer, write it now with no tool call. Otherwise reply with nothing."
        )
    draft = drafts.get(db, last.draft_id)
    if draft is None or draft.state != "held":
        return None
    return (
        f"This turn is about to end with your last words unposted, in draft {draft.id}. If they "
        "are still needed, resend that draft now. Otherwise reply with nothing."
    )
