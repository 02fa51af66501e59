"""Works out what the model would be shown now, if a message woke it in some place."""

from attrs import evolve, frozen

from host_core.context.builder import ContextBuilder
from host_core.context.notes import Notes
from host_core.plugins.catalog import Catalog
from host_core.servers.registry import ServerRegistry
from host_core.store import context
from host_core.store.database import Db, Store
from host_core.turns.beginning import TurnStarter
from host_core.turns.failover import Failover
from host_core.turns.tools import OfferedTools
from host_core.values.places import Conversation, Place
from host_core.values.reports import ContextView


@frozen
class Previewer:
    """Implements `Control.context_now`, by beginning a turn in a transaction that is undone."""

    _catalog: Catalog
    _registry: ServerRegistry
    _starter: TurnStarter
    _notes: Notes
    _builder: ContextBuilder
    _models: Failover
    _store: Store

    async def preview(self, place: Place) -> ContextView:
        begin = self._starter.prepare(Conversation(place.server_id, place), place)
        turn = await self._store.rehearse(begin)
        notes = await self._notes.read(evolve(turn.info, is_preview=True))
        model = self._models.current()
        offered = OfferedTools(self._catalog, self._registry.servers.values())
        tools = [each for each in offered.specs if each.name not in model.left_out]
        build = self._builder.preview(tools, model)

        def build_for_a_new_turn(db: Db) -> ContextView:
            turn = begin(db)
            self._builder.add_new_messages(db, turn)
            context.update_notes(db, turn.id, notes)
            return build(db, turn)

        return await self._store.rehearse(build_for_a_new_turn)
