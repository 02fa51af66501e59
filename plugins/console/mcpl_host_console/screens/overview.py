"""The Overview screen: the agent's health and its turns, and the actions that steer it."""

from mcpl_host_console.parameters import paged
from mcpl_host_console.rendering import count
from mcpl_host_console.screens.usage import total_of
from mcpl_host_console.views import Notice, Submission, Values, Visit, sentence


async def show(visit: Visit) -> Values:
    status, query = visit.status, visit.query
    return {
        "failing_models": {each.subject for each in status.troubles if each.kind == "model"},
        "today": total_of(each for each in status.costs if each.by == "day"),
        "waiting_messages": sum(each.messages for each in status.waiting),
        "turns": paged(status.turns, query, 20, "turns"),
        "waiting": paged(status.waiting, query, 10, "waiting"),
        "recent": [each for each in visit.directory.rooms[:6] if each.latest],
    }


async def pause(submission: Submission) -> Notice:
    if await submission.control.pause():
        return Notice("The agent is paused. Messages are stored, and wait until you resume it.")
    return Notice("The agent was paused already.", "warn")


async def resume(submission: Submission) -> Notice:
    if await submission.control.resume():
        return Notice("The agent is resumed.")
    return Notice("The agent was not paused.", "warn")


async def cancel(submission: Submission) -> Notice:
    if cancelled := await submission.control.cancel(submission.query.number("turn", most=2**62)):
        return Notice(f"Cancelled {count(len(cancelled), 'turn')}. Unsent words become drafts.")
    return Notice("No turn was under way.", "warn")


async def reload(submission: Submission) -> Notice:
    result = await submission.control.reload()
    lines = ["The settings were reloaded."]
    if result.changed:
        when = "will change when the running turns end" if result.is_pending else "have changed"
        lines.append(f"These {when}: {', '.join(result.changed)}.")
    elif not result.needs_restart:
        lines.append("Nothing has changed.")
    if result.needs_restart:
        lines.append(f"These change only at a restart: {', '.join(result.needs_restart)}.")
    text = "\n".join([" ".join(lines), *map(sentence, result.warnings)])
    return Notice(text, "warn" if result.needs_restart or result.warnings else "good")
