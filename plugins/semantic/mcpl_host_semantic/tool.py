"""The tool `history--semantic_search`: its arguments and its answer."""

import json
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from attrs import field, frozen, validators

from host_core import HistoryScope, PluginContext, Round, Tool, ToolArguments, ToolError
from mcpl_host_semantic.embedding import Unavailable
from mcpl_host_semantic.selection import Hit, Selection
from mcpl_host_semantic.service import Answer, Service

DEFAULT_HITS = 10
MAX_HITS = 50

DESCRIPTION = (
    "Searches all you heard and said, and your summaries, by meaning. A score of 0.6 is strong, "
    "0.3 related, under 0.2 noise. Read more by id with history--read or history--extract."
)


def _unchecked(value: Any) -> Any:
    """Leaves an argument for `History.scope` to check, which also takes a number for an id."""
    return value


@frozen(kw_only=True)
class _Arguments(ToolArguments):
    """The arguments of `history--semantic_search`."""

    query: str
    limit: Annotated[int, f"Default {DEFAULT_HITS}, at most {MAX_HITS}."] = field(
        default=DEFAULT_HITS, validator=validators.ge(1)
    )
    from_: Annotated[str | None, "ISO 8601, as is `to`."] = field(
        default=None, converter=_unchecked
    )
    to: str | None = field(default=None, converter=_unchecked)
    channelId: str | None = field(default=None, converter=_unchecked)
    serverId: str | None = field(default=None, converter=_unchecked)
    kinds: Literal["both", "messages", "summaries"] = "both"
    level: Annotated[int | None, "Only summaries of this level."] = field(
        default=None, validator=validators.optional(validators.ge(1))
    )
    minScore: float | None = None

    def __attrs_post_init__(self) -> None:
        if self.minScore is not None and not -1 <= self.minScore <= 1:
            raise ValueError("minScore must be a number from -1 to 1")
        if self.level and self.kinds == "messages":
            raise ValueError("level is for summaries, so it cannot go with kinds: messages")
        for name, value in ("channelId", self.channelId), ("serverId", self.serverId):
            if self.summaries and value is not None:
                raise ValueError(f"{name} is for messages: leave it out, or else kinds and level")

    @property
    def summaries(self) -> bool | None:
        """True to search only summaries, false for only messages, and None for both."""
        if self.level:
            return True
        return None if self.kinds == "both" else self.kinds == "summaries"

    def selection(self, scope: HistoryScope) -> Selection:
        return Selection.within(
            scope,
            limit=min(self.limit, MAX_HITS),
            summaries=self.summaries,
            level=self.level,
            min_score=self.minScore,
        )


def search_tool(context: PluginContext, service: Service) -> Tool:
    async def run(arguments: Mapping[str, Any], round: Round) -> str:
        call = _Arguments.parse(arguments)
        selection = call.selection(await context.history.scope(arguments))
        began = time.monotonic()
        try:
            answer = await service.search(call.query, selection)
        except Unavailable as error:
            # An endpoint's error can quote the text that it failed on, from any circle.
            reason = f": {error}" if context.history.may_read() else ""
            raise ToolError(
                f"Nothing was searched. Search by meaning is unavailable{reason}. "
                "Use history--search for now."
            ) from None
        count, took = len(answer.hits), int((time.monotonic() - began) * 1000)
        # The worst hits are dropped until the answer fits, since clipping would break its JSON.
        while not round.fits(text := _as_json(answer, count, took)) and count:
            count -= 1
        if answer.hits and not count:
            raise ToolError("there is no room for an answer. Make fewer calls at once")
        return text

    return Tool(
        name="history--semantic_search",
        description=DESCRIPTION,
        input_schema=_Arguments.input_schema(),
        run=run,
    )


def _hit_fields(hit: Hit) -> dict[str, object]:
    stored_id, is_summary = hit.shown["id"], hit.shown["kind"] == "summary"
    return {
        **hit.shown,
        "id": f"{'sum' if is_summary else 'msg'}:{stored_id}",
        "messageId": None if is_summary else stored_id,
        "level": hit.shown.get("level"),
        "score": round(hit.score, 3),
        "snippet": hit.snippet,
    }


def _as_json(answer: Answer, count: int, milliseconds: int) -> str:
    """Returns the tool's result, with only the first `count` hits."""
    hits = list(map(_hit_fields, answer.hits[:count]))
    cut = {"leftOutToFit": len(answer.hits) - count} if count < len(answer.hits) else {}
    if answer.counts is None:  # The time is left out too, because hidden matches add to it.
        brief = {"hits": hits, **cut, "index": {"behind": answer.behind}}
        return json.dumps(brief, ensure_ascii=False)
    index = {
        "indexed": answer.counts.entries,
        "behind": answer.behind,
        "lastError": answer.last_error,
    }
    if rejected := answer.counts.rejected_passages:
        index["rejectedPassages"] = rejected
    return json.dumps(
        {"hits": hits, **cut, "index": index, "timingMs": milliseconds}, ensure_ascii=False
    )
