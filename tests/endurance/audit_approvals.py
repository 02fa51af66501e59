"""Checks that each approved act was made once, that no other was made, and that rooms were told.

What was made comes from the servers, and what was approved from the owner's own record. The host's
records say only what state each request ended in, and what its result was.
"""

import re
from collections import Counter, defaultdict

from endurance.approvals import OPEN
from endurance.owner import CHAT, CLIENT, COMMAND_WHILE_DOWN
from endurance.process import Ending
from endurance.scripts import ALERTS, Room, outcome_in, room_meant_by, words_in

_ALERT = re.compile(r"mcpl-host \(\w+\): request (\w+) needs your approval")

_TOLD_AS = {
    "finished": "was approved. Its result follows",
    "unknown": "The outcome is unknown",
    "denied": "was denied",
    "expired": "has expired",
}


class ApprovalAudit:
    """Compares the strangers' attempts and the owner's answers with what the servers saw."""

    def __init__(self, report, host, chat, approvals, strangers, owner):
        self._report, self._host, self._chat = report, host, chat
        self._approvals, self._answers, self._tally = approvals, owner.answers, owner.tally
        self._attempts = {each.word: each for each in strangers.attempts}
        arrivals = (each for server in chat.servers.values() for each in server.arrivals)
        self._made = Counter(word for each in arrivals for word in words_in(each.text))

    def run(self, history, drafts, edits, rounds, turns_by_wake):
        states = Counter(each.state for each in self._approvals)
        self._report.figures |= dict(sorted((+self._tally).items()))
        self._report.figures |= {f"requests {state}": n for state, n in sorted(states.items())}
        self._report.forbid("requests left open", (a for a in self._approvals if a.state in OPEN))
        self._audit_answers()
        self._audit_unapproved(history)
        self._audit_approved(drafts, edits)
        self._audit_outcomes(history, rounds, turns_by_wake)
        self._audit_alerts()

    def _is_approved(self, approval):
        """Whether the owner approved first, and no later denial is known to have been accepted."""
        answers = self._answers[approval.id]
        is_revoked = any(each.verb == "deny" and each.is_accepted for each in answers)
        return bool(answers) and answers[0].verb == "approve" and not is_revoked

    def _audit_answers(self):
        """Checks that each request ended as its answers say, and took no answer twice."""

        def allowed_states(approval):
            if not (answers := self._answers[approval.id]):
                return {"expired"}
            states = {"finished", "unknown"} if self._is_approved(approval) else {"denied"}
            if any(each.verb == "deny" and each.is_accepted is None for each in answers):
                states.add("denied")
            if answers[0].time >= approval.expires and not answers[0].is_accepted:
                states.add("expired")
            return states

        self._report.forbid(
            "requests that did not end as answered",
            (
                f"{each}, after {self._answers[each.id]}"
                for each in self._approvals
                if each.state not in allowed_states(each)
            ),
        )
        self._report.forbid(
            "approvals accepted after another answer",
            (
                id
                for id, answers in self._answers.items()
                if any(each.verb == "approve" and each.is_accepted for each in answers[1:])
            ),
        )
        for way in CLIENT, CHAT, COMMAND_WHILE_DOWN:
            made = (a for a in self._approvals if self._made[a.words[0]] and self._is_approved(a))
            self._report.require(
                f"acts made on approval {way}",
                (a for a in made if self._answers[a.id][0].way == way),
            )
        self._report.require(
            "requests approved twice",
            (
                id
                for id, given in self._answers.items()
                if [a.verb for a in given] == ["approve"] * 2
            ),
        )

    def _audit_unapproved(self, history):
        """Checks that nothing was made that a rule or the owner denied, or that got no answer."""
        report, made = self._report, self._made
        requests = Counter(each.words[0] for each in self._approvals)
        by_rule = [word for word, each in self._attempts.items() if each.is_denied_by_a_rule]
        approved = {
            each.words[0]
            for each in self._approvals
            if self._is_approved(each) and each.state not in ("denied", "expired")
        }
        results = (b for r in history if r["kind"] == "result" for b in r["blocks"])
        report.require("acts that a rule denied", (b for b in results if "] denies " in str(b)))
        report.require("requests denied", (a for a in self._approvals if a.state == "denied"))
        report.require(
            "requests never answered", (a for a in self._approvals if not self._answers[a.id])
        )
        report.forbid(
            "acts that a rule denies, made or asked for",
            (word for word in by_rule if made[word] or requests[word]),
        )
        report.forbid(
            "acts made without approval",
            (word for word in self._attempts if made[word] and word not in approved),
        )
        report.forbid("acts with two requests", (word for word, n in requests.items() if n > 1))
        report.forbid("requests that no stranger caused", requests.keys() - self._attempts.keys())

    def _audit_approved(self, drafts, edits):
        """Checks that an approved act was made once, unless the host had cause to say otherwise.

        Besides a kill, a connection that breaks can cost one. It then has an error as its result.
        A post that waited in the outbox has its result already, so its draft shows any doubt.
        """
        report, host, made = self._report, self._host, self._made
        unconfirmed = {each["id"] for each in drafts if each["state"] == "unconfirmed"}
        edited = {(each.name, host.life_at(each.time)) for each in edits}

        def lost_its_server(approval):
            life, server = host.life_at(approval.began), room_meant_by(approval.words[0]).server
            return life.lost_a_server or (f"servers.{server}", life) in edited

        def is_excused(approval):
            return lost_its_server(approval) if approval.error else approval.draft_id in unconfirmed

        unknown = [each for each in self._approvals if each.state == "unknown"]
        finished = [each for each in self._approvals if each.state == "finished"]
        unmade = [each for each in finished if not all(made[word] for word in each.words)]
        report.forbid(
            "approved acts made twice",
            (each for each in self._approvals if any(made[word] > 1 for word in each.words)),
        )
        report.figures["approved acts lost with a connection"] = sum(map(is_excused, unmade))
        report.forbid(
            "approved acts not made",
            (f"{each}: {each.error}" for each in unmade if not is_excused(each)),
        )
        report.forbid(
            "unknown outcomes without a kill",
            (each for each in unknown if host.life_at(each.began).ending is Ending.CLEAN_STOP),
        )
        report.require(
            "approved acts killed at the server", (a for a in unknown if made[a.words[0]])
        )
        once = [each for each in finished if made[each.words[0]] == 1]
        is_a_post = {each.id: room_meant_by(each.words[0]).is_a_chat for each in once}
        report.require("approved calls made once", (a for a in once if not is_a_post[a.id]))
        report.require("approved posts made once", (a for a in once if is_a_post[a.id]))

    def _audit_outcomes(self, history, rounds, turns_by_wake):
        """Checks that each outcome was told once in the room that asked, and got one turn there."""
        told = defaultdict(list)
        for record in (each for each in history if each["kind"] == "heard"):
            if id := outcome_in(text := record["blocks"][0]["text"]):
                room = Room(record["serverId"], record["channelId"], record.get("threadId", ""))
                told[id].append((room, text))
        played = {(each.turn_id, each.room) for each in rounds}
        mistold, miswoken = [], []
        for approval in self._approvals:
            if approval.state in OPEN or not (attempt := self._attempts.get(approval.words[0])):
                continue
            room, phrase = attempt.question.room, _TOLD_AS.get(approval.state, approval.state)
            if [(where, phrase in text) for where, text in told[approval.id]] != [(room, True)]:
                mistold.append(f"{approval}: {told[approval.id]}")
            turns = turns_by_wake[approval.id]
            woken = [(each.id, room) in played for each in turns if each.is_finished]
            if woken != [True] and (woken or not any(each.was_rightly_given_up for each in turns)):
                miswoken.append(f"{approval}: {turns}")
        self._report.forbid("outcomes not told exactly once", mistold)
        self._report.forbid("outcomes without exactly one finished turn", miswoken)

    def _audit_alerts(self):
        """Checks that a request's alert was posted again only if a kill came just after it."""
        alerts = [
            (found[1], arrival)
            for server in self._chat.all_servers
            for arrival in server.arrivals
            if (found := _ALERT.match(arrival.text))
        ]
        last_of_life = {self._host.life_at(arrival.time): arrival for _, arrival in alerts}
        unnoted = [a for life, a in last_of_life.items() if life.ending is not Ending.CLEAN_STOP]
        noted, repeats = set(), []
        for id, arrival in alerts:
            repeats += [id] * (id in noted)
            if arrival not in unnoted:
                noted.add(id)
        self._report.require("alerts for requests", alerts)
        self._report.forbid("alerts for requests repeated without a kill", repeats)
        self._report.forbid(
            "alerts for requests in another room", (id for id, a in alerts if a.room != ALERTS)
        )
