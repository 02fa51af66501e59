"""What the model reads of a post that it asked for."""

from host_core import Delivery, ToolError


def receipt(delivery: Delivery) -> str:
    """It is an error unless the words are posted, or will be."""
    kept = f" They are kept as draft {delivery.draft_id}." if delivery.draft_id else ""
    match delivery.outcome:
        case "failed" | "unconfirmed" if delivery.partial and delivery.draft_id:
            fate = "were not posted" if delivery.outcome == "failed" else "may not have been"
            raise ToolError(
                f"Only the first words were posted. The rest {fate}: {delivery.reason}.{kept}"
            )
        case "queued":
            return f"Queued for {delivery.place}, since {delivery.reason}. Do not send it again."
        case "failed":
            raise ToolError(f"Nothing was posted: {delivery.reason}.{kept}")
        case "repeated":
            raise ToolError(f"Not sent again: {delivery.reason}.{kept}")
        case "unconfirmed":
            raise ToolError(
                f"Unconfirmed; the words may have been posted: {delivery.reason}.{kept}"
            )
    where = delivery.place.destination if delivery.placed_by_server else delivery.place
    return (
        f"{'Only part was posted' if delivery.partial else 'Posted'} to {where}"
        + (", placed by the server" if delivery.placed_by_server else "")
        + (f", as message {delivery.message_id!r}." if delivery.message_id else ".")
    )
