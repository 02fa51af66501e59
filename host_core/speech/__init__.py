"""The one path from the agent's words to a channel.

`routing` decides where prose goes, and `places` resolves the targets that it names. `delivery`
takes any words from there: `rules` screens them, `record` stores each step, and `sending` makes the
request. Words whose server is away wait in the `outbox`. `splitting` cuts long words, and `stream`
mirrors what was published to servers that ask for it. `alerts` posts the host's own reports.
"""
