"""Decides what a turn may do, by the people who woke it, and asks the owner where it must.

`people` knows the groups, and `rules` applies the operator's rules. `permissions` is what the
dispatcher and the sender call. `approvals` follows a request from state to state, and `chat` shows
it to the owner and reads the answer. `turns/approved.py` makes the approved calls.
"""
