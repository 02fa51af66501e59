"""Posts words once: screen, record, deliver, settle. Prose, publishes and resends all come here."""

from collections.abc import Callable
from functools import partial

import anyio
from attrs import evolve, frozen

from host_core.history.posts import Post, State
from host_core.speech import ledger
from host_core.speech.courier import Courier, Receipt
from host_core.speech.journal import INTERRUPTED, Entry, Journal
from host_core.tasks import EventBus, Promise
from host_core.values.events import Posted
from host_core.values.places import Place
from host_core.values.speech import Delivery


@frozen
class Poster:
    _journal: Journal
    _courier: Courier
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
        on_delivered: Callable[[Receipt], None] | None = None,
    ) -> Delivery:
        screen = partial(
            ledger.screen, turn_place=turn_place, can_be_held=can_be_held, risk_repeat=risk_repeat
        )
        post = evolve(post, server_id=place.server_id, aim=place, landed=place)
        post = await self._journal.add(post, screen)
        if post.state != "sending":
            return Delivery("repeated", place, post.reason, draft_id=post.draft_id)

        def settle(receipt: Receipt) -> Promise[Entry]:
            if receipt.delivery.outcome == "delivered" and on_delivered:
                on_delivered(receipt)
            return self._settle(post, receipt.delivery, if_failed)

        try:
            receipt = await self._courier.deliver(place, post.text, on_late=settle)
        except anyio.get_cancelled_exc_class():
            self._settle(post, Delivery("unconfirmed", place, INTERRUPTED), if_failed)
            raise
        settled = (await settle(receipt).wait()).post
        return evolve(receipt.delivery, draft_id=settled.draft_id)

    def _settle(self, post: Post, delivery: Delivery, if_failed: State) -> Promise[Entry]:
        def announce(entry: Entry) -> None:
            self._events.emit(Posted(post.text, evolve(delivery, draft_id=entry.post.draft_id)))

        if delivery.partial and post.kind == "prose":
            self._journal.tell(f"The server posted only part of your words to {delivery.place}.")
        return self._journal.settle(
            post,
            state=if_failed if delivery.outcome == "failed" else delivery.outcome,
            landed=delivery.place.destination if delivery.placed_by_server else delivery.place,
            reason=delivery.reason,
            message_id=delivery.message_id,
        ).then(announce)
