"""The one path from the agent's words to a room.

`prose` routes what the model writes, and `sends` makes its calls of send tools. Both are screened
by the `ledger` and recorded by the `journal`. `poster` hands words to the `escort`, or to the
`outbox` if their server is away. Either has the `sender` take them part by part, and only the
`courier` publishes. `nudges` gives the model another round when its words reached nobody.
"""
