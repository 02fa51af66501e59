"""Builds the model's context from the message log.

The context always fits the model. Between folds it only grows at its end, so that a provider's
prompt cache keeps hitting. When it is nearly full, its oldest part is folded into a summary.

`builder` asks the model for a round. `budget` shares out the tokens, `layout` picks the messages,
`render` formats and clips them, `summaries` writes the summaries, and `prompts` has the wording.
`refusals` withholds a message that the model's API will not take. `notes` reads plugins' notes,
and `requests` records each request so that it can be shown again.
"""
