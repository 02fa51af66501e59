"""Fixtures that pytest loads wherever mcpl-host is installed. They need anyio's pytest plugin."""

from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from host_core.testing import Rig, ScriptedModel, StandInServer, channel


@pytest.fixture
def scripted_model() -> ScriptedModel:
    """A model with an empty script. `mcpl_rig` uses this same object."""
    return ScriptedModel()


@pytest.fixture
def stand_in_server() -> StandInServer:
    """A server named `chat`, with the channels `a` and `b` and the tool `read`."""
    return StandInServer("chat", [channel("a"), channel("b")], tools={"read": "contents"})


@pytest.fixture
async def mcpl_rig(tmp_path: Path, scripted_model: ScriptedModel) -> AsyncIterator[Rig]:
    """A rig in a temporary folder. The test starts its host, and the fixture stops it."""
    async with Rig(tmp_path, scripted_model) as rig:
        yield rig
