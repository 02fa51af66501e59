"""Checks that the host obeyed the operator's pauses, reloads and wakes, across kills and stops."""

from collections import Counter, defaultdict
from itertools import pairwise

from endurance.circles import MOST_TURNS
from endurance.process import PROMPT

_RECORDED_AS = {PROMPT: "prompt", "model.options": "model"}
"""The settings whose editions the model records, each with its field in a `Request`."""


def audit_steering(report, host, chat, history, operator, requests, turns):
    """Adds to `report` what the operator did, and what the host did against its wishes."""
    started = {turn.id: turn.started for turn in turns}
    report.figures |= dict(sorted((+operator.tally).items()))
    report.forbid("wrong answers to the operator", operator.wrong_answers)
    _audit_pauses(report, host, requests, started, operator.pauses)
    _audit_editions(report, host, requests, started, operator)
    _audit_mixtures(report, host, requests, operator.pauses)
    _audit_connections(report, host, chat, operator.edits)
    stored = Counter(r["blocks"][0]["text"] for r in history if r["kind"] == "heard")
    report.forbid(
        "wakes not stored exactly once",
        (f"{each}: {n} times" for each in operator.wakes if (n := stored[str(each)]) != 1),
    )


def _audit_pauses(report, host, requests, started, pauses):
    """Checks that no round was requested in a pause, unless the host may have been preparing it.

    That excuses at most one request from each turn that was running, and none from a turn or a host
    that started later.
    """
    during = [(r, p) for p in pauses for r in requests if p.confirmed < r.time < p.resume_asked]
    excused, forbidden = Counter(), []
    for request, pause in during:
        is_early = max(request.not_before, started[request.turn_id]) < pause.confirmed
        if is_early and excused[pause.confirmed] < MOST_TURNS:
            excused[pause.confirmed] += 1
        else:
            forbidden.append(request)
    report.figures |= {
        "pauses that lasted into a new life": sum(
            any(p.confirmed < life.began < p.resume_asked for life in host.lives) for p in pauses
        ),
        "lives paused from start to end": sum(life.was_always_paused for life in host.lives),
        "rounds being prepared as a pause came": excused.total(),
    }
    report.forbid("rounds requested during a pause", forbidden)


def _audit_editions(report, host, requests, started, operator):
    """Checks that each request had the prompt and the model of the latest reload or start.

    After a reload that was pending, the turns that were running may still have older settings. One
    of them may have been only about to begin.
    """
    stale, invalid, turns_behind = [], [], defaultdict(set)
    for name, field in _RECORDED_AS.items():
        edits = [each for each in operator.edits if each.name == name]
        valid = {0, *(each.edition for each in edits)}
        for request in requests:
            life, edition = host.life_at(request.time), getattr(request, field)
            if edition not in valid:
                invalid.append(request)
            if edition < _edition_at(edits, life.began):
                stale.append(request)
            for reload in operator.reloads:
                is_earlier = reload.life is life and reload.time < request.time
                if is_earlier and edition < _edition_at(edits, reload.time):
                    turns_behind[reload].add(request.turn_id)
    report.forbid("rounds with settings from before the start", stale)
    report.forbid(
        "reloads that later turns did not follow",
        (
            f"turns {sorted(turns)} after the reload at {reload.time}"
            for reload, turns in turns_behind.items()
            if not reload.is_pending
            or len(turns) > MOST_TURNS
            or sum(started[each] > reload.time for each in turns) > 1
        ),
    )
    report.forbid("rounds with settings from a bad file", invalid)


def _edition_at(edits, moment):
    """Returns the edition of one setting that the file had at some moment."""
    return max((each.edition for each in edits if each.time < moment), default=0)


def _audit_mixtures(report, host, requests, pauses):
    """Checks that a turn's settings changed only while it was set aside.

    The operator's pause sets a turn aside, and so do an outage and the end of a life.
    """
    failed_at = [each.time for each in host.outages.failures()]

    def was_set_aside(since, until):
        return (
            host.life_at(since) is not host.life_at(until)
            or any(each.asked < until and since < each.resume_confirmed for each in pauses)
            or any(since <= each < until for each in failed_at)
        )

    changes = [
        (a, b)
        for a, b in pairwise(sorted(requests, key=lambda each: each.turn_id))
        if a.turn_id == b.turn_id and (a.prompt, a.model) != (b.prompt, b.model)
    ]
    report.figures["turns that resumed with new settings"] = len({a.turn_id for a, _ in changes})
    report.forbid(
        "turns that mixed old and new settings",
        (b for a, b in changes if not was_set_aside(a.time, b.time)),
    )


def _audit_connections(report, host, chat, edits):
    """Checks that a host connected to each server once, and again only for an edit to that server.

    A server that goes down stays down for the rest of that life, so it needs no allowance.
    """
    edited = Counter((each.name, host.life_at(each.time)) for each in edits if _in_life(host, each))
    connections = Counter(
        (f"servers.{server.id}", host.life_at(time))
        for server in chat.all_servers
        for time in server.connected_at
    )
    report.figures["reconnections for a reload"] = connections.total() - len(connections)
    report.forbid(
        "reconnections of unchanged servers",
        (
            f"{count} connections to {name} in the life that began at {life.began}"
            for (name, life), count in connections.items()
            if count > 1 + edited[name, life]
        ),
    )


def _in_life(host, edit):
    life = host.life_at(edit.time)
    return life.began < edit.time < life.ended
