"""Checks that each question got a turn, and that each turn ran to the end of its script."""

import re
from datetime import datetime

from endurance.scripts import question_in, rounds_for

KILLS_THAT_END_A_TURN = 4
"""The host resumes a turn at most three times, so the fourth kill ends it.

A hurried stop counts as a kill, here and in the other audits.
"""


def audit_turns(report, history, acknowledged, kill_times):
    """Adds to `report` the questions that got no turn, and the turns that ended early."""
    turns = _Turns(kill_times)
    for record in history:
        turns.read(record)
    turns.break_off("history ends")
    questions = list(filter(None, map(question_in, acknowledged)))
    unanswered = [each for each in questions if each.number not in turns.answered]
    report.figures |= {
        "waking messages": len(questions),
        "rounds": turns.rounds,
        "turns given up after three resumptions": turns.given_up,
        "waking messages unanswered in those turns": sum(q in turns.excused for q in unanswered),
    }
    report.forbid(
        "waking messages with no turn", (str(q) for q in unanswered if q not in turns.excused)
    )
    report.forbid("turns broken off", turns.broken_off)


class _Turns:
    """Reconstructs the turns in history from the host's notices and the marks of the model."""

    def __init__(self, kill_times):
        self.answered, self.excused, self.broken_off = set(), set(), []
        self.rounds = self.given_up = 0
        self._kill_times = kill_times
        self._questions, self._heard_at = {}, {}
        self._briefing = ""
        self._unfinished, self._next_round, self._first_heard_at = None, 0, None

    def read(self, record):
        """Takes in the next record of history."""
        first = next(iter(record["blocks"]), {})
        text, time = first.get("text", ""), datetime.fromisoformat(record["timestamp"])
        if record["kind"] == "heard" and (question := question_in(text)):
            self._questions[question.number], self._heard_at[question] = question, time
        elif record["kind"] == "said" and first:
            self._play(first["data"])
        elif record["kind"] == "notice" and text.startswith("This turn answers"):
            self.break_off("another turn begins")
            self._briefing = text
        elif record["kind"] == "notice" and re.search(r"interrupted \d+ times", text):
            self._give_up(time)

    def break_off(self, why):
        """Records the current turn as ended early, if its script has rounds left."""
        if self._unfinished:
            self.broken_off.append(f"{self._unfinished}: {why} before round {self._next_round}")
        self._unfinished = None

    def _play(self, mark):
        """Records one round from the model's mark.

        A follow-up in the same place may take over a turn, so a change of question is not a fault.
        """
        question = self._questions[mark["question"]]
        self.rounds += 1
        if self._unfinished is None:
            asked = (self._questions[number] for number in mark["answers"])
            self._first_heard_at = min(self._heard_at[each] for each in (question, *asked))
        if self._is_briefed_for(question):
            self.answered.update(mark["answers"])
        self._next_round = mark["round"] + 1
        self._unfinished = question if self._next_round < len(rounds_for(question)) else None

    def _give_up(self, time):
        """Records that the host gave up a turn, and excuses its questions if that was justified.

        A question is excused only if the host really was killed often enough after it arrived. For
        a question that joined a turn, kills are counted from the arrival of the turn's first
        question.
        """
        self.given_up += 1
        for question, heard_at in self._heard_at.items():
            since = self._first_heard_at if question == self._unfinished else heard_at
            kills = sum(since <= kill <= time for kill in self._kill_times)
            is_open = question == self._unfinished or question.number not in self.answered
            if is_open and kills >= KILLS_THAT_END_A_TURN and self._is_briefed_for(question):
                self.excused.add(question)
        if self._unfinished in self.excused:
            self._unfinished = None

    def _is_briefed_for(self, question):
        """Returns whether the notice that began the current turn names the question's place."""
        return self._briefing.startswith(f"This turn answers {question.room.place}.")
