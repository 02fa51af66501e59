"""Converts an image's colours to opaque 8-bit grey or sRGB."""

from contextlib import suppress
from io import BytesIO
from typing import cast

from PIL import Image, ImageStat

_LIGHT = 200
"""The mean brightness, out of 255, above which a drawing would be hard to see on white."""


def in_eight_bits(image: Image.Image) -> Image.Image:
    """Returns the image in a mode that scales smoothly: L, RGB, RGBA or CMYK."""
    if image.mode.startswith("I") or image.mode == "F":
        return _from_deep_grey(image)
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Maps 16-bit or 32-bit grey to 8 bits. A plain conversion would clip values over 255.

    Files often use only part of their range, so white is taken to be the smallest usual maximum
    that no pixel exceeds.
    """
    image = image.convert("F")
    low, high = cast(tuple[float, float], image.getextrema())
    low = min(low, 0)
    white = next((limit for limit in (1, 255, 4095, 65535) if high <= limit), high)
    scale = 255 / (white - low)
    return image.point(lambda value: value * scale - low * scale).convert("L")


def without_transparency(image: Image.Image) -> Image.Image:
    """Puts a transparent image on white or, if what it shows is light, on dark grey."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    is_light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > _LIGHT
    background = Image.new("RGB", image.size, "#303030" if is_light else "white")
    background.paste(image, mask=alpha)
    return background


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Applies the image's colour profile, if it has a usable one, since the result carries none."""
    if profile and image.mode != "L":
        with suppress(Exception):
            from PIL import ImageCms

            source, srgb = BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    return image.convert("RGB") if image.mode == "CMYK" else image
