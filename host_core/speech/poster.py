"""Posts words once: screen, record, hand on. Prose, publishes and resends all come here."""

from functools import partial

from attrs import evolve, frozen

from host_core.history.posts import Post, State
from host_core.speech import ledger
from host_core.speech.courier import Courier
from host_core.speech.escort import Escort
from host_core.speech.journal import Journal
from host_core.speech.outbox import Outbox
from host_core.speech.sender import Consignment, OnDelivered
from host_core.tasks import EventBus
from host_core.values.events import Posted
from host_core.values.places import Place
from host_core.values.speech import Delivery


@frozen
class Poster:
    _journal: Journal
    courier: Courier
    _outbox: Outbox
    _escort: Escort
    _events: EventBus

    async def post(
        self,
        post: Post,
        place: Place,
        *,
        turn_place: Place | None = None,
        can_be_held: bool = False,
        risk_repeat: bool = False,
        if_failed: State = "failed",
        on_delivered: OnDelivered | None = None,
    ) -> Delivery:
        place = self.courier.follow(place)
        screen = partial(
            ledger.screen,
            turn_place=turn_place and self.courier.follow(turn_place),
            can_be_held=can_be_held,
            risk_repeat=risk_repeat,
        )
        reply_to = await self._journal.answered_in(place, post.answering)
        post = evolve(
            post, server_id=place.server_id, aim=place, landed=self.courier.landing(place)
        )
        if reason := self._outbox.reason_to_wait(place):
            post = evolve(post, state="queued", reason=reason)
        post = await self._journal.add(post, screen)
        if post.state == "sending":
            return await self._escort.send(
                post, Consignment(place, reply_to, if_failed, on_delivered)
            )
        if post.state != "queued":
            return Delivery("repeated", place, post.reason, draft_id=post.draft_id)
        self._events.emit(Posted(post.text, delivery := await self._outbox.keep(post)))
        return delivery
