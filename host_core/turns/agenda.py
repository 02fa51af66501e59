"""The transactions that start a turn, ready each of its rounds, and end it."""

import time

from attrs import evolve

from host_core.history import context, messages, posts, turns, waiting
from host_core.history.store import Db
from host_core.history.turns import Turn
from host_core.history.waiting import Conversation, Wake
from host_core.turns.loops import Loops
from host_core.values.places import Place
from host_core.values.speech import Pin
from host_core.window.prompts import BACKLOG


def begin(
    db: Db, loops: Loops, conversation: Conversation, place: Place | None, remark: str
) -> Turn:
    """`remark` is more that the agent should know about the place."""
    previous = turns.latest(db)
    briefing = previous.briefing if previous and previous.place == place else None
    if briefing is None:
        where = f"This turn answers {place}." if place else "This turn has no channel."
        briefing = messages.notice(db, f"{where} {remark}".strip())
    turn_id = turns.begin(db, conversation, place, briefing)
    _take_wakes(db, loops, turn_id, conversation)
    turn = turns.get(db, turn_id)
    assert turn
    return turn


def ready_round(db: Db, loops: Loops, turn: Turn, pin: Pin, longest_backlog: int) -> Turn:
    """Lets a follow-up join if nobody has waited longer, and puts what is new in the context."""
    now = time.time()
    first = next((each for each, due in waiting.conversations(db) if due <= now), None)
    if first == turn.conversation:
        turn = evolve(turn, answering=_take_wakes(db, loops, turn.id, first))
        if pin not in (None, turn.place):
            where = f"to {pin}" if isinstance(pin, Place) else "nowhere"
            messages.notice(db, f"Until you name another target, your text still goes {where}.")
    if passed_over := context.pass_over(db, longest_backlog):
        messages.notice(db, BACKLOG.format(count=passed_over))
    conversation = turn.conversation
    context.reveal(db, conversation.server_id, conversation.place, waiting.wakers(db, turn.id))
    return turn


def end(
    db: Db, loops: Loops, turn: Turn, error: str | None, again: bool, wake_in: float | None
) -> None:
    turns.end(db, turn.id, error)
    if (again or wake_in is not None) and not loops.admits_own(db, turn.conversation):
        return
    if again:
        waiting.add(db, turn.conversation, Wake("again", turn.answering), time.time())
    if wake_in is not None:
        waiting.add(db, turn.conversation, Wake("timer", None), time.time(), wake_in)


def hand_back(db: Db, turn: Turn) -> None:
    """A follow-up that joined a turn too late to be answered gets one of its own."""
    said = posts.of_turn(db, None, turn.answering)
    has_joined = turns.first_answering(db, turn.id) not in (None, turn.answering)
    if has_joined and not any(post.may_have_posted for post in said):
        waiting.add(db, turn.conversation, Wake("message", turn.answering), time.time())


def _take_wakes(db: Db, loops: Loops, turn_id: int, conversation: Conversation) -> int:
    """Returns the id of the message that the turn now answers."""
    wakes = waiting.take(db, conversation, turn_id)
    loops.count(db, conversation, wakes)
    answering = max(wake.message_id or 0 for wake in wakes)
    kinds = {wake.kind for wake in wakes}
    if "again" in kinds:
        messages.notice(db, "You asked for another turn. Here it is.")
    elif kinds == {"timer"}:
        answering = messages.notice(db, "The timer that you set has run out.")
    elif (asked := messages.get(db, answering)).position:
        messages.notice(db, f"Message {asked.message_id!r}, seen before, is the one to answer.")
    turns.answer(db, turn_id, answering)
    return answering
