"""Checks that the operator was told of each trouble, in the alerts channel alone, with no flood."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from endurance.audit_endings import KILLS_THAT_END_A_TURN
from endurance.process import Ending
from endurance.scripts import ALERTS, is_about_approval

ALERTS_AN_HOUR = 3
HOUR = timedelta(hours=1)
TIME_TO_NOTICE = timedelta(seconds=0.5)
"""A host that is killed sooner than this after a failed request may not have recorded it."""

_ALERT = re.compile(r"mcpl-host \(\w+\), ([\d-]+ [\d:]+) UTC: (.*)")
_MODEL_FAILS = re.compile(r"The model \S+ is failing: outage (\d+), ")
_MODEL_ANSWERS = re.compile(r"The model \S+ answers again")
_TURNS_END_EARLY = re.compile(
    r"Turns have ended early \(\d+ so far\): the latest was turn (\d+), "
    r".* because it was interrupted \d+ times"
)


class Alert(NamedTuple):
    """One alert, with the time that the host gave it. A post may hold several."""

    time: datetime
    text: str


def audit_alerts(report, host, chat, history, status, turns):
    """Adds to `report` the alerts that are missing, misplaced, repeated or uncalled for."""
    arrivals = [each for server in chat.all_servers for each in server.arrivals]
    posts = [each for each in arrivals if each.room == ALERTS and not is_about_approval(each.text)]
    alerts = list(dict.fromkeys(alert for post in posts for alert in _alerts_in(post.text)))
    report.figures["alerts"] = len(alerts)
    report.forbid(
        "alerts in another room",
        (each for each in arrivals if each.room != ALERTS and _alerts_in(each.text)),
    )
    report.forbid("alerts repeated without a kill", _repeats(host, posts))
    expected = _MODEL_FAILS, _MODEL_ANSWERS, _TURNS_END_EARLY
    report.forbid(
        "alerts about anything else",
        (each.text for each in alerts if not any(kind.match(each.text) for kind in expected)),
    )
    report.forbid(
        "alerts beyond three an hour",
        (
            later.text
            for same in ([each for each in alerts if kind.match(each.text)] for kind in expected)
            for earlier, later in zip(same, same[ALERTS_AN_HOUR:], strict=False)
            # An end is announced whenever its beginning was, so only beginnings are limited.
            if later.time - earlier.time < HOUR and not _MODEL_ANSWERS.match(later.text)
        ),
    )
    troubles = {each["kind"]: each for each in status["troubles"]}
    _audit_outages(report, host, history, alerts)
    _audit_early_ends(report, turns, alerts, troubles.pop("turns", {"count": 0})["count"])
    report.forbid("troubles left at the end", (each["description"] for each in troubles.values()))


def _alerts_in(text):
    found = _ALERT.findall(text)
    return [Alert(datetime.fromisoformat(time).replace(tzinfo=UTC), rest) for time, rest in found]


def _repeats(host, posts):
    """Yields the alerts that were posted again although the host had time to note their posting.

    The host notes one post before it makes the next, so only the last of a life can go unnoted.
    """
    last_of_life = {host.life_at(post.time): post for post in posts}
    unnoted = [post for life, post in last_of_life.items() if life.ending is not Ending.CLEAN_STOP]
    noted = set()
    for post in posts:
        yield from (each.text for each in _alerts_in(post.text) if each in noted)
        if post not in unnoted:
            noted.update(_alerts_in(post.text))


def _audit_outages(report, host, history, alerts):
    """Checks that an outage that needs a person gets an alert, and that its end gets one too."""
    by_outage = defaultdict(list)
    for failure in host.outages.failures():
        by_outage[failure.outage].append(failure)
    report.figures |= {
        "outages": host.outages.begun,
        "outages that failed a request": len(by_outage),
        "outages that began in mid-turn": sum(bool(each[0].round) for each in by_outage.values()),
        "outages that outlasted a host": sum(
            host.life_at(each[0].time) is not host.life_at(each[-1].time)
            for each in by_outage.values()
        ),
    }
    announced = {int(m[1]): each.time for each in alerts if (m := _MODEL_FAILS.match(each.text))}
    replies = [datetime.fromisoformat(r["timestamp"]) for r in history if r["kind"] == "said"]

    def is_noticed(failure):
        life = host.life_at(failure.time)
        had_time = life.ending is Ending.CLEAN_STOP or life.ended - failure.time > TIME_TO_NOTICE
        return failure.shows_need_for_a_person and had_time

    def is_due_an_alert(failure):
        """Whether the hour has alerts left, and the model has answered since the last of them."""
        earlier = [number for number in announced if number < failure.outage]
        if sum(failure.time - announced[each] <= HOUR for each in earlier) >= ALERTS_AN_HOUR:
            return False
        if not earlier:
            return True
        return any(by_outage[max(earlier)][-1].time < each < failure.time for each in replies)

    noticed = (next(filter(is_noticed, failures), None) for failures in by_outage.values())
    report.forbid(
        "outages that needed a person, unannounced",
        (f for f in noticed if f and f.outage not in announced and is_due_an_alert(f)),
    )
    begins = sum(bool(_MODEL_FAILS.match(each.text)) for each in alerts)
    ends = sum(bool(_MODEL_ANSWERS.match(each.text)) for each in alerts)
    report.forbid(
        "outage alerts that do not pair up", [f"{begins} begin, {ends} end"] * (begins != ends)
    )


def _audit_early_ends(report, turns, alerts, counted):
    """Checks that turns that ended early got an alert that says why, and that `status` counts them.

    They are all one trouble, so only the first is named in an alert.
    """
    early = sorted((turn for turn in turns if turn.has_ended_early), key=lambda turn: turn.ended)
    named = {int(m[1]) for each in alerts if (m := _TURNS_END_EARLY.match(each.text))}
    report.figures["turns that status counts as ended early"] = counted
    report.forbid(
        "early ends with no alert that says why", (t for t in early[:1] if t.id not in named)
    )
    # A kill between counting a turn and storing its end makes the next host count it again.
    most = sum(max(turn.interruptions - KILLS_THAT_END_A_TURN, 0) + 1 for turn in early)
    report.forbid(
        "wrong counts of early ends in status",
        [f"{counted}, for {len(early)} turns"] * (not len(early) <= counted <= most),
    )
