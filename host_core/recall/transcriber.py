"""Makes entries of stored messages."""

from datetime import datetime
from itertools import islice

from attrs import frozen

from host_core.history import messages, posts, summaries, turns
from host_core.history.messages import Stored
from host_core.history.store import Db
from host_core.plugins.catalog import Catalog
from host_core.plugins.renderer import Renderer
from host_core.recall.parts import by_place
from host_core.values.content import ToolResult
from host_core.values.history import HistoryEntry, HistoryFeed, MessageKind, Purpose, message_name
from host_core.values.inbound import Author


@frozen
class Transcriber:
    renderer: Renderer
    _catalog: Catalog
    _agent: Author

    def entries(self, db: Db, message: Stored, purpose: Purpose) -> list[HistoryEntry]:
        if (kind := _kind(message)) == "notice":
            return []
        parts = {(message.server_id, message.place): list(message.content)}
        if message.round is not None:
            posted = posts.of_round(db, message.turn_id, message.round)
            posted = [post for post in posted if message.call in (None, post.call)]
            parts = by_place(message.content, posted, message.call or 1, self._catalog.send_tools)
        summary = summaries.get(db, message.id) if kind == "summary" else None
        return [
            HistoryEntry(
                id=message_name(message.id),
                kind=kind,
                time=datetime.fromisoformat(summary.since if summary else message.time),
                text=text,
                author=message.author or (self._agent if kind in ("said", "summary") else None),
                server_id=server_id,
                place=place,
                level=summary.level if summary else None,
            )
            for (server_id, place), blocks in parts.items()
            if (text := self.renderer.render(blocks, purpose))
        ]

    def feed(self, db: Db, after: int, limit: int, purpose: Purpose) -> HistoryFeed:
        last = turns.last_settled_id(db)
        read = list(islice(messages.by_arrival(db, after, last), limit))
        found = (entry for message in read for entry in self.entries(db, message, purpose))
        cursor = read[-1].id if read else after
        return HistoryFeed(tuple(found), cursor, max(last - cursor, 0))


def _kind(message: Stored) -> MessageKind:
    if message.kind != "inner":
        return message.kind
    return "result" if isinstance(message.content[0], ToolResult) else "said"
