"""Begins a turn: stores it, starts its view of the context, and gives it its wakes."""

from collections.abc import Callable

from attrs import frozen

from host_core.context.builder import ContextBuilder
from host_core.context.prompts import briefing, who_can_hear
from host_core.servers.privacy import PrivacyRegistry
from host_core.speech.places import PlaceResolver
from host_core.store import turns
from host_core.store.database import Db
from host_core.store.turns import Turn
from host_core.turns.inbox import Inbox
from host_core.values.places import Conversation, Place


@frozen
class TurnStarter:
    """Begins the turns that the scheduler runs, and those that only preview a context."""

    _inbox: Inbox
    _builder: ContextBuilder
    _places: PlaceResolver
    _privacy: PrivacyRegistry

    def prepare(self, conversation: Conversation, place: Place | None) -> Callable[[Db], Turn]:
        """Returns the transaction that begins a turn for a conversation, to speak at `place`."""
        privacy, audience = self._privacy, ""
        if privacy.rules.are_active:
            circles = list(map(privacy.circle_of, turns.rooms_of(conversation, place)))
            is_private = privacy.is_private(place.destination) if place else None
            audience = who_can_hear(place, is_private, circles)
        text = briefing(place, self._places.caveat(place), audience)

        def begin(db: Db) -> Turn:
            privacy.bring_up_to_date(db)
            turn = self._builder.open_view(db, turns.begin(db, conversation, place), text)
            return self._inbox.take_wakes(db, turn)

        return begin
