"""pytest loads these wherever mcpl-host is installed. Tests that use them run on anyio's plugin."""

from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from host_core.testing import Rig, ScriptedModel, StandInServer, channel


@pytest.fixture
def scripted_model() -> ScriptedModel:
    return ScriptedModel()


@pytest.fixture
def stand_in_server() -> StandInServer:
    """A server `chat` with the channels `a` and `b`, and the tool `read`."""
    return StandInServer("chat", [channel("a"), channel("b")], tools={"read": "contents"})


@pytest.fixture
async def mcpl_rig(tmp_path: Path, scripted_model: ScriptedModel) -> AsyncIterator[Rig]:
    async with Rig(tmp_path, scripted_model) as rig:
        yield rig
