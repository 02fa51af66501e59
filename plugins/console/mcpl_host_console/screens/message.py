"""The screen of one message: why it was answered or not, and what the model was shown."""

from attrs import frozen

from host_core import ContextView, HostError
from mcpl_host_console.parameters import BadRequest, paged
from mcpl_host_console.views import Values, Visit, sentence

PARTS = {
    "prompt": "System prompt",
    "tools": "Tools",
    "summaries": "Summaries",
    "notes": "Notes",
    "messages": "Messages",
}


@frozen
class Part:
    """One part of a request's bar. `start` and `share` are fractions of the whole."""

    label: str
    tokens: int
    start: float
    share: float


async def show_message(visit: Visit) -> Values:
    visit.query.required("id")
    message_id, round = visit.query.message_id("id"), visit.query.number("round")
    try:
        story = await visit.control.why(message_id)
    except HostError as error:
        raise BadRequest(sentence(error), 404) from None
    # If no message has the id, `why` takes it as a platform's id, or as words to search for.
    if story is None or story.id != message_id:
        raise BadRequest("There is no such message. It may have been forgotten.", 404)
    try:
        view = await visit.control.context(story.id, round=round)
    except HostError as error:
        return {"story": story, "view": None, "no_context": sentence(error)}
    return {"story": story, **_describe(view, visit)}


async def show_context_now(visit: Visit) -> Values:
    place = visit.query.place()
    try:
        view = await visit.control.context_now(place)
    except HostError as error:
        return {"place": place, "view": None, "no_context": sentence(error)}
    return {"place": place, **_describe(view, visit)}


def _describe(view: ContextView, visit: Visit) -> Values:
    sizes = {label: getattr(view.tokens, name) for name, label in PARTS.items()}
    total, before, parts = sum(sizes.values()) or 1, 0, []
    for label, tokens in sizes.items():
        parts.append(Part(label, tokens, before / total, tokens / total))
        before += tokens
    # The first page has the end of the request, which is what the model was answering.
    blocks = [(message.role, block) for message in view.messages for block in message.content]
    return {"view": view, "parts": parts, "blocks": paged(blocks[::-1], visit.query, 30)}
