"""The Search screen: exact and ranked search, and forgetting."""

import re
from datetime import date, datetime, time, tzinfo

from host_core import (
    Control,
    ForgetReport,
    HistoryPage,
    HistoryQuery,
    HistoryScope,
    HostError,
    Place,
    RoomReport,
    ToolError,
)
from mcpl_host_console.parameters import BadRequest, Parameters, encode_place
from mcpl_host_console.rendering import count
from mcpl_host_console.views import Notice, Submission, Values, Visit, sentence

MODES = {"exact": "Exact text", "ranked": "Ranked", "regex": "Regular expression"}
FILTERS = ("room", "seen_from", "author", "since", "until", "whole_word", "match_case")
RESULTS = 25
ROOMS_IN_A_MENU = 100


async def show(visit: Visit) -> Values:
    query = visit.query
    text, mode = query.text("q"), query.choice("mode", list(MODES))
    room, seen_from = query.nested_place("room"), query.nested_place("seen_from")
    found, problem = None, ""
    if text.strip():
        try:
            found = await _find(visit, mode, room, seen_from)
        except (BadRequest, HostError, ToolError, ValueError) as error:
            problem = sentence(error)
    menu: list[Place | RoomReport] = [each for each in (room, seen_from) if each]
    menu += [each for each in visit.directory.rooms[:ROOMS_IN_A_MENU] if each.channel_id]
    words = {"exact": [text], "ranked": re.findall(r"\w{4,}", text)[:20]}
    return {
        "modes": MODES,
        "mode": mode,
        "menu": {encode_place(each): each for each in menu},
        "room": room,
        "seen_from": seen_from,
        "has_filters": any(map(query.text, FILTERS)),
        "found": found,
        "problem": problem,
        "words": words.get(mode, []),
    }


async def _find(visit: Visit, mode: str, room: Place | None, seen: Place | None) -> HistoryPage:
    query, zone, author = visit.query, visit.context.timezone, visit.query.text("author").strip()
    scope = HistoryScope(
        since=_moment(query.text("since"), time.min, zone),
        until=_moment(query.text("until"), time.max, zone),
        server_id=room.server_id if room else None,
        channel_id=room.channel_id if room else None,
        thread_id=room.thread_id if room else None,
        authors=(author,) if author else (),
    )
    if mode == "ranked":
        return await visit.control.recall(query.text("q"), scope, seen_from=seen, limit=RESULTS)
    wanted = HistoryQuery(
        query.text("q"),
        regex=mode == "regex",
        case_sensitive=bool(query.text("match_case")),
        whole_word=bool(query.text("whole_word")),
    )
    cursor = query.cursor("cursor")
    return await visit.control.search(wanted, scope, seen_from=seen, limit=RESULTS, cursor=cursor)


def _moment(day: str, at: time, zone: tzinfo) -> datetime | None:
    if not day:
        return None
    try:
        if 1970 <= (parsed := date.fromisoformat(day)).year <= 9000:
            return datetime.combine(parsed, at, zone)
    except ValueError:
        pass
    raise BadRequest("Write a date as 2030-01-31, in the year 1970 or later.")


async def show_what_would_go(visit: Visit) -> Values:
    """Shows the form that chooses what to forget, and the report of a dry run once it is filled."""
    report, problem, query = None, "", visit.query
    if any(map(query.text, ("message", "author", "channel"))):
        try:
            report = await _forget(visit.control, query, dry_run=True)
        except (HostError, ToolError, ValueError) as error:
            problem = sentence(error)
    servers = [each.id for each in visit.status.servers]
    servers += [each.server_id for each in visit.directory.rooms]
    return {"report": report, "problem": problem, "servers": sorted(set(servers))}


async def erase(submission: Submission) -> Notice:
    if not submission.form.text("confirmed"):
        raise BadRequest("Nothing was forgotten, because you did not confirm it.")
    report = await _forget(submission.control, submission.query, dry_run=False)
    text = (
        f"Forgot {count(report.messages, 'message')}, {count(report.turns, 'turn')}, "
        f"{count(report.copies, 'copy', 'copies')} and "
        f"{count(report.summaries, 'summary', 'summaries')}."
    )
    if report.unfinished:
        failures = "\n".join(map(sentence, report.unfinished))
        return Notice(f"{text} These parts failed, and will be tried again:\n{failures}", "warn")
    return Notice(text)


async def _forget(control: Control, query: Parameters, *, dry_run: bool) -> ForgetReport:
    return await control.forget(
        server_id=query.text("server") or None,
        author_id=query.text("author") or None,
        channel_id=query.text("channel") or None,
        message_ids=query.every("message"),
        dry_run=dry_run,
    )
