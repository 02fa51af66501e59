"""What the screens' functions are given, and what they return."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypeAlias

from attrs import frozen

from host_core import Control, Delivery, PluginContext, Status
from mcpl_host_console.directory import Directory
from mcpl_host_console.parameters import Parameters


@frozen(kw_only=True)
class _Request:
    context: PluginContext
    query: Parameters

    @property
    def control(self) -> Control:
        return self.context.control


@frozen(kw_only=True)
class Visit(_Request):
    """One request for a page, with the status and the rooms that every page shows something of."""

    status: Status
    directory: Directory


@frozen(kw_only=True)
class Submission(_Request):
    """One posted form. Its `query` has the ids of what it acts on."""

    form: Parameters


@frozen
class Notice:
    """What an action did. `unsent` is text to put back into its form."""

    text: str
    tone: Literal["good", "warn", "bad"] = "good"
    unsent: str = ""


Values: TypeAlias = Mapping[str, Any]
Screen: TypeAlias = Callable[[Visit], Awaitable[Values]]
Action: TypeAlias = Callable[[Submission], Awaitable[Notice]]


def sentence(message: object) -> str:
    """Turns one of the host's messages, which are written to follow "Error:", into a sentence."""
    text = str(message).strip()
    first, *_ = text.split(" ", 1)
    text = text[:1].upper() + text[1:] if first.isalpha() else text
    return text if text.endswith((".", "?", "!")) or not text else f"{text}."


def notice_of(delivery: Delivery) -> Notice:
    """Says what became of words that the operator posted."""
    if delivery.outcome == "delivered":
        return Notice("The words were posted.")
    what = {
        "queued": "are in the outbox, and the host will post them when it can",
        "failed": "were not posted",
        "unconfirmed": "may or may not have been posted, so look at the room before you try again",
        "repeated": "were not sent again",
    }[delivery.outcome]
    subject = "Only a part was posted. The other words" if delivery.partial else "The words"
    draft = "They are kept as a draft in the inbox." if delivery.draft_id else ""
    text = " ".join(filter(None, (f"{subject} {what}.", sentence(delivery.reason), draft)))
    return Notice(text, "bad" if delivery.outcome == "failed" else "warn")
