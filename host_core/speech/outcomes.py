"""What an answer to `channels/publish` proves (RFC-011, revision 7)."""

from collections.abc import Iterable, Mapping

from attrs import evolve

from host_core.values.places import Place
from host_core.values.speech import Delivery
from host_core.values.text import redacted
from host_core.wire.errors import RpcError

_REFUSED_BEFORE_POSTING = (-32017, -32023)


def classify(answer: object, place: Place, *, targeted: bool, secrets: Iterable[str]) -> Delivery:
    """A publish is `targeted` if its channel declared exact threads when it was sent.

    Only such a channel promises that a refusal posted nothing.
    """
    if isinstance(answer, RpcError):
        failed = targeted and answer.code in _REFUSED_BEFORE_POSTING
        reason = f"the server answered with the error {str(answer)[:300]!r}"
        return Delivery("failed" if failed else "unconfirmed", place, reason)

    result = answer if isinstance(answer, Mapping) else {}
    message_id, partial = result.get("messageId"), result.get("partial") is True
    said = f": {redacted(str(result['reason']), secrets)[:300]!r}" if result.get("reason") else ""
    unconfirmed = Delivery(
        "unconfirmed",
        place,
        f"the server did not confirm the post{said}",
        message_id=None if message_id is None else str(message_id),
        partial=partial,
    )
    if result.get("delivered") is True:
        if targeted and ("threadId" not in result or result["threadId"] != place.thread_id):
            return evolve(unconfirmed, reason="the server did not confirm the thread")
        return evolve(unconfirmed, outcome="delivered", reason="", placed_by_server=not targeted)
    if result.get("delivered") is False and targeted and message_id is None and not partial:
        return Delivery("failed", place, f"the server refused the post{said}")
    return unconfirmed
