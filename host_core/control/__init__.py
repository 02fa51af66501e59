"""Implements `Control`, through which operators and plugins see and steer an agent.

`stored.py` does what needs only the store, and `live.py` adds what needs a running host.
`client.py` picks between the two, and reaches a host in another process through `socket.py`.
"""
