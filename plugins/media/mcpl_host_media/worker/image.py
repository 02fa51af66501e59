"""Checks an image, and makes one that every model API takes, within the limits on its size."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO

from PIL import ExifTags, Image, UnidentifiedImageError

from mcpl_host_media.worker import Problem, Record
from mcpl_host_media.worker.colours import in_eight_bits, in_srgb, without_transparency

# Pillow's other formats are rare in a chat, and it reads some by running another program.
_READABLE = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "ICO", "JPEG2000", "PPM", "AVIF")
_SENDABLE = {"JPEG": "image/jpeg", "PNG": "image/png", "GIF": "image/gif", "WEBP": "image/webp"}
_SENDABLE_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_QUALITIES = (85, 72, 60)

_CORRECTIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What makes an image upright, for each EXIF orientation."""


def convert(content: bytes, *, max_side: int, max_bytes: int, max_pixels: int) -> Iterator[Record]:
    """Yields one record with the `mime_type` and `data`, and whether it `has_more_frames`."""
    Image.MAX_IMAGE_PIXELS = max_pixels
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    try:
        image: Image.Image = Image.open(BytesIO(content), formats=_READABLE)
        source, is_small = image.format or "", max(image.size) <= max_side
        # MPO is a camera's JPEG. Its other frames are previews and depth maps.
        is_photo = source in ("JPEG", "MPO")
        has_more_frames = not is_photo and getattr(image, "is_animated", False)
        # A JPEG can be decoded at a fraction of its size, which saves time and memory.
        image.draft(None, _size_within(image, max_side))
        image.load()
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Problem(f"it is too large: it has more than {max_pixels:,} pixels") from None
    except (UnidentifiedImageError, KeyError):  # An older Pillow raises KeyError for AVIF.
        raise Problem("it is damaged, or in a format that is not supported") from None

    correction = _correction(image)
    is_sendable = source in _SENDABLE and image.mode in _SENDABLE_MODES and not has_more_frames
    if is_sendable and is_small and len(content) <= max_bytes and correction is None:
        mime_type = _SENDABLE[source]
    else:
        profile = image.info.get("icc_profile")
        image = _scaled(in_eight_bits(image), max_side)
        image = in_srgb(without_transparency(image), profile)
        if correction is not None:
            image = image.transpose(correction)
        image.info = {}
        mime_type, content = _encoded(image, max_bytes, is_photo)
    data = b64encode(content).decode()
    yield {"mime_type": mime_type, "data": data, "has_more_frames": has_more_frames}


def _correction(image: Image.Image) -> Image.Transpose | None:
    try:
        return _CORRECTIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return None  # Damaged metadata is no reason to lose the picture.


def _size_within(image: Image.Image, side: int) -> tuple[int, int]:
    factor = min(1, side / max(image.size))
    return max(1, round(image.width * factor)), max(1, round(image.height * factor))


def _scaled(image: Image.Image, side: int) -> Image.Image:
    return image.resize(_size_within(image, side), Image.Resampling.LANCZOS, reducing_gap=3)


def _encoded(image: Image.Image, max_bytes: int, is_photo: bool) -> tuple[str, bytes]:
    """Returns the best encoding that fits. PNG keeps the text in a screenshot sharp."""
    if not is_photo and len(content := _saved(image, "PNG")) <= max_bytes:
        return "image/png", content
    smaller = image
    while True:
        for quality in _QUALITIES:
            if len(content := _saved(smaller, "JPEG", quality=quality)) <= max_bytes:
                return "image/jpeg", content
        # The number of bytes is roughly proportional to the area.
        factor = 0.95 * (max_bytes / len(content)) ** 0.5
        smaller = _scaled(image, int(max(smaller.size) * factor))


def _saved(image: Image.Image, format: str, **options: int) -> bytes:
    output = BytesIO()
    image.save(output, format, **options)
    return output.getvalue()
