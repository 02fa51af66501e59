"""Changes the stored past: imports messages, converts their files, and forgets them.

`importing` and `conversion` add. `erasing` is the transaction that forgets. `copies` finds the
forgotten words in other texts, and `quotations` in other people's messages. `forgetting` then
cleans plugins' data and the files.
"""
