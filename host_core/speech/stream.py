"""Mirrors what one inference has published to the servers that ask for an outgoing stream.

An inference is MCPL's term for a run of rounds that ends when the model stops. A stream follows
confirmed publishes, and not the model's tokens, so it never shows words that were not posted.
"""

from typing import Any
from uuid import uuid4

from host_core.plugins.hooks import Hooks
from host_core.servers.channels import ChannelRegistry
from host_core.servers.registry import ServerRegistry
from host_core.tasks import EventBus
from host_core.values.events import Published, PublishedComplete
from host_core.values.places import Destination, Place, destination_of
from host_core.values.speech import Delivery


class Stream:
    """The outgoing streams of one inference. Each one ends in the channel where it began."""

    def __init__(
        self, channels: ChannelRegistry, registry: ServerRegistry, hooks: Hooks, events: EventBus
    ) -> None:
        self.inference_id = f"inf_{uuid4().hex}"
        self._channels = channels
        self._servers = registry.servers
        self._hooks = hooks
        self._events = events
        self._texts: dict[Place | Destination, str] = {}
        self._started: list[Destination] = []
        self._index = 0
        self._finished = False

    def published(self, text: str, to: Place | Destination, delivery: Delivery) -> None:
        """Sends a chunk for a confirmed publish, to the same place or channel that it named."""
        if self._finished:
            return
        delta = f"\n\n{text}" if to in self._texts else text
        self._texts[to] = self._texts.get(to, "") + delta
        index, self._index = self._index, self._index + 1
        destination = destination_of(to)
        if destination in self._started:
            self._channels.send_chunk(to, self.inference_id, index, delta)
        elif self._may_start(delivery.place) and self._channels.send_chunk(
            to, self.inference_id, index, delta
        ):
            self._started.append(destination)
        self._emit(
            Published(**self._about(to), index=index, text=delta, message_id=delivery.message_id)
        )

    def finish(self) -> None:
        """Ends every stream, with the whole text that was published in its channel."""
        self._finished = True
        texts, self._texts = self._texts, {}
        for to, text in texts.items():
            self._channels.send_complete(to, self.inference_id, text)
            self._emit(PublishedComplete(**self._about(to), text=text))

    def _may_start(self, place: Place) -> bool:
        started = tuple(each for each in self._started if each.server_id == place.server_id)
        return self._hooks.may_stream(self._servers[place.server_id].info, place, started)

    def _about(self, to: Place | Destination) -> dict[str, Any]:
        return {
            "inference_id": self.inference_id,
            "server_id": to.server_id,
            "channel_id": to.channel_id,
            "thread_id": to.thread_id if isinstance(to, Place) else None,
        }

    def _emit(self, event: Published | PublishedComplete) -> None:
        self._hooks.watch_stream(self._servers[event.server_id].info, event)
        self._events.emit(event)
