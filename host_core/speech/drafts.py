"""The agent's drafts, as its tools see them."""

from attrs import evolve, frozen

from host_core.history import drafts
from host_core.history.store import Store
from host_core.values.errors import ToolError
from host_core.values.places import Place
from host_core.values.speech import Draft


def kept_private(draft: Draft, place: Place) -> Place:
    """Words for one person stay so anywhere on their server, whichever channel is named."""
    was = draft.place
    if was and was.audience and was.server_id == place.server_id:
        return evolve(place, audience=was.audience)
    return place


@frozen
class DraftBox:
    _store: Store

    async def unsettled(self, limit: int, offset: int = 0) -> list[Draft]:
        return await self._store.run(drafts.unsettled, limit, offset)

    async def get(self, draft_id: str) -> Draft:
        if (draft := await self._store.run(drafts.get, draft_id)) is None:
            raise ToolError(f"there is no draft {draft_id!r}")
        return draft

    async def dismiss(self, draft_id: str) -> None:
        if (state := (await self.get(draft_id)).state) == "queued":
            raise ToolError(f"draft {draft_id} is in the outbox, and can no longer be dismissed")
        if state != "delivered":
            await self._store.run(drafts.update, draft_id, "dismissed")

    async def to_resend(self, draft_id: str, *, risk_repeat: bool) -> Draft:
        draft = await self.get(draft_id)
        if draft.state in ("delivered", "dismissed", "queued"):
            raise ToolError(f"draft {draft_id} was already {draft.state}")
        if draft.state == "unconfirmed" and not risk_repeat:
            raise ToolError(f"draft {draft_id} may already have been posted")
        return draft
