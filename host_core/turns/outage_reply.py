"""Posts `agent.outage_reply` to people whose questions must wait, in place of silence."""

from attrs import frozen

from host_core.config import CurrentConfig
from host_core.servers.registry import ServerRegistry
from host_core.speech.delivery import Sender
from host_core.store import messages, posts, turns, waiting
from host_core.store.database import Db, Store
from host_core.values.inbound import author_kind
from host_core.values.places import Place


@frozen
class OutageReply:
    """Posts the line, if there is one, once in each conversation in which a person waits."""

    _current: CurrentConfig
    _sender: Sender
    _registry: ServerRegistry
    _store: Store

    async def post(self) -> None:
        if (text := self._current.config.agent.outage_reply).strip():
            for place, message_id in await self._store.run(_not_yet_told):
                # Queued for a server that is away, the line would arrive when it is no longer true.
                if not self._registry.why_unwritable(place.destination):
                    await self._sender.speak(text, place, answering=message_id)


def _not_yet_told(db: Db) -> list[tuple[Place, int]]:
    """Returns each waiting person's place, with the id of the oldest question there.

    The line is recorded as an answer to that question, so not even a restart repeats it. It is the
    only such post that belongs to no turn.
    """
    oldest = waiting.first_from_people(db)
    for turn in turns.unfinished(db):
        for message in (messages.get(db, each) for each in waiting.wakers(db, turn.id)):
            if author_kind(message.author, message.tags) == "person":
                oldest[turn.conversation] = message.id
    return [
        (conversation.place, message_id)
        for conversation, message_id in oldest.items()
        if conversation.place
        if all(post.turn_id for post in posts.answering(db, message_id))
    ]
