"""Checks that a clean stop costs no words, and that a second signal stops the host at once."""

import json
from datetime import datetime

from endurance.process import Ending
from endurance.scripts import LONGEST_POST, words_in

HURRIED_SECONDS = 4
"""The longest that a hurried stop may take. A clean one waits six seconds for a slow server."""


def audit_stops(report, host, chat, history, drafts):
    """Adds to `report` what the stops left in doubt, left unsent, or waited for."""

    def cause_of(draft):
        """Returns the life in which a draft's words were on their way.

        A host drafts what the one before it left in flight, and does so before it connects.
        """
        created = datetime.fromisoformat(draft["created"])
        return host.life_at(max(each for each in chat.pager.greeted_at if each <= created))

    report.forbid(
        "unconfirmed drafts from a clean stop",
        (d for d in drafts if d["state"] == "unconfirmed" and cause_of(d).is_harmless),
    )
    excused = {w for d in drafts if not cause_of(d).is_harmless for w in words_in(d["text"])}
    arrived_at = {
        word: arrival.time
        for server in chat.servers.values()
        for arrival in server.arrivals
        for word in words_in(arrival.text)
    }
    carried_over, cut_short = 0, []
    for written_at, words in _long_replies(history):
        if (life := host.life_at(written_at)).is_harmless:
            carried_over += host.life_at(arrived_at.get(words[-1], written_at)) is not life
            cut_short += [w for w in words if w not in arrived_at and w not in excused][:1]
    report.figures["long replies finished after a clean stop"] = carried_over
    report.forbid("long replies cut short by a clean stop", cut_short)
    hurried = [each for each in host.lives if each.ending is Ending.HURRIED_STOP]
    report.forbid(
        "hurried stops that were slow",
        (each for each in hurried if each.seconds_to_exit > HURRIED_SECONDS),
    )


def _long_replies(history):
    """Yields the time and the words of each reply whose prose takes several posts."""
    for record in history:
        prose = [each["text"] for each in record["blocks"] if each["type"] == "text"]
        if record["kind"] == "said" and any(len(each) > LONGEST_POST for each in prose):
            yield datetime.fromisoformat(record["timestamp"]), words_in(json.dumps(prose))
