"""From a stored message to a finished turn: waking, scheduling, and the round loop."""
