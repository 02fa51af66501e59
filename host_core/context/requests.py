"""Records what each round's request showed the model, and builds that request again on demand.

The messages are in the store already, and the same message always renders in the same way. So the
record of a request needs only its preamble, and the id and the size limit of each item.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import cattrs
from attrs import evolve, frozen

from host_core.context.budget import in_tools
from host_core.context.render import Item, ItemKind, ItemRenderer, as_messages, shortened, size_of
from host_core.store import labels, messages, requests, summaries, turns
from host_core.store.context import Placement
from host_core.store.database import Db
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
        return ItemRenderer.of(self.history_tools, self.timezone).for_model(self._is_its_model)

    def _is_its_model(self, label: str | None) -> bool:
        """Whether this model wrote a reply with this label. One with none predates fallbacks."""
        return label == self.model or (label is None and not self.is_fallback)

    def renders_like(self, other: "Preamble") -> bool:
        """Whether a message looks the same in requests with either preamble."""
        return evolve(other, system=self.system, tools=self.tools) == self

    def request(self, items: Iterable[Item]) -> ModelRequest:
        return ModelRequest(system=self.system, messages=as_messages(items), tools=self.tools)


@frozen
class Recorded:
    """A request that is on disk."""

    id: int
    preamble: Preamble
    preamble_id: int
    items: tuple[Item, ...]


def record(
    db: Db,
    turn: Turn,
    number: int,
    preamble: Preamble,
    items: tuple[Item, ...],
    before: Recorded | None,
) -> Recorded:
    """Records a request as what it adds to one `before`, whose round must have had its reply.

    Until a round has its reply, another try at it can replace its record.
    """
    if before and before.preamble == preamble:
        preamble_id = before.preamble_id
    else:
        preamble_id = requests.add_preamble(db, cattrs.unstructure(preamble))
    repeats = _common_start(before.items, items) if before else 0
    if not before or repeats < len(before.items) // 2:
        before, repeats = None, 0
    new = map(_reference, items[repeats:])
    request_id = requests.add(
        db, turn, number, preamble_id, before.id if before else None, repeats, new
    )
    return Recorded(request_id, preamble, preamble_id, items)


def _common_start(old: tuple[Item, ...], new: tuple[Item, ...]) -> int:
    if new[: len(old)] == old:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (a, b) in pairs if a is not b and a != b), len(new))


def _reference(item: Item) -> ItemReference:
    return (item.id, item.limit, *item.post_ids) if item.id else text_of(item.given)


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
        str(labels.circle_of(db, turn.room)),
        request.time,
        turn_id=turn.id,
        round=request.round,
        rounds=requests.of_turn(db, turn.id)[-1].round,
        counted_tokens=turns.input_tokens(db, turn.id, request.round),
    )


def _render(db: Db, renderer: ItemRenderer, reference: ItemReference) -> Item:
    if isinstance(reference, str):
        return Item(given=(Text(reference),))
    message_id, limit, *post_ids = reference
    if messages.get(db, message_id).kind == "summary":
        return renderer.summary(summaries.get(db, message_id), limit)
    return renderer.placed(db, Placement(0, 0, message_id, tuple(post_ids)), limit)


def view_of(
    preamble: Preamble,
    items: Sequence[Item],
    place: Place | None,
    circle: str,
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

    in_all = size_of(shortened(items))
    prompt, tools = tokens.in_text(preamble.system), in_tools(preamble.tools)
    return ContextView(
        turn_id=turn_id,
        round=round,
        rounds=rounds,
        time=time,
        place=place,
        circle=circle,
        model=preamble.model,
        tokens=ContextTokens(
            prompt=prompt,
            tools=tools,
            summaries=tokens_in("summary"),
            notes=tokens_in("note"),
            messages=in_all - tokens_in("summary") - tokens_in("note"),
            total=prompt + tools + in_all,
        ),
        counted_tokens=counted_tokens,
        summaries=tuple(message_name(each.id) for each in items if each.kind == "summary"),
        system=preamble.system,
        tools=preamble.tools,
        messages=as_messages(items),
    )
