"""OpenAI's Responses API, used without storing anything on the server."""

from mcpl_host_openai.dialect import Dialect
from mcpl_host_openai.responses.reply import read_reply
from mcpl_host_openai.responses.request import RULES, options_after, write_request

RESPONSES = Dialect(
    path="/responses",
    rules=RULES,
    write_request=write_request,
    read_reply=read_reply,
    options_after=options_after,
)
