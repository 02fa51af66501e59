"""The header that the server puts before a person's words: whom they answer, and who they are."""

from attrs import evolve

from host_core import Inbound, Text


def without_speaker(message: Inbound) -> Inbound:
    """A name or a quotation can hold anything, so the header is rebuilt and compared whole."""
    if message.author is None:
        return message
    username = message.metadata.get("senderUsername")
    speaker = f"{message.author.name} (@{username})" if username else message.author.name
    content, context = list(message.content), reply_line(message)
    for at, block in enumerate(content):
        if isinstance(block, Text):
            if block.text.startswith(header := f"{context}{speaker}: "):
                content[at] = Text(context + block.text.removeprefix(header))
            break
    author = evolve(message.author, handle=f"@{username}" if username else "")
    return evolve(message, author=author, content=tuple(content))


def reply_line(message: Inbound) -> str:
    name, quoted = map(message.metadata.get, ("replyToAuthorName", "replyToContent"))
    if not (message.metadata.get("isReply") and (name or quoted)):
        return ""
    whom, what = f" {name}" if name else "", f': "{quoted}"' if quoted else ""
    return f"↳ in reply to{whom}{what}\n"
