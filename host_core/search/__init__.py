"""Makes the message log searchable, and implements `History`.

`entries` renders a stored message into entries, one for each place where its words went. `indexer`
decides when, and `index` stores them. `queries` finds entries, `matching` says what counts as a
match, and `history` is the async interface that plugins and the command use. `terms` and `ranking`
find the entries that best answer a question.
"""
