"""Checks that turns ran side by side, within the limit, and never two in one place."""

from collections import defaultdict
from datetime import timedelta
from itertools import accumulate

from endurance.circles import MOST_TURNS
from endurance.steering import NEVER


def audit_overlap(report, host, rounds, turns):
    """Adds to `report` the most turns at once, as the model saw them and as the store has them.

    The model sees a turn from its first request to its last, in one life of the host. The store
    also counts a turn that is set aside, so it can show too many, but cannot show that any ran.
    """
    times = defaultdict(list)
    for request in rounds:
        times[request.room, request.turn_id, host.life_at(request.time)].append(request.time)
    seen = [(room, each[0], each[-1] + timedelta.resolution) for (room, *_), each in times.items()]
    stored = [(turn.room, turn.started, turn.ended or NEVER) for turn in turns]
    most_seen, most_stored = _most_at_once(seen), _most_at_once(stored)
    report.figures |= {
        "most turns at once, seen by the model": most_seen,
        "most turns at once, in the store": most_stored,
    }
    if most_seen < 2:
        report.failures["overlap"] = ["no two turns ever ran at once"]
    if (most := max(most_seen, most_stored)) > MOST_TURNS:
        report.failures["overlap"] = [f"{most} turns ran at once, and the limit is {MOST_TURNS}"]
    report.forbid(
        "places with two turns at once",
        (
            room
            for room in {turn.room for turn in turns}
            if any(_most_at_once(s for s in spans if s[0] == room) > 1 for spans in (seen, stored))
        ),
    )


def _most_at_once(spans):
    """Returns the most spans that overlap. One may begin at the instant that another ends."""
    steps = sorted(step for _, since, until in spans for step in ((since, 1), (until, -1)))
    return max(accumulate(change for _, change in steps), default=0)
