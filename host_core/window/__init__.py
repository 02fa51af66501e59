"""What the model is shown of the log: always within its context, and the same from one request to
the next but for its end, until the oldest stretch folds into a summary.
"""
