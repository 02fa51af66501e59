"""The converters for images, PDFs and audio."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import asdict

from host_core import Content, Converter, Image
from mcpl_host_media import wording
from mcpl_host_media.files import File, file_in
from mcpl_host_media.formats import Kind
from mcpl_host_media.process import run_worker
from mcpl_host_media.settings import Settings
from mcpl_host_media.worker import Record

log = logging.getLogger("mcpl_host.media")

# When the host's timeout ends a conversion, the host keeps the block. The plugin's own timeout
# comes this much earlier, so that a note replaces a file that could not be checked.
_GRACE_SECONDS = 10


def converters(settings: Settings) -> list[Converter]:
    """Returns a converter for each kind of file that the settings allow."""

    def converter(
        kind: Kind,
        to_blocks: Callable[[File, Sequence[Record]], list[Content]],
        options: Mapping[str, Any],
        seconds: float = settings.timeout_seconds,
    ) -> Converter:
        def accepts(block: Content) -> bool:
            file = file_in(block)
            return file is not None and file.kind == kind

        async def convert(block: Content) -> list[Content]:
            file = file_in(block)
            if file is None:
                return [block]
            records = await run_worker(
                file, options, seconds=seconds, memory_mb=settings.max_memory_mb
            )
            if problem := records[-1].get("problem"):
                log.warning("an attached file (%s) was not converted, because %s", kind, problem)
            return to_blocks(file, records)

        return Converter(
            name=kind, accepts=accepts, convert=convert, timeout_seconds=seconds + _GRACE_SECONDS
        )

    image_limits = {
        "max_side": settings.max_image_side,
        "max_bytes": settings.max_image_bytes,
        "max_pixels": settings.max_source_pixels,
    }
    text_limit = {"max_characters": settings.max_characters}
    found = [
        converter("image", _image, image_limits),
        converter("pdf", _pdf, text_limit | {"max_pages": settings.max_pages}),
    ]
    if endpoint := settings.transcription:
        options = asdict(endpoint) | text_limit
        found.append(converter("audio", _audio, options, options.pop("timeout_seconds")))
    return found


def _image(file: File, records: Sequence[Record]) -> list[Content]:
    result = records[-1]
    if problem := result.get("problem"):
        return [wording.failure(file, problem)]
    image = Image(result["mime_type"], result["data"])
    return [image, wording.first_frame_only(file)] if result["has_more_frames"] else [image]


def _pdf(file: File, records: Sequence[Record]) -> list[Content]:
    return [wording.document(file, records)]


def _audio(file: File, records: Sequence[Record]) -> list[Content]:
    result = records[-1]
    if problem := result.get("problem"):
        return [wording.failure(file, problem)]
    return [wording.transcript(file, result)]
