"""Routes one turn's prose."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import groupby

from attrs import evolve, frozen

from host_core.history import drafts, posts
from host_core.history.posts import Post
from host_core.history.store import Db, Store
from host_core.history.turns import Turn
from host_core.plugins.hooks import Hooks
from host_core.servers import targets
from host_core.servers.registry import Registry
from host_core.speech.drafts import DraftBox, kept_private
from host_core.speech.journal import Journal
from host_core.speech.poster import Poster
from host_core.speech.stream import Stream
from host_core.values.content import Block, Text, ToolCall, text_of
from host_core.values.errors import UnknownTarget
from host_core.values.places import Channel, Place
from host_core.values.speech import Draft, Hold, Pin, Private, RoutingMode, Say, Segment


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
        home = None
        if turn_place and server_id in (None, turn_place.server_id):
            was, turn_place = turn_place, self.poster.courier.follow(turn_place)
            person = (was.audience or "").casefold()
            names_the_person = person and target.casefold() in (f"@{person}", f"<@{person}>")
            if names_the_person or (turn_place != was and target == was.channel_id):
                return turn_place
            home = turn_place.destination
        channels = _on(server_id, self.registry.perhaps_called(target))
        if not targets.matching(target, channels, home):  # The error suggests from all of them.
            channels = _on(server_id, self.registry.addressable())
        found = targets.resolve(target, channels, home).destination
        return turn_place if turn_place and found == home else Place(found)


class Prose:
    def __init__(self, speech: Speech, turn: Turn) -> None:
        self.pin: Pin = turn.pin
        self.wants_another_turn = turn.again
        self._speech = speech
        self._place = turn.place
        self._already_recorded = 0

    @asynccontextmanager
    async def taking_up(self, blank: Post) -> AsyncIterator[None]:
        """While the round of `blank` is routed again, what it had recorded is not redone."""
        recorded = await self._speech.store.run(posts.of_round, blank.turn_id, blank.round)
        self._already_recorded = sum(each.kind == "prose" for each in recorded)
        yield
        self._already_recorded = 0

    async def route(self, text: str, blank: Post, stream: Stream) -> None:
        """`blank` says where in its turn the text stands.

        If it is already private or held, the words stay so, but their targets still count.
        """
        speech = self._speech
        unsent, pin_failed = await speech.store.run(_routing_state, blank.turn_id, self.pin)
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
        self.wants_another_turn |= routing.again and blank.state != "private"
        source = unsent
        for step in (each for each in routing.steps if each.text.strip()):
            post = evolve(blank, text=step.text, decided_by=plugin, aim=_if_private(self._place))
            if source and step.draft_id == source.id:
                post = evolve(post, aim=_if_private(source.place) or post.aim)
                if isinstance(step, Say):
                    step = evolve(step, place=kept_private(source, step.place))
            if self._already_recorded:
                self._already_recorded -= 1
            elif unsent and step.draft_id == unsent.id and blank.state == "sending":
                await self._use_up(unsent, step, post, stream)
                unsent = None  # A second use is new words, with a draft of their own if need be.
            else:
                await self._carry_out(step, post, stream)

    async def _use_up(
        self, draft: Draft, step: Say | Hold | Private, post: Post, stream: Stream
    ) -> None:
        if step.text == draft.text and not isinstance(step, Private):
            await self._carry_out(step, evolve(post, draft_id=draft.id), stream)
        else:
            await self._carry_out(step, post, stream)
            await self._speech.drafts.dismiss(draft.id)  # Its words live on in the new post.

    async def _carry_out(self, step: Say | Hold | Private, post: Post, stream: Stream) -> None:
        journal = self._speech.journal
        if isinstance(step, Private):
            await journal.add(evolve(post, state="private", reason=""))
        elif post.state != "sending":
            await journal.add(evolve(post, aim=step.place if isinstance(step, Say) else post.aim))
        elif isinstance(step, Hold):
            state: posts.State = "bounced" if step.bounce else "held"
            await journal.add(evolve(post, state=state, reason=step.reason))
        else:
            await self._speech.poster.post(
                post,
                step.place,
                turn_place=self._place,
                can_be_held=self._speech.mode.sends_silence,
                if_failed="bounced" if step.addressed else "failed",
                on_delivered=stream.published,
            )

    def _writable(self, target: str) -> Place:
        place = self._speech.resolve(target, self._place)
        registry, to = self._speech.registry, place.destination
        if (obstacle := registry.why_unwritable(to)) and not registry.is_awaited(to):
            raise UnknownTarget(obstacle)
        return place


def _on(server_id: str | None, channels: Iterable[Channel]) -> list[Channel]:
    return [each for each in channels if server_id in (None, each.server_id)]


def _if_private(place: Place | None) -> Place | None:
    """Words that find no place of their own are taken to be for the one person being answered."""
    return place if place and place.audience else None


def _routing_state(db: Db, turn_id: int | None, pin: Pin) -> tuple[Draft | None, bool]:
    at_pin = [p for p in posts.of_turn(db, turn_id, None) if p.kind == "prose" and p.aim == pin]
    failed = bool(pin and at_pin) and at_pin[-1].state in ("bounced", "failed", "unconfirmed")
    return drafts.unsent(db), failed
