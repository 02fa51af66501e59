"""Checks that each reminder that the agent set fired exactly once, and that no other did."""

from collections import Counter
from datetime import datetime

from endurance.chat import text_of
from endurance.scripts import Room, question_in


def audit_reminders(report, host, history, jobs_left):
    """Adds the reminders to `report`, and returns the room and the text of each one's wake.

    A reminder's text is a question, so the other audits check that it got one turn, in its room,
    with the rights to do what it asks.
    """
    blocks = [(record, block) for record in history for block in record["blocks"]]
    asked = {
        block["id"]: question_in(block["arguments"]["text"])
        for _, block in blocks
        if block["type"] == "tool_call" and block["name"] == "schedule--add"
    }
    confirmed, in_doubt, refused = {}, set(), []
    for record, block in blocks:
        if question := asked.get(block.get("call_id")):
            if not block.get("is_error"):
                confirmed[question] = _time_of(record)
            elif text_of(block).startswith("Outcome unknown"):
                in_doubt.add(question)  # The host was ended during the call.
            elif not text_of(block).startswith("The call was not made"):
                refused.append(f"{question}: {text_of(block)}")
    wakes = [
        (Room(r["serverId"], r["channelId"], r.get("threadId", "")), block["text"], _time_of(r))
        for r, block in blocks
        if r["kind"] == "heard" and block["text"].startswith("Reminder ")
    ]
    fired = Counter(question_in(text) for _, text, _ in wakes)
    report.require("reminders fired exactly once", (q for q in confirmed if fired[q] == 1))
    report.figures |= {
        "reminders fired in a later life": sum(
            host.life_at(time) is not host.life_at(confirmed.get(question_in(text), time))
            for _, text, time in wakes
        ),
        "reminders whose call had an unknown outcome": len(in_doubt),
    }
    report.forbid("reminders refused", refused)
    report.forbid("reminders lost", (str(q) for q in confirmed if not fired[q]))
    report.forbid("reminders fired twice", (str(q) for q in fired if fired[q] > 1))
    report.forbid("reminders fired but never set", map(str, fired.keys() - {*confirmed, *in_doubt}))
    report.forbid(
        "reminders in the wrong room",
        (f"{text} in {room}" for room, text, _ in wakes if room != question_in(text).room),
    )
    report.forbid("reminders still waiting", (each["text"] for each in jobs_left))
    return [(room, text) for room, text, _ in wakes]


def _time_of(record):
    return datetime.fromisoformat(record["timestamp"])
