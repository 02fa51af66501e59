"""The default rules for which inbound messages wake the agent."""

from host_core import Inbound, WakeAction, hookimpl


@hookimpl
def mcpl_wake(message: Inbound) -> WakeAction:
    """Wakes the agent for any message, with four exceptions.

    They are ambient talk, the agent's own messages, amendments (reactions, edits and deletions),
    and a bot's reply that does not mention the agent.
    """
    tags = message.tags
    from_a_bot = not tags.isdisjoint(("chat:from-bot", "chat:from-agent"))
    # If a bot's reply were enough to wake the agent, two bots would answer each other for ever.
    bare_bot_reply = from_a_bot and "chat:reply" in tags and "chat:mention" not in tags
    overheard = not tags.isdisjoint(("chat:ambient", "chat:from-self"))
    return "never" if overheard or bare_bot_reply or message.is_amendment else "now"
