"""Changes the stored past: imports messages, converts their files, and forgets them.

`importing` and `conversion` add. `erasing` is the transaction that forgets, and `copies` finds the
forgotten words in other texts. `forgetting` runs that, and then cleans plugins' data and the files.
"""
