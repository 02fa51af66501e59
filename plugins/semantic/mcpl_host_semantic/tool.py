"""The tool `history--semantic_search`."""

import json
import time
from collections.abc import Mapping
from typing import Any

from host_core import PluginContext, Round, Tool, ToolError
from mcpl_host_semantic.arguments import SCHEMA, parsed
from mcpl_host_semantic.embedding.embedder import Unavailable
from mcpl_host_semantic.index import Hit
from mcpl_host_semantic.service import Answer, Service

DESCRIPTION = (
    "Searches all you heard and said, and your summaries, by meaning. A score of 0.6 is strong, "
    "0.3 related, under 0.2 noise. Read more by id with history--read or history--extract."
)


def search_tool(context: PluginContext, service: Service) -> Tool:
    async def run(arguments: Mapping[str, Any], round: Round) -> str:
        query, selection = await parsed(arguments, context.history)
        began = time.monotonic()
        try:
            answer = await service.search(query, selection)
        except Unavailable as error:
            raise ToolError(
                f"Nothing was searched. Search by meaning is unavailable: {error}. "
                "Use history--search for now."
            ) from None
        count, took = len(answer.hits), int((time.monotonic() - began) * 1000)
        while not round.fits(text := _as_json(answer, count, took)) and count:
            count -= 1
        if answer.hits and not count:
            raise ToolError("there is no room for an answer. Make fewer calls at once")
        return text

    return Tool(
        name="history--semantic_search", description=DESCRIPTION, input_schema=SCHEMA, run=run
    )


def _row(hit: Hit) -> dict[str, object]:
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
    hits = list(map(_row, answer.hits[:count]))
    index = {
        "indexed": answer.counts.entries,
        "behind": answer.behind,
        "lastError": answer.last_error,
    }
    if rejected := answer.counts.rejected_passages:
        index["rejectedPassages"] = rejected
    cut = {"leftOutToFit": len(answer.hits) - count} if count < len(answer.hits) else {}
    return json.dumps(
        {"hits": hits, **cut, "index": index, "timingMs": milliseconds}, ensure_ascii=False
    )
