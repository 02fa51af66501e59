"""When the model has stopped but is owed another round, because its words reached nobody."""

from collections.abc import Sequence

from host_core.history import drafts, messages, posts
from host_core.history.posts import Position, Post
from host_core.history.store import Db, Store
from host_core.history.turns import Turn
from host_core.speech import ledger
from host_core.values.places import Place
from host_core.values.speech import Pin

MAX_BOUNCE_WAKES = 2
NARRATION = "written beside a tool call"

_WRITE_IT = (
    "Text beside a tool call is private, so your last words reached nobody. If they were your "
    "answer, write it now with no tool call. Otherwise reply with nothing."
)
_RESEND_IT = (
    "This turn is about to end with your last words unposted, in draft {}. If they are still "
    "needed, resend that draft now. Otherwise reply with nothing."
)


class Nudges:
    """Those of one turn."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._woken_for: Post | None = None
        self._wakes_running = 0
        self._reminded: set[tuple[int, str]] = set()

    async def wakes_for_bounce(self, turn: Turn, last_round: int, pin: Pin) -> bool:
        said, open_drafts = await self._store.run(_record, turn)
        prose = [each for each in said if each.kind == "prose"]
        bounced = [each for each in prose if each.state == "bounced"]
        unmended = [each for each in bounced if each.draft_id in open_drafts]
        last = [each for each in prose if each.round == last_round and each.draft_id in open_drafts]
        # The model has seen the notice of an earlier bounce, unless it is still talking into it.
        if not last or not (unmended or pin == "lost"):
            return False
        previous, self._woken_for = self._woken_for, last[-1]
        delivered_in = {each.round for each in prose if each.is_said}
        clean_rounds = delivered_in - {each.round for each in bounced}
        is_running = (
            previous is not None
            and previous.answering == turn.answering
            and clean_rounds.isdisjoint(range(previous.round + 1, last_round))
        )
        self._wakes_running = self._wakes_running + 1 if is_running else 1
        return self._wakes_running <= MAX_BOUNCE_WAKES

    async def reminds(self, turn: Turn, last_call: Position) -> bool:
        """Tells the model of a swallowed answer: for each message, once of each kind."""
        said, open_drafts = await self._store.run(_record, turn)
        prose = [each for each in said if each.kind == "prose"]
        last = [each for each in prose if each.round == prose[-1].round]
        held = [
            each.draft_id
            for each in last
            if each.draft_id in open_drafts and _was_swallowed(each, said, turn.place, last_call)
        ]
        if held:
            kind, notice = "held", _RESEND_IT.format(" and ".join(map(str, held)))
        elif any(_was_only_narrated(each, said, turn.place) for each in last):
            kind, notice = "narrated", _WRITE_IT
        else:
            return False
        if (turn.answering, kind) in self._reminded:
            return False
        self._reminded.add((turn.answering, kind))
        self._store.submit(messages.notice, notice)
        return True


def _record(db: Db, turn: Turn) -> tuple[list[Post], set[str]]:
    """The turn's posts, and the ids of their drafts that are still held."""
    said = posts.of_turn(db, turn.id, None)
    found = (drafts.get(db, each.draft_id) for each in said if each.draft_id)
    return said, {draft.id for draft in found if draft and draft.state == "held"}


def _was_swallowed(
    prose: Post, said: Sequence[Post], turn_place: Place | None, last_call: Position
) -> bool:
    """Prose right after a send that surely posted only narrates it. Any other may be the answer."""
    if prose.reason not in ledger.SILENCED.values():
        return False
    sends = sorted(ledger.holding(said, prose, turn_place), key=lambda send: send.position)
    if not sends or not sends[-1].is_said:
        return True
    send = ([each for each in sends if each.landed] or sends)[-1]
    return last_call > send.position


def _was_only_narrated(prose: Post, said: Sequence[Post], turn_place: Place | None) -> bool:
    if prose.reason != NARRATION or turn_place is None:
        return False
    since = (each for each in said if each.round >= prose.round and each.is_said)
    return not any(ledger.reached(each, turn_place) for each in since)
