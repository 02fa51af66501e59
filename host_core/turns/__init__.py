"""From a stored message to a finished turn.

The `inbox` stores a message and queues its conversation, and the `buffer` keeps it if the disk is
full. The `scheduler` picks the next conversation. A `turn` then runs rounds: it asks a `model`,
routes the reply's prose, and calls its `tools`. `failover` picks that model and deals with outages,
during which `outage_reply` tells people that they must wait. `limits` bounds turns and tokens, and
`presence` tells servers that the agent is working.
"""
