"""Takes a recorded post to its place, part by part, and records what became of each."""

import time
from collections.abc import Callable
from typing import TypeAlias

import anyio
from attrs import evolve, field, frozen

from host_core.history.posts import Post, State
from host_core.speech.courier import Courier, Errand, Receipt
from host_core.speech.journal import INTERRUPTED, STOPPED, Entry, Journal
from host_core.tasks import EventBus, Promise
from host_core.values.events import Posted
from host_core.values.places import Place
from host_core.values.speech import Delivery

OnDelivered: TypeAlias = Callable[[str, Receipt], None]


@frozen
class Consignment:
    """What goes with a post. The courier cancels `patience` if the server is slow to answer."""

    place: Place
    reply_to: str | None
    if_failed: State = "held"
    on_delivered: OnDelivered | None = None
    patience: anyio.CancelScope = field(factory=anyio.CancelScope)

    def queued_at(self, post: Post) -> float | None:
        """Words that their caller has stopped waiting for were reported to it as queued."""
        return post.queued_at or (time.time() if self.patience.cancel_called else None)


@frozen
class Sender:
    _journal: Journal
    _courier: Courier
    _events: EventBus

    async def send(self, post: Post, terms: Consignment) -> tuple[Delivery, Post]:
        """As each part is confirmed, the rest is recorded as a post of its own, so that whatever
        stops long words, only what is left becomes a draft. Returns the last such post too.
        """
        was_partial = False
        while True:
            delivery, entry = await self._send_part(post, terms)
            was_partial |= delivery.partial
            if entry.rest is None:
                is_cut_short = post.continues is not None and not entry.post.is_said
                partial = was_partial or is_cut_short
                return evolve(delivery, draft_id=entry.post.draft_id, partial=partial), entry.post
            post = entry.rest

    async def _send_part(self, post: Post, terms: Consignment) -> tuple[Delivery, Entry]:
        errand = Errand(terms.place, post.text, terms.reply_to, terms.patience)

        def settle(receipt: Receipt, is_late: bool = True) -> Promise[Entry]:
            if receipt.delivery.outcome == "delivered" and terms.on_delivered:
                terms.on_delivered(errand.text, receipt)
            return self._settle(post, errand, receipt.delivery, terms, is_late)

        try:
            receipt = await self._courier.deliver(errand, on_late=settle)
        except anyio.get_cancelled_exc_class():
            if errand.has_left:
                settle(Receipt(Delivery("unconfirmed", errand.place, INTERRUPTED)))
            elif terms.queued_at(post):
                self._journal.settle(post, state="queued")
            else:
                stopped = Delivery("failed", errand.place, STOPPED)
                self._settle(post, errand, stopped, evolve(terms, if_failed="held"))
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
        terms: Consignment,
        is_late: bool = True,
    ) -> Promise[Entry]:
        def announce(entry: Entry) -> None:
            self._events.emit(Posted(errand.text, evolve(delivery, draft_id=entry.post.draft_id)))

        if delivery.partial and post.kind == "prose":
            self._journal.tell(f"The server posted only part of your words to {delivery.place}.")
        goes_on = errand.rest and delivery.outcome == "delivered"
        post = evolve(post, queued_at=terms.queued_at(post))
        if_failed = "held" if post.queued_at else terms.if_failed
        return self._journal.settle(
            post,
            post.rest(errand.rest, is_late=is_late) if goes_on else None,
            state=if_failed if delivery.outcome == "failed" else delivery.outcome,
            landed=delivery.place.destination if delivery.placed_by_server else delivery.place,
            reason=delivery.reason,
            message_id=delivery.message_id,
            queued_at=post.queued_at,
        ).then(announce)
