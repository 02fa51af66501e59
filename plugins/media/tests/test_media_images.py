"""What the model is shown of an image."""

import random
import struct
import zlib
from base64 import b64decode

import pytest
from PIL import ExifTags, ImageCms
from PIL import Image as Picture

from host_core import Image

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def is_near(picture, point, colour):
    found = picture.convert("RGB").getpixel(point)
    return all(abs(a - b) < 12 for a, b in zip(found, colour, strict=True))


def noise(size):
    return Picture.frombytes("RGB", size, random.Random(1).randbytes(size[0] * size[1] * 3))


def png_that_claims(files, width, height):
    content = files.saved(Picture.new("RGBA", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


async def test_a_small_image_keeps_its_bytes_and_gets_its_true_type(agent, files):
    block = files.image(files.saved(Picture.new("RGBA", (40, 30)), "PNG"), "image/jpeg")
    await agent.gets(block)
    assert agent.images == [Image("image/png", block["data"])]


async def test_a_photo_is_scaled_and_turned_and_loses_its_metadata(agent, files):
    photo, exif = Picture.new("RGB", (2000, 1000), BLUE), Picture.Exif()
    photo.paste(RED, (0, 0, 1000, 1000))
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "a secret"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    content = files.saved(photo, "JPEG", exif=exif, comment="a secret", icc_profile=profile)
    await agent.gets(files.resource(content, "application/octet-stream"))
    [image] = agent.images
    shown = files.opened(image)
    assert (image.mime_type, shown.size) == ("image/jpeg", (784, 1568))
    assert is_near(shown, (400, 100), RED) and is_near(shown, (400, 1400), BLUE)
    assert b"a secret" not in b64decode(image.data)
    assert not shown.getexif() and "icc_profile" not in shown.info


@pytest.mark.slow
async def test_an_image_that_does_not_compress_is_made_smaller_until_it_fits(agent, files):
    await agent.start(max_image_bytes=10_000)
    await agent.gets(files.image(files.saved(noise((400, 300)), "PNG")))
    assert 5_000 < len(b64decode(agent.images[0].data)) <= 10_000


@pytest.mark.slow
async def test_an_animation_becomes_its_first_frame(agent, files):
    first, second = (Picture.new("RGB", (20, 20), colour) for colour in (RED, BLUE))
    content = files.saved(first, "GIF", save_all=True, append_images=[second])
    assert "Only the first is shown" in await agent.gets(files.image(content, "image/gif"))
    shown = files.opened(agent.images[0])
    assert shown.n_frames == 1 and is_near(shown, (5, 5), RED)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        ("RGB", RED, "BMP", RED),
        ("RGB", RED, "TIFF", RED),
        ("RGB", RED, "WEBP", RED),
        ("RGB", RED, "AVIF", RED),
        ("RGB", RED, "JPEG2000", RED),
        ("P", RED, "GIF", RED),
        ("1", 1, "TIFF", WHITE),
        ("CMYK", (0, 255, 255, 0), "JPEG", RED),
        ("LAB", (255, 128, 128), "TIFF", WHITE),
        ("I;16", 32768, "PNG", (128, 128, 128)),
        ("I;16B", 32768, "TIFF", (128, 128, 128)),
        ("F", 0.5, "TIFF", (128, 128, 128)),
        ("RGBA", (0, 0, 0, 0), "PNG", WHITE),
        ("LA", (0, 128), "PNG", (128, 128, 128)),
    ],
)
async def test_other_formats_keep_their_colours(agent, files, mode, colour, format, expected):
    await agent.start(max_image_side=64)
    await agent.gets(files.image(files.saved(Picture.new(mode, (128, 64), colour), format)))
    shown = files.opened(agent.images[0])
    assert shown.format in ("PNG", "JPEG") and shown.mode in ("L", "RGB")
    assert shown.size == (64, 32) and is_near(shown, (9, 9), expected)


@pytest.mark.slow
async def test_a_white_drawing_on_a_transparent_palette_stays_visible(agent, files):
    drawing = Picture.new("P", (2000, 100), 0)
    drawing.putpalette([0, 0, 0, *WHITE])
    drawing.paste(1, (0, 0, 1000, 100))
    await agent.gets(files.image(files.saved(drawing, "PNG", transparency=0)))
    shown = files.opened(agent.images[0])
    assert is_near(shown, (9, 9), WHITE) and is_near(shown, (1500, 9), (48, 48, 48))


async def test_a_note_replaces_a_truncated_image_and_one_with_too_many_pixels(agent, files):
    truncated = files.saved(noise((60, 60)), "JPEG")[:1500]
    seen = await agent.gets(*map(files.image, (truncated, png_that_claims(files, 50_000, 50_000))))
    assert "image cannot be shown, because it is damaged." in seen
    assert "more than 120,000,000 pixels" in seen
    assert not agent.images


@pytest.mark.slow
async def test_a_note_replaces_what_is_not_an_image(agent, files):
    seen = await agent.gets(
        files.image(b""),
        files.image(b"") | {"data": "not base64 \u00e9!"},
        files.image(b"<svg xmlns='http://www.w3.org/2000/svg'/>", "image/svg+xml"),
        files.image(files.saved(Picture.new("RGB", (8, 8)), "EPS")),
    )
    assert "it is empty" in seen and "not valid base64" in seen
    assert seen.count("in a format that is not supported") == 2
    assert not agent.images


@pytest.mark.slow
async def test_an_image_that_needs_too_much_memory_gets_a_note(agent, files):
    await agent.start(max_memory_mb=128)
    seen = await agent.gets(files.image(png_that_claims(files, 10_000, 10_000)))
    assert "needs more than 128 MB of memory" in seen and not agent.images


async def test_an_image_that_takes_too_long_does_not_reach_the_model(agent, files):
    await agent.start(timeout_seconds=0.001)
    seen = await agent.gets(files.image(files.saved(noise((600, 600)), "BMP")))
    assert "took more than 0.001 s" in seen and not agent.images


@pytest.mark.slow
@pytest.mark.parametrize("plugins", [["media"], []], ids=["with", "without"])
@pytest.mark.parametrize("tokens", [100_000, 200_000])
async def test_five_large_photos_leave_room_for_the_conversation(agent, files, plugins, tokens):
    photo = noise((500, 375)).resize((4000, 3000), Picture.Resampling.BICUBIC)
    content = files.saved(photo, "JPEG", quality=83)
    assert 2_900_000 < len(content) < 3_300_000
    await agent.rig.start(agent.chat, plugins=plugins, model={"context_tokens": tokens})
    await agent.rig.turn(agent.chat, "a", "Noted.", text="The door code is 4711.")
    for _ in range(5):
        seen = await agent.gets(files.image(content, "image/jpeg"))
    size = len(seen.encode()) + sum(len(image.data) for image in agent.images)
    print(f"{len(content):,} bytes each: {len(agent.images)} images and {size:,} bytes are sent")
    print("The first message is", "kept" if "4711" in seen else "gone")
    if plugins:
        assert len(agent.images) == 5 and size < 1_700_000
        assert "The door code is 4711." in seen and not agent.rig.model.summaries
    else:
        assert len(agent.images) < 5 or size > 16_000_000
