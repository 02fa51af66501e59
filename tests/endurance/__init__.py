"""Endurance tests, which run a real `mcpl-host run` and then audit what it did.

`make crash` kills and stops the host repeatedly, under traffic and through outages of the model,
while an operator pauses, reloads and wakes the agent, and an owner answers strangers' requests for
approval.

`make soak` keeps one host busy for a long time and looks for leaks.

Both run four turns at once in several circles, and check what each request to the model held.
"""
