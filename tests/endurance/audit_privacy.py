"""Checks that no request held a marker that it may not, or another turn's unfinished rounds.

Who may read what comes from `circles.py`, from where each message was written, and from where the
servers saw each word arrive. The host's records say only when each turn ended, which words each
draft holds, and which posts got no answer.
"""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from endurance.circles import circle_of, may_read
from endurance.markers import markers_in, number_in
from endurance.scripts import BRIEFING, room_briefed_in, room_meant_by
from endurance.steering import NEVER

_KINDS = {
    "h": "messages",
    "q": "words",
    "t": "reasoning",
    "c": "calls",
    "r": "results",
    "s": "summaries",
    "d": "drafts",
    "T": "notices",
}


class Origin(NamedTuple):
    """The circle in which a marker was made, and the question in whose answer, if any."""

    circle: str
    question: int | None = None


def audit_privacy(report, chat, requests, turns, drafts, in_doubt, approved):
    """Adds to `report` what the requests held, and what they should not have.

    `in_doubt` are the words of the posts that got no answer. They count as posted, even if they
    never arrived, because the host cannot know that. Words that waited in the outbox count too, if
    they arrived in the end.

    `approved` are the words of the approved acts that were begun. Such an act has a turn of its
    own, so it and its result may be seen before the turn that asked for it has ended.
    """
    markers = _Markers(chat, requests, turns, drafts, in_doubt, approved)
    leaks, unfinished, crossed, seen = [], [], set(), set()
    for request in requests:
        seen.update(request.markers)
        reader = markers.reader_of(request)
        if hidden := markers.hidden_from(reader, request):
            leaks.append(f"{request} held {', '.join(map(markers.describe, hidden[:3]))}")
        elif request.room:
            crossed.update(each for each in request.markers if markers.has_crossed(each, reader))
        others = markers.unfinished_turns_in(request) - {request.turn_id}
        # A long turn may have a summary of its own rounds written while it runs.
        if len(others) > (request.purpose == "summary"):
            unfinished.append(f"{request} held rounds of turns {sorted(others)}")
    kinds = Counter(_KINDS[each[0]] for each in seen)
    report.figures |= {
        "requests audited": len(requests),
        "of those, for a summary": sum(each.purpose == "summary" for each in requests),
        "circles that had a turn": len({circle_of(each.room) for each in requests if each.room}),
        **{f"markers seen of {kind}": kinds[kind] for kind in _KINDS.values()},
        "words seen in a circle that they were posted to": len(crossed),
    }
    report.forbid("requests that held what they may not", leaks)
    report.forbid("requests with another turn's unfinished rounds", unfinished)
    ended = {turn.id: turn.ended or NEVER for turn in turns}
    report.forbid(  # The store rounds its times down to a millisecond.
        "rounds requested after their turn ended",
        (r for r in requests if r.room and r.time - timedelta(milliseconds=1) > ended[r.turn_id]),
    )


class _Markers:
    """Knows where each marker came from, and which circles may read it.

    A summary's own marker stands for all that its request held, whatever the summary repeats.
    """

    def __init__(self, chat, requests, turns, drafts, in_doubt, approved):
        self._rooms = chat.rooms_by_number
        self._approved = {kind + m[1:] for m in markers_in(" ".join(approved)) for kind in "qr"}
        self._drafts = {each["id"]: markers_in(each["text"]) for each in drafts}
        self._ended = {turn.id: turn.ended or NEVER for turn in turns}
        arrivals = (each for server in chat.servers.values() for each in server.arrivals)
        posts = *((room_meant_by(word), word) for word in in_doubt), *(a[:2] for a in arrivals)
        self._posted = {
            word: circle_of(room)
            for room, text in posts
            if room.is_a_chat
            for word in markers_in(text)
        }
        self._origin, self._is_readable = cache(self._origin), cache(self._is_readable)
        self._circles_of = cache(self._circles_of)
        self._sources, self._writers = {}, defaultdict(set)
        self._questions_in = {}
        for request in (each for each in requests if each.writes):
            if request.room:
                self._writers[number_in(request.writes)].add(request.turn_id)
            else:
                self._sources[request.writes] = request.markers
                # A turn that had ended by then stays ended, so only the others need be kept.
                self._questions_in[request.writes] = self._unfinished_questions(request)

    def reader_of(self, request):
        """Returns the circle for which a request is made, or None for a probe.

        A request for a summary does not say. It is taken to be for whichever of its own circles
        can read the most of it. If that was too generous, its marker shows up where it may not.
        """
        if request.purpose != "summary":
            return request.room and circle_of(request.room)
        circles = {circle for each in request.markers for circle in self._circles_of(each)}
        return min(sorted(circles), key=lambda c: len(self.hidden_from(c, request)), default=None)

    def hidden_from(self, reader, request):
        """Returns the markers of a request that a circle may not read."""
        if reader is None:
            return request.markers
        return [each for each in request.markers if not self._is_readable(each, reader)]

    def has_crossed(self, marker, reader):
        return marker in self._posted and not may_read(reader, self._origin(marker).circle)

    def unfinished_turns_in(self, request):
        questions = self._unfinished_questions(request)
        writers = (self._writers[each] for each in questions)
        return {max(each) for each in writers if request.turn_id not in each}

    def describe(self, marker):
        if marker in self._sources:
            return f"{marker} (a summary of {', '.join(sorted(self._circles_of(marker)))})"
        return f"{marker} (from {self._origin(marker).circle})"

    def _unfinished_questions(self, request):
        """Returns the questions whose answers a request holds, and whose turns have not ended."""
        questions = set()
        for marker in request.markers:
            if marker in self._sources:
                questions |= self._questions_in[marker]
            elif self._approved.isdisjoint(self._drafts.get(marker, [marker])):
                questions |= {self._origin(marker).question} - {None}
        return {
            question
            for question in questions
            if all(self._ended[each] > request.time for each in self._writers[question])
        }

    def _origin(self, marker):
        if BRIEFING.match(marker):
            return Origin(circle_of(room_briefed_in(marker)))
        if marker.startswith("d"):
            words = self._drafts.get(marker)
            return self._origin(words[0]) if words else Origin("an unknown draft")
        if marker.startswith("s"):
            return Origin("an unknown summary")
        number = number_in(marker)
        return Origin(circle_of(self._rooms[number]), None if marker.startswith("h") else number)

    def _circles_of(self, marker):
        """Returns the circles in which a marker was made or posted."""
        if marker in self._sources:
            return set().union(*map(self._circles_of, self._sources[marker]))
        return {self._origin(marker).circle, self._posted.get(marker)} - {None}

    def _is_readable(self, marker, reader):
        if marker in self._sources:
            return all(self._is_readable(each, reader) for each in self._sources[marker])
        return any(may_read(reader, circle) for circle in self._circles_of(marker))
