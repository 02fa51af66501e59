"""The tool `history--semantic_search`."""

import json
from collections.abc import Mapping
from typing import Any

from host_core import PluginContext, Round, Tool, ToolError
from mcpl_host_semantic.arguments import SCHEMA, parsed
from mcpl_host_semantic.embedding.embedder import Unavailable
from mcpl_host_semantic.service import Answer, Service

DESCRIPTION = (
    "Searches all you heard and said, and your summaries, by meaning. A score of 0.6 is strong, "
    "0.3 related, under 0.2 noise. Pass a hit's id to history--extract as aroundId to read more."
)


def search_tool(context: PluginContext, service: Service) -> Tool:
    async def run(arguments: Mapping[str, Any], round: Round) -> str:
        query, selection = await parsed(arguments, context.history)
        try:
            answer = await service.search(query, selection)
        except Unavailable as error:
            raise ToolError(
                f"Nothing was searched. Search by meaning is unavailable: {error}. "
                "Use history--search for now."
            ) from None
        count = len(answer.hits)
        while not round.fits(text := _as_json(answer, count)) and count:
            count -= 1
        return text

    return Tool(
        name="history--semantic_search", description=DESCRIPTION, input_schema=SCHEMA, run=run
    )


def _as_json(answer: Answer, count: int) -> str:
    hits = [
        {**hit.shown, "score": round(hit.score, 3), "snippet": hit.snippet}
        for hit in answer.hits[:count]
    ]
    index = {
        "indexed": answer.counts.entries,
        "behind": answer.behind,
        "lastError": answer.last_error,
    }
    if rejected := answer.counts.rejected_passages:
        index["rejectedPassages"] = rejected
    cut = {"leftOutToFit": len(answer.hits) - count} if count < len(answer.hits) else {}
    return json.dumps({"hits": hits, **cut, "index": index}, ensure_ascii=False)
