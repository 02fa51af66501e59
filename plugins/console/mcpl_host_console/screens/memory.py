"""The Memory screen: the panels that plugins bring, and the summaries."""

from mcpl_host_console.panels import find_panels, read_rows
from mcpl_host_console.parameters import BadRequest, matches, paged
from mcpl_host_console.views import Notice, Submission, Values, Visit

SUMMARIES = 10


async def show(visit: Visit) -> Values:
    query, panels = visit.query, []
    for panel in find_panels(visit.context):
        rows, problem = await read_rows(panel)
        wanted = [
            row
            for row in rows
            if matches(query.text("q"), row.id, row.text, *(each.text for each in row.details))
        ]
        panels.append((panel, paged(wanted, query, 15, panel.key), problem))
    number = query.number("page", most=10**6) or 1
    found = await visit.control.summaries(limit=SUMMARIES + 1, offset=(number - 1) * SUMMARIES)
    return {
        "panels": panels,
        "summaries": found[:SUMMARIES],
        "number": number,
        "has_older": len(found) > SUMMARIES,
    }


async def act(submission: Submission) -> Notice:
    """Runs one of a panel's actions on a row."""
    query = submission.query
    actions = {panel.key: panel.actions for panel in find_panels(submission.context)}
    if not (action := actions.get(query.text("panel"), {}).get(query.text("name"))):
        raise BadRequest("No panel has that action.")
    return Notice(str(await action(query.text("id")) or "That is done."))
