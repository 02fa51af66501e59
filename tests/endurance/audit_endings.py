"""Checks that each waking message got exactly one finished turn, and why other turns ended early.

`mcpl-host why` shows a message's turns, but running it for thousands of messages would take longer
than the test. So this module reads the store's tables.
"""

import json
import re
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from endurance.scripts import Room, outcome_in, question_in

KILLS_THAT_END_A_TURN = 4
"""The host resumes a turn at most three times, so the fourth kill ends it.

A hurried stop counts as a kill, here and in the other audits.
"""

_TURNS = """
    SELECT id, started, ended, error, resumptions, server_id, channel_id, coalesce(thread_id, '')
    FROM turns
    WHERE id IN (SELECT turn_id FROM rounds)
        OR id NOT IN (SELECT made_in FROM approvals WHERE made_in IS NOT NULL)
"""
"""This leaves out the turn in which an approved call is made, which waits for no other."""

_TURNS_OF_MESSAGES = """
    SELECT content, taken.turn_id FROM messages JOIN (
        SELECT message_id, turn_id FROM decisions WHERE turn_id IS NOT NULL
        UNION SELECT answering, id FROM turns
        UNION SELECT answering, turn_id FROM rounds
    ) AS taken ON taken.message_id = messages.id
"""
"""A decision names only the latest turn to take its message. Turns and rounds reveal the others."""


class Turn(NamedTuple):
    """A stored turn. `interruptions` counts the kills and hurried stops that came during it."""

    id: int
    room: Room
    started: datetime
    ended: datetime | None
    error: str | None
    resumptions: int
    interruptions: int

    @property
    def is_finished(self):
        return self.ended is not None and self.error is None

    @property
    def has_ended_early(self):
        return self.ended is not None and self.error is not None

    @property
    def was_rightly_given_up(self):
        is_blamed_on_kills = re.search(r"interrupted \d+ times", self.error or "")
        return bool(is_blamed_on_kills) and self.interruptions >= KILLS_THAT_END_A_TURN


def read_turns(host):
    """Returns all the turns, and those of each wake.

    A question is listed under its number, and the outcome of a request under the request's id.
    """
    interruptions = host.interruptions
    rows, pairs = host.query(_TURNS), host.query(_TURNS_OF_MESSAGES)
    turns, by_wake = {}, defaultdict(list)
    for id, started, ended, error, resumptions, *room in rows:
        since, until = datetime.fromisoformat(started), ended and datetime.fromisoformat(ended)
        during = sum(since <= each <= (until or each) for each in interruptions)
        turns[id] = Turn(id, Room(*room), since, until, error, resumptions, during)
    for content, turn_id in pairs:
        if question := question_in(text := json.loads(content)[0]["text"]):
            by_wake[question.number].append(turns[turn_id])
        elif request_id := outcome_in(text):
            by_wake[request_id].append(turns[turn_id])
    return list(turns.values()), by_wake


def audit_endings(report, turns, by_question, acknowledged):
    """Adds to `report` the questions without exactly one finished turn, and the turns misspent.

    A question may go without one if its turn ended early. `audit_alerts` checks that the operator
    was told of those turns.
    """
    once, never, twice, ended_early = [], [], [], []
    for question in filter(None, map(question_in, acknowledged)):
        own = by_question[question.number]
        if finished := sum(turn.is_finished for turn in own):
            (once if finished == 1 else twice).append(str(question))
        else:
            (ended_early if own and own[-1].has_ended_early else never).append(str(question))
    report.figures |= {
        "waking messages with one finished turn": len(once),
        "waking messages whose turn ended early": len(ended_early),
    }
    report.forbid("waking messages with no finished turn", never)
    report.forbid("waking messages with two finished turns", twice)
    report.forbid(
        "turns ended by anything but four kills",
        (turn for turn in turns if turn.has_ended_early and not turn.was_rightly_given_up),
    )
    # A turn has three resumptions, and neither an outage nor a clean stop may use one up.
    report.forbid(
        "turns charged for an outage or a clean stop",
        (turn for turn in turns if turn.resumptions > turn.interruptions),
    )
