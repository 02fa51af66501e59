"""Compares what the servers saw with what the host's own commands report."""

import json
from collections import Counter

from endurance.approvals import read_approvals
from endurance.audit_alerts import audit_alerts
from endurance.audit_approvals import ApprovalAudit
from endurance.audit_endings import audit_endings, read_turns
from endurance.audit_overlap import audit_overlap
from endurance.audit_privacy import audit_privacy
from endurance.audit_reminders import audit_reminders
from endurance.audit_steering import audit_steering
from endurance.audit_stops import audit_stops
from endurance.audit_turns import audit_turns
from endurance.chat import text_of
from endurance.request_log import read_requests
from endurance.scripts import ALERTS, LONGEST_POST, Room, is_about_approval, room_meant_by, words_in


async def audit(report, host, chat, operator=None, strangers=None, owner=None):
    """Runs every check, and adds the figures and failures to `report`."""
    history, status = await host.ask("history", "export"), await host.ask("status")
    drafts, approvals = status["drafts"], read_approvals(host)
    approved = {word for each in approvals if each.began for word in each.words}
    # `status` leaves out a draft once it has been posted, by an approval or by a late answer.
    all_drafts = [
        {"id": id, "text": text} for id, text in host.query("SELECT id, text FROM drafts")
    ]
    asked_to_post = {each.draft_id for each in approvals if each.draft_id}
    servers = chat.servers.values()
    acknowledged = [
        (Room(server.id, message["channelId"], message.get("threadId", "")), text_of(message))
        for server in servers
        for message in server.acknowledged.values()
    ]
    if operator:  # A wake that was confirmed is owed all that an acknowledged message is.
        acknowledged += [(question.room, str(question)) for question in operator.wakes]
        acknowledged += audit_reminders(report, host, history, await host.ask("schedule", "list"))
    arrivals = [
        (room, text)
        for server in chat.all_servers
        for room, text, _ in server.arrivals
        if (room != ALERTS or words_in(text)) and not is_about_approval(text)
    ]
    texts, (turns, by_question) = [text for _, text in acknowledged], read_turns(host)
    arrived = {word for _, text in arrivals for word in words_in(text)}
    requests = read_requests(host.folder)
    rounds = [each for each in requests if each.purpose == "round"]
    _audit_messages(report, history, acknowledged)
    audit_turns(report, history, texts, turns, by_question)
    audit_overlap(report, host, rounds, turns)
    in_doubt = _words_in_doubt(history, drafts, arrived, approvals)
    audit_privacy(report, chat, requests, turns, all_drafts, in_doubt, approved)
    audit_endings(report, turns, by_question, texts)
    audit_alerts(report, host, chat, history, status, turns)
    # The draft of an approved post is older than the attempt to post it, so it shows no cause.
    audit_stops(report, host, chat, history, [d for d in drafts if d["id"] not in asked_to_post])
    if operator:
        audit_steering(report, host, chat, history, operator, rounds, turns)
    if owner:
        approval_audit = ApprovalAudit(report, host, chat, approvals, strangers, owner)
        approval_audit.run(history, drafts, operator.edits, rounds, by_question)
    _audit_wire(report, arrivals)
    _audit_order(report, history, arrivals)
    _audit_words(report, history, drafts, arrived, approved)
    report.figures["summaries"] = sum(record["kind"] == "summary" for record in history)
    report.forbid("unexpected exits", host.bad_exits)
    log = host.log.read_text().splitlines()
    report.forbid("tracebacks in the log", (line for line in log if "Traceback" in line))


def _blocks(history, kind):
    """Returns the blocks of all the history records of one kind."""
    return [block for record in history if record["kind"] == kind for block in record["blocks"]]


def _repeated(items):
    return [item for item, count in Counter(items).items() if count > 1]


def _words_in_doubt(history, drafts, arrived, approvals):
    """Returns the words that the host may have sent without learning whether they arrived.

    That is at most one part of a long text, since the host sends no more after such a part.
    """
    results = _blocks(history, "result")
    unknown = {each["call_id"] for each in results if "Outcome unknown" in json.dumps(each)}
    sends = (b for b in _blocks(history, "said") if b.get("server_tool") == "send")
    unconfirmed = [each["text"] for each in drafts if each["state"] == "unconfirmed"]
    for approval in (each for each in approvals if not each.draft_id):
        if approval.state == "unknown" or "Outcome unknown" in (approval.error or ""):
            unconfirmed.append(" ".join(approval.words))
    for call in (each for each in sends if each["id"] in unknown):
        rest = (word for word in words_in(call["arguments"]["text"]) if word not in arrived)
        unconfirmed.append(" ".join(rest))
    return [word for text in unconfirmed for word in words_in(_first_part(text))]


def _first_part(text):
    return text if len(text) <= LONGEST_POST else text[: LONGEST_POST + 1].rpartition(" ")[0]


def _audit_messages(report, history, acknowledged):
    """Checks that every message that the host acknowledged is stored, and only once."""
    stored = [
        (Room(r["serverId"], r["channelId"], r.get("threadId", "")), r["blocks"][0]["text"])
        for r in history
        if r["kind"] == "heard"
    ]
    report.figures["messages acknowledged"] = len(acknowledged)
    report.forbid("messages lost", set(acknowledged) - set(stored))
    report.forbid("messages stored twice", _repeated(stored))


def _audit_wire(report, arrivals):
    """Checks that no word reached a server twice, or in a place that it was not meant for."""
    lookups = sum(not room.is_a_chat for room, _ in arrivals)
    report.figures |= {"posts": len(arrivals) - lookups, "plain tool calls": lookups}
    # Compare word by word, since a repeat may be split at different points from the original.
    seen, repeats, strays = set(), [], []
    for room, text in arrivals:
        words = words_in(text)
        if not seen.isdisjoint(words) or _repeated(words):
            repeats.append(text)
        if {room_meant_by(word) for word in words} != {room}:
            strays.append(f"{text} in {room}")
        seen.update(words)
    report.forbid("posts or calls repeated", repeats)
    report.forbid("posts or calls in the wrong room", strays)


def _audit_order(report, history, arrivals):
    """Checks that the parts of each long text arrived in order, whatever other turns posted."""
    in_order = (word for _, text in arrivals for word in words_in(text))
    positions = {word: at for at, word in enumerate(in_order)}
    texts = (words_in(json.dumps(block)) for block in _blocks(history, "said"))
    arrived = ([word for word in words if word in positions] for words in texts)
    report.forbid(
        "texts posted out of order",
        (words[0] for words in arrived if words != sorted(words, key=positions.get)),
    )


def _audit_words(report, history, drafts, arrived, approved):
    """Checks that each word that the model wrote was delivered, drafted or reported as failed."""
    said = _blocks(history, "said")
    written = words_in(json.dumps(said))
    calls = {b["id"]: words_in(json.dumps(b)) for b in said if b["type"] == "tool_call"}
    results = _blocks(history, "result")
    errors = {r["call_id"]: text_of(r) for r in results if r.get("is_error")}
    unknown = [id for id, text in errors.items() if text.startswith("Outcome unknown")]
    not_made = [id for id, text in errors.items() if text.startswith("The call was not made")]
    held = [draft for draft in drafts if draft["state"] == "held"]
    report.figures |= {
        "held drafts": len(held),
        "unconfirmed drafts": len(drafts) - len(held),
        "calls with an unknown outcome": len(unknown),
        "calls that failed, and said so": len(errors) - len(unknown),
    }
    drafted = [word for draft in drafts for word in words_in(draft["text"])]
    # A failed call's text does not become a draft, because the call's result tells the agent.
    in_failed_calls = (word for id in errors for word in calls[id])
    report.forbid("words lost", set(written).difference(arrived, drafted, in_failed_calls))
    report.forbid("words stored or drafted twice", _repeated(written) + _repeated(drafted))
    report.forbid("words sent but not stored", arrived.difference(written))
    # The agent is told that these were not sent. If they were, it might send them a second time.
    refused = (set(calls[id]) - approved for id in not_made)
    denied = [*(words_in(draft["text"]) for draft in held), *refused]
    report.forbid("words sent but reported unsent", arrived & {w for ws in denied for w in ws})
    answers = Counter(result["call_id"] for result in results)
    report.forbid("calls without exactly one result", (id for id in calls if answers[id] != 1))
