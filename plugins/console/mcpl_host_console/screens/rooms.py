"""The Rooms screen: the list of rooms, one room's conversation, and speaking as the agent."""

from attrs import evolve

from host_core import Destination, HostError, RoomReport, ToolError, Transcript
from mcpl_host_console.directory import Directory
from mcpl_host_console.parameters import BadRequest, matches, paged
from mcpl_host_console.views import Notice, Submission, Values, Visit, notice_of

MESSAGES = 50
LONGER_TRANSCRIPTS = (100, 200)
MOST_UNSENT = 10


def rooms_matching(directory: Directory, wanted: str) -> list[RoomReport]:
    return [
        room
        for room in directory.rooms
        if matches(wanted, room.label, room.channel_id, room.server_id, room.audience, room.circle)
    ]


async def show_list(visit: Visit) -> Values:
    rooms = rooms_matching(visit.directory, visit.query.text("q"))
    if circle := visit.query.text("circle"):
        rooms = [each for each in rooms if each.circle == circle]
    return {"rooms": paged(rooms, visit.query, 50)}


async def show_room(visit: Visit) -> Values:
    query, status = visit.query, visit.status
    server_id, channel_id = query.required("server"), query.get("channel")
    transcript, is_latest = await _read_transcript(visit, server_id, channel_id)
    find = visit.directory.find
    room = find(server_id, channel_id, query.get("audience")) or find(server_id, channel_id)
    channel = Destination(server_id, channel_id or "")

    # Words from outside a turn, and from turns in other rooms, are in no round of this transcript.
    posts = [post for message in transcript.messages for post in message.posts]
    shown_drafts = {post.draft.id for post in posts if post.draft}
    shown_queued = {post.text for post in posts if post.state == "queued"}
    drafts = [each for each in status.drafts if each.place and each.place.destination == channel]
    queued = [each for each in status.outbox if each.place.destination == channel]
    if not (room or transcript.messages or drafts or queued):
        raise BadRequest("There is no such room. It may have been forgotten.", 404)
    return {
        "room": room,
        "server_id": server_id,
        "channel_id": channel_id,
        "place": query.place() if channel_id else None,
        "transcript": transcript,
        "is_latest": is_latest,
        "drafts": [each for each in drafts if each.id not in shown_drafts][:MOST_UNSENT],
        "queued": [each for each in queued if each.text not in shown_queued][:MOST_UNSENT],
        "turns": [t for t in status.turns if t.place and t.place.destination == channel],
    }


async def _read_transcript(
    visit: Visit, server_id: str, channel_id: str | None
) -> tuple[Transcript, bool]:
    """Returns the messages to show, and whether they are the latest.

    A live update names the message that the operator is reading as `keep`. The transcript is made
    longer to include it, so that new messages do not push it off the page.
    """
    query, read = visit.query, visit.control.transcript
    before, around = query.cursor("before"), query.message_id("around")
    if before is not None or around:
        found = await read(server_id, channel_id, limit=MESSAGES, before=before, around=around)
        return found, False
    keep = query.message_id("keep")
    for limit in MESSAGES, *LONGER_TRANSCRIPTS:
        found = await read(server_id, channel_id, limit=limit)
        if not keep or found.earlier is None or any(each.id == keep for each in found.messages):
            return found, True
    try:
        return await read(server_id, channel_id, limit=limit, around=keep), False
    except (HostError, ToolError):  # The message has been forgotten.
        return found, True


async def speak(submission: Submission) -> Notice:
    if not (text := submission.form.text("text").replace("\r\n", "\n").strip()):
        raise BadRequest("Write something to post.")
    delivery = await submission.control.speak(submission.query.place(), text)
    is_lost = delivery.outcome == "failed" and not (delivery.draft_id or delivery.partial)
    return evolve(notice_of(delivery), unsent=text if is_lost else "")
