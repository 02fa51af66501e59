"""Records what each round's request showed the model, and builds that request again on demand.

The messages are in the store already, and the same message always renders in the same way. So the
record of a request needs only its preamble, and the id and the size limit of each item.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import cattrs
from attrs import evolve, frozen

from host_core.context.budget import in_tools, wrote
from host_core.context.render import Item, ItemKind, ItemRenderer, as_messages, size_of
from host_core.store import context, messages, requests, turns
from host_core.store.database import Db, Store
from host_core.store.requests import ItemReference, StoredRequest
from host_core.store.turns import Turn
from host_core.values import tokens
from host_core.values.content import Text, text_of
from host_core.values.history import HistoryTools, message_name
from host_core.values.model import ModelRequest, ToolSpec
from host_core.values.places import Place
from host_core.values.reports import ContextTokens, ContextView


@frozen(kw_only=True)
class Preamble:
    """All that a request has besides its messages, and the settings that shape those messages.

    The names of its fields are part of the stored format.
    """

    system: str
    tools: tuple[ToolSpec, ...]
    model: str
    is_fallback: bool
    timezone: str | None
    history_tools: HistoryTools | None

    @property
    def renderer(self) -> ItemRenderer:
        takes_reasoning = partial(wrote, self.model, self.is_fallback)
        return ItemRenderer.of(self.history_tools, self.timezone).for_model(takes_reasoning)

    def renders_like(self, other: "Preamble") -> bool:
        """Whether a message looks the same in requests with either preamble."""
        return evolve(other, system=self.system, tools=self.tools) == self

    def request(self, items: Iterable[Item]) -> ModelRequest:
        return ModelRequest(system=self.system, messages=as_messages(items), tools=self.tools)


@frozen
class _Recorded:
    """A request that is on disk. `round` is its turn's id and its number in that turn."""

    id: int
    round: tuple[int, int]
    preamble: Preamble
    preamble_id: int
    items: tuple[Item, ...]


class RequestLog:
    """Records each request as what it adds to the request of the round before."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._latest: _Recorded | None = None
        self._of_round_before: _Recorded | None = None

    def record(self, turn: Turn, number: int, preamble: Preamble, items: tuple[Item, ...]) -> None:
        """Queues the record, so that the request need not wait for the disk."""
        # Another try at a round replaces that round's record, so it cannot extend it.
        if self._latest and self._latest.round != (turn.id, number):
            self._of_round_before = self._latest
        saving = self._store.defer(_save, turn, number, preamble, items, self._of_round_before)
        saving.then(self._remember)

    def _remember(self, recorded: _Recorded) -> None:
        self._latest = recorded


def _save(
    db: Db,
    turn: Turn,
    number: int,
    preamble: Preamble,
    items: tuple[Item, ...],
    before: _Recorded | None,
) -> _Recorded:
    if before and before.preamble == preamble:
        preamble_id = before.preamble_id
    else:
        preamble_id = requests.add_preamble(db, cattrs.unstructure(preamble))
    extends, new = None, items
    if before and items[: len(before.items)] == before.items:
        extends, new = before.id, items[len(before.items) :]
    request_id = requests.add(db, turn, number, preamble_id, extends, map(_reference, new))
    return _Recorded(request_id, (turn.id, number), preamble, preamble_id, items)


def _reference(item: Item) -> ItemReference:
    return (item.id, item.limit) if item.id else text_of(item.given)


def view_of_stored(db: Db, request: StoredRequest) -> ContextView:
    """Builds a recorded request again."""
    written, references = requests.contents(db, request.id)
    preamble, turn = cattrs.structure(written, Preamble), turns.get(db, request.turn_id)
    assert turn
    render = partial(_render, db, preamble.renderer)
    return view_of(
        preamble,
        list(map(render, references)),
        turn.place,
        request.time,
        turn_id=turn.id,
        round=request.round,
        rounds=requests.of_turn(db, turn.id)[-1].round,
        counted_tokens=turns.input_tokens(db, turn.id, request.round),
    )


def _render(db: Db, renderer: ItemRenderer, reference: ItemReference) -> Item:
    if isinstance(reference, str):
        return Item(given=(Text(reference),))
    message_id, limit = reference
    if (message := messages.get(db, message_id)).kind == "summary":
        return renderer.summary(context.get_summary(db, message_id), limit)
    return renderer.exchange(messages.with_results(db, message), limit)


def view_of(
    preamble: Preamble,
    items: Sequence[Item],
    place: Place | None,
    time: str,
    *,
    turn_id: int | None = None,
    round: int = 0,
    rounds: int = 0,
    counted_tokens: int | None = None,
) -> ContextView:
    """Returns a request as `Control` reports it."""

    def tokens_in(kind: ItemKind) -> int:
        return size_of(each for each in items if each.kind == kind)

    prompt, tools = tokens.in_text(preamble.system), in_tools(preamble.tools)
    return ContextView(
        turn_id=turn_id,
        round=round,
        rounds=rounds,
        time=time,
        place=place,
        model=preamble.model,
        tokens=ContextTokens(
            prompt=prompt,
            tools=tools,
            summaries=tokens_in("summary"),
            notes=tokens_in("note"),
            messages=tokens_in("message"),
            total=prompt + tools + size_of(items),
        ),
        counted_tokens=counted_tokens,
        summaries=tuple(message_name(each.id) for each in items if each.kind == "summary"),
        system=preamble.system,
        tools=preamble.tools,
        messages=as_messages(items),
    )
