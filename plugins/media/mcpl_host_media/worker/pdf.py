"""Reads the text of a PDF, page by page."""

import logging
from collections.abc import Iterator
from io import BytesIO
from logging.handlers import BufferingHandler

from pypdf import PageObject, PdfReader, errors

from mcpl_host_media.worker import Problem, Record
from mcpl_host_media.worker.text import tidy


def convert(content: bytes, *, max_pages: int, max_characters: int) -> Iterator[Record]:
    """Yields the number of `pages`, then each `page`, and then why the text is `cut`, if it is."""
    try:
        # The reader tries the empty password, which opens a file that only restricts its use.
        pages = PdfReader(BytesIO(content)).pages
        total, left = len(pages), max_characters
        if not total:
            raise Problem("it is damaged or has no pages")
        yield {"pages": total}
        for number in range(1, min(total, max_pages) + 1):
            found = _text_of(pages[number - 1])
            text = found or ""
            yield {"page": number, "text": text[:left], "is_damaged": found is None}
            left -= len(text)
            if left < 0 or (left == 0 and number < total):
                yield {"cut": f"the limit is {max_characters:,} characters"}
                return
        if total > max_pages:
            yield {"cut": f"the limit on pages is {max_pages:,}"}
    except errors.FileNotDecryptedError:
        raise Problem("it is encrypted, and needs a password") from None
    except (errors.DependencyError, NotImplementedError):
        raise Problem("it is encrypted or encoded in a way that is not supported") from None
    except (errors.LimitReachedError, RecursionError):
        raise Problem("it is too large when unpacked, or its structure loops") from None


def _text_of(page: PageObject) -> str | None:
    """Returns a page's text, or None if the page is damaged and the next one is worth trying."""
    # For a stream that it cannot unpack, pypdf only logs a warning.
    logger, warnings = logging.getLogger("pypdf.filters"), BufferingHandler(capacity=10_000)
    logger.addHandler(warnings)
    try:
        return tidy(page.extract_text()) or (None if warnings.buffer else "")
    except (MemoryError, errors.DependencyError, errors.LimitReachedError):
        raise
    except Exception:
        return None
    finally:
        logger.removeHandler(warnings)
