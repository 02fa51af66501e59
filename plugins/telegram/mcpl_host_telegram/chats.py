"""What a channel's id says about its chat."""

import re

from attrs import frozen

_CHANNEL_ID = re.compile(
    r"telegram:([^:]*):(?:saved|(dm|group|supergroup|channel):([0-9]{1,19}))",
)


@frozen
class Chat:
    """One account's view of a chat. The id of Saved Messages has no `peer_id`."""

    account: str
    kind: str
    peer_id: int | None = None

    @property
    def channel_id(self) -> str:
        peer = "" if self.peer_id is None else f":{self.peer_id}"
        return f"telegram:{self.account}:{self.kind}{peer}"

    @property
    def is_private(self) -> bool:
        return self.kind in ("dm", "saved")

    @property
    def may_have_topics(self) -> bool:
        """Any supergroup can become a forum, and older builds do not say when one has."""
        return self.kind == "supergroup"


def chat_of(channel_id: str) -> Chat | None:
    if (found := _CHANNEL_ID.fullmatch(channel_id)) is None:
        return None
    account, kind, peer_id = found.groups()
    return Chat(account, kind, int(peer_id)) if kind else Chat(account, "saved")
