"""From a stored message to a finished turn.

The `inbox` stores a message and, if `waking` says so, queues its conversation. The `buffer` keeps
it if the disk is full. The `scheduler` picks the next conversation, and `beginning` stores its
turn. A `turn` then runs rounds: it asks a `model`, routes the reply's prose, and calls its `tools`.
`failover` picks that model and deals with outages, during which `outage_reply` tells people that
they must wait.

`corrections` deals with a model that makes no progress, and `interruptions` with a turn that was
cut short. `limits` bounds the number of turns, and `spending` their tokens and cost. `presence`
tells servers that the agent is working, and `approved` makes the calls that an owner has approved.
"""
