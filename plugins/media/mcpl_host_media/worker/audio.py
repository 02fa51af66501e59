"""Transcribes audio through an OpenAI-compatible endpoint.

An endpoint's error can quote all or part of the API key, so no `Problem` repeats what it said.
"""

import time
from collections.abc import Callable, Iterator

import httpx2

from mcpl_host_media.formats import audio_format
from mcpl_host_media.worker import Problem, Record
from mcpl_host_media.worker.text import tidy

_TEMPORARY = (429, 500, 502, 503, 504)
_LONGEST_PAUSE_SECONDS = 5
_HINTS = {
    400: "the audio may be damaged, or the model or language may be wrong",
    401: "api_key may be wrong",
    403: "api_key may be wrong",
    404: "base_url or model may be wrong",
    413: "the audio is too large for it",
    415: "it does not take this format",
    429: "its rate limit or quota is used up",
}


def convert(
    content: bytes,
    *,
    base_url: str,
    model: str,
    api_key: str,
    language: str | None,
    max_characters: int,
) -> Iterator[Record]:
    """Yields one record with the `text`, and with why it is `cut`, if it is."""
    # Only real audio is sent. An endpoint that was given a playlist might fetch its addresses.
    if (found := audio_format(content)) is None:
        raise Problem("it is damaged, or in a format that is not supported")
    extension, mime_type = found
    fields = {"model": model, "response_format": "json"}
    if language:
        fields["language"] = language
    key = api_key.strip()

    def post() -> httpx2.Response:
        try:
            return httpx2.post(
                f"{base_url.rstrip('/')}/audio/transcriptions",
                headers={"Authorization": f"Bearer {key}"} if key else {},
                data=fields,
                # Endpoints take the format from the extension.
                files={"file": (f"audio.{extension}", content, mime_type)},
                follow_redirects=False,
                timeout=None,  # The host kills this process when its time is up.
            )
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError, ValueError) as error:
            raise Problem(f"the endpoint did not answer ({type(error).__name__})") from None

    text = tidy(_text_in(_with_one_retry(post)))
    record = {"text": text[:max_characters]}
    if len(text) > max_characters:
        record["cut"] = f"the limit is {max_characters:,} characters"
    yield record


def _with_one_retry(post: Callable[[], httpx2.Response]) -> httpx2.Response:
    response = post()
    if response.status_code not in _TEMPORARY:
        return response
    asked = response.headers.get("Retry-After", "")
    pause = int(asked) if asked.isdecimal() else 1
    if pause > _LONGEST_PAUSE_SECONDS:
        return response
    time.sleep(pause)
    return post()


def _text_in(response: httpx2.Response) -> str:
    if not response.is_success:
        status = response.status_code
        hint = f" ({_HINTS[status]})" if status in _HINTS else ""
        raise Problem(f"the endpoint answered {status}{hint}")
    try:
        text = response.json()["text"]
    except (ValueError, LookupError, TypeError):
        text = None
    if not isinstance(text, str):
        raise Problem("the endpoint's answer has no transcript")
    return text
