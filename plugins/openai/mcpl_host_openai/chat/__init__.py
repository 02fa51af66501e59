"""Chat Completions, as other vendors' servers speak it."""

from mcpl_host_openai.chat.reply import read_reply
from mcpl_host_openai.chat.request import RULES, options_after, write_request
from mcpl_host_openai.dialect import Dialect

CHAT = Dialect(
    path="/chat/completions",
    rules=RULES,
    write_request=write_request,
    read_reply=read_reply,
    options_after=options_after,
)
