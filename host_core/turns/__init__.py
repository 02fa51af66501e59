"""From a stored message to a finished turn.

The `inbox` stores a message and queues its conversation. The `scheduler` picks the next
conversation. A `turn` then runs rounds: it asks the `model`, routes the reply's prose, and calls
its `tools`. `limits` bounds turns and tokens, and `presence` tells servers that the agent is
working.
"""
