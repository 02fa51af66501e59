"""Checks that each question got a turn, in order, and that each turn ran its script to the end."""

import re
from collections import defaultdict
from itertools import pairwise

from endurance.scripts import question_in, rounds_for


def audit_turns(report, history, acknowledged, turns, by_question):
    """Adds to `report` the questions that got no turn, and the turns that ended early.

    It goes by the marks that the model left in history. Those of different turns are interleaved,
    so each names its turn.
    """
    heard, marks, notices = {}, [], 0
    for record in history:
        first = next(iter(record["blocks"]), {})
        if record["kind"] == "heard" and (question := question_in(first["text"])):
            heard[question.number] = question
        elif record["kind"] == "said" and first:
            marks.append(first["data"])
        elif record["kind"] == "notice":
            notices += bool(re.search(r"interrupted \d+ times", first["text"]))
    given_up = {turn.id for turn in turns if turn.was_rightly_given_up}
    answered = dict.fromkeys(number for mark in marks for number in mark["answers"])
    questions = list(filter(None, map(question_in, acknowledged)))
    unanswered = [each for each in questions if each.number not in answered]
    excused = {q for q in unanswered if any(t.id in given_up for t in by_question[q.number])}
    report.figures |= {
        "waking messages": len(questions),
        "rounds": len(marks),
        "turns given up after three resumptions": len(given_up),
        "waking messages unanswered in those turns": len(excused),
    }
    report.forbid("waking messages with no turn", (str(q) for q in unanswered if q not in excused))
    report.forbid(
        "turns given up with no notice to the agent",
        [f"{notices} notices, for {len(given_up)} turns"] * (notices < len(given_up)),
    )
    # A follow-up in the same place may take over a turn, so only its last question must finish.
    last_marks = {mark["turn"]: mark for mark in marks}
    report.forbid(
        "turns broken off",
        (
            f"{heard[mark['question']]}: turn {turn_id} ended after round {mark['round']}"
            for turn_id, mark in last_marks.items()
            if mark["round"] + 1 < len(rounds_for(heard[mark["question"]]))
            and turn_id not in given_up
        ),
    )
    report.forbid("questions answered out of order", _out_of_order(heard, answered))


def _out_of_order(heard, answered):
    """Yields each question that was answered before an earlier one in its place."""
    positions, by_room = {number: at for at, number in enumerate(heard)}, defaultdict(list)
    for number in answered:
        by_room[heard[number].room].append(number)
    for numbers in by_room.values():
        yield from (str(heard[a]) for a, b in pairwise(numbers) if positions[a] > positions[b])
