"""The default wake rules."""

from host_core import Inbound, WakeAction, hookimpl


@hookimpl
def mcpl_wake(message: Inbound) -> WakeAction:
    tags = message.tags
    from_a_bot = not tags.isdisjoint(("chat:from-bot", "chat:from-agent"))
    # Each bot's reply to the other's would otherwise wake it, for ever.
    bare_bot_reply = from_a_bot and "chat:reply" in tags and "chat:mention" not in tags
    overheard = not tags.isdisjoint(("chat:ambient", "chat:from-self"))
    return "never" if overheard or bare_bot_reply or message.is_amendment else "now"
