"""What the plugin leaves alone, its settings, and what it costs the host."""

import subprocess
import sys

import pytest

from host_core import ConfigError
from host_core.testing import check_plugin


def test_it_conforms():
    check_plugin("media")


async def test_links_and_withheld_files_are_left_alone(agent, files, endpoint):
    await agent.start(transcription=endpoint.settings)
    withheld = {"disposition": "never"}
    inner = files.resource(files.pdf("confidential"))
    inner["resource"] |= withheld
    blocks = [
        {"type": "resource_link", "uri": f"{endpoint.url}/a.pdf", "mimeType": "application/pdf"},
        {"type": "image", "uri": f"{endpoint.url}/a.png", "mimeType": "image/png"},
        {"type": "audio", "uri": f"{endpoint.url}/a.ogg", "mimeType": "audio/ogg"},
        files.resource(files.OGG, "video/ogg"),
        files.resource(b"PK\3\4", "application/zip"),
        files.resource(files.pdf("confidential")) | withheld,
        files.audio() | withheld,
        inner,
    ]
    seen = await agent.gets(*blocks)
    assert seen.count("[attachment: ") == len(blocks)
    assert "confidential" not in seen and not endpoint.requests
    assert not (agent.rig.folder / "data" / "plugins" / "media").exists()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"max_image_side": 0}, "max_image_side"),
        ({"transcription": {"base_url": "http://127.0.0.1/v1"}}, "model"),
        ({"transcription": {"base_url": "http://a:b@127.0.0.1/v1", "model": "m"}}, "base_url"),
    ],
)
async def test_a_mistake_in_the_settings_is_named(agent, settings, named):
    with pytest.raises(ConfigError, match=named):
        await agent.start(**settings)


@pytest.mark.slow
def test_the_host_imports_none_of_the_libraries():
    program = "import sys; from mcpl_host_media import MediaPlugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"PIL", "pypdf", "httpx2"} & set(modules)
