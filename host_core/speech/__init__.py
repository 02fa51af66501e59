"""The one path from the agent's words to a channel.

`routing` decides where prose goes. `delivery` takes any words from there: it has `rules` screen
them, has `record` store each step, and sends them through one of the `transports`. Words whose
server is away wait in the `outbox`. `splitting` cuts long words, and `stream` mirrors what was
published to servers that ask for it.
"""
