"""Embeds text through an OpenAI-compatible embeddings endpoint."""

from collections.abc import Sequence
from functools import partial

import httpx2

from mcpl_host_semantic.embedding import Rejected, Unavailable, run_detached
from mcpl_host_semantic.settings import Settings
from mcpl_host_semantic.vectors import pack

# One of the texts may be the cause of these statuses. Some servers answer 500 to a text that is
# too long, and a firewall answers 403 to one that it blocks.
_REJECTION_STATUSES = (400, 403, 413, 422, 500)
_MAX_EXPLANATION = 300


class EndpointEmbedder:
    """An `Embedder` that sends each batch in one request. Its errors never show the API key."""

    def __init__(self, base_url: str, settings: Settings) -> None:
        self._model = settings.model
        self._key = settings.api_key.strip()
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client = httpx2.Client(
            base_url=base_url, headers=headers, timeout=settings.timeout_seconds
        )

    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        return await run_detached(partial(self._embed, texts))

    def close(self) -> None:
        self._client.close()

    def _embed(self, texts: Sequence[str]) -> list[bytes]:
        try:
            response = self._client.post("embeddings", json={"model": self._model, "input": texts})
        except httpx2.HTTPError as error:
            reason = self._without_key(f"{type(error).__name__}: {error}")
            raise Unavailable(f"the endpoint did not answer ({reason})") from None
        if not response.is_success:
            failure = Rejected if response.status_code in _REJECTION_STATUSES else Unavailable
            raise failure(
                f"the endpoint answered {response.status_code}: {self._explanation(response)}"
            )
        try:
            by_index = {
                item.get("index", position): item["embedding"]
                for position, item in enumerate(response.json()["data"])
            }
            return [pack(by_index[index]) for index in range(len(texts))]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Rejected("the endpoint's answer is not one embedding for each text") from None

    def _explanation(self, response: httpx2.Response) -> str:
        """Returns the endpoint's reason for an error, in a form that is safe to show."""
        # These answers may quote part of the key, which `_without_key` would not find and remove.
        if response.status_code in (401, 403):
            return "check api_key"
        try:
            error = response.json()["error"]
            return self._without_key(error if isinstance(error, str) else error["message"])
        except (ValueError, LookupError, TypeError, AttributeError):
            return self._without_key(response.reason_phrase)

    def _without_key(self, text: str) -> str:
        return (text.replace(self._key, "[API key]") if self._key else text)[:_MAX_EXPLANATION]
