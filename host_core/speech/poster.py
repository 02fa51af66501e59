"""Posts words once: screen, record, deliver, settle. Prose, publishes and resends all come here."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import anyio
from attrs import evolve, frozen

from host_core.history.posts import Post, State
from host_core.speech import ledger
from host_core.speech.courier import Courier, Errand, Receipt
from host_core.speech.journal import INTERRUPTED, Entry, Journal
from host_core.tasks import EventBus, Promise
from host_core.values.events import Posted
from host_core.values.places import Place
from host_core.values.speech import Delivery

OnDelivered: TypeAlias = Callable[[str, Receipt], None]

STOPPED = "the host stopped before they were sent"


@frozen
class Poster:
    _journal: Journal
    courier: Courier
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
        """Long words go in parts. As each is confirmed, the rest is recorded as a post of its own,
        so that whatever stops them, only what is left becomes a draft.
        """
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
        post = await self._journal.add(post, screen)
        if post.state != "sending":
            return Delivery("repeated", place, post.reason, draft_id=post.draft_id)
        was_partial = False
        while True:
            errand = Errand(place, post.text, reply_to)
            delivery, entry = await self._send(post, errand, if_failed, on_delivered)
            was_partial |= delivery.partial
            if entry.rest is None:
                is_cut_short = post.continues is not None and delivery.outcome != "delivered"
                return evolve(
                    delivery, draft_id=entry.post.draft_id, partial=was_partial or is_cut_short
                )
            post = entry.rest

    async def _send(
        self, post: Post, errand: Errand, if_failed: State, on_delivered: OnDelivered | None
    ) -> tuple[Delivery, Entry]:
        def settle(receipt: Receipt, is_late: bool = True) -> Promise[Entry]:
            if receipt.delivery.outcome == "delivered" and on_delivered:
                on_delivered(errand.text, receipt)
            return self._settle(post, errand, receipt.delivery, if_failed, is_late)

        try:
            receipt = await self.courier.deliver(errand, on_late=settle)
        except anyio.get_cancelled_exc_class():
            if errand.has_left:
                settle(Receipt(Delivery("unconfirmed", errand.place, INTERRUPTED)))
            else:
                self._settle(post, errand, Delivery("failed", errand.place, STOPPED), "held")
            raise
        # Nobody would settle the rest if this were cancelled.
        with anyio.CancelScope(shield=True):
            entry = await settle(receipt, is_late=False).wait()
        return receipt.delivery, entry

    def _settle(
        self,
        post: Post,
        errand: Errand,
        delivery: Delivery,
        if_failed: State,
        is_late: bool = True,
    ) -> Promise[Entry]:
        def announce(entry: Entry) -> None:
            self._events.emit(Posted(errand.text, evolve(delivery, draft_id=entry.post.draft_id)))

        if delivery.partial and post.kind == "prose":
            self._journal.tell(f"The server posted only part of your words to {delivery.place}.")
        goes_on = errand.rest and delivery.outcome == "delivered"
        return self._journal.settle(
            post,
            post.rest(errand.rest, is_late=is_late) if goes_on else None,
            state=if_failed if delivery.outcome == "failed" else delivery.outcome,
            landed=delivery.place.destination if delivery.placed_by_server else delivery.place,
            reason=delivery.reason,
            message_id=delivery.message_id,
        ).then(announce)
