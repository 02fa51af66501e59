import pytest

from host_core.testing import StandInServer, channel


@pytest.fixture
def rig(mcpl_rig):
    return mcpl_rig


@pytest.fixture
def chat():
    """`a` and `b` declare exact threads, and `old` does not."""
    channels = [channel("a", threads=True), channel("b", threads=True), channel("old")]
    tools = {"read": "contents", "send": lambda arguments: {"channelId": arguments.get("to")}}
    return StandInServer("chat", channels, tools=tools)


@pytest.fixture
def other():
    """A second server, whose channel has the same id as one of the first's."""
    return StandInServer("other", [channel("a", "#lobby", threads=True)], tools={"send": "sent"})


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a plugin out as pip would, for this process and its children. Returns its module."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")

    def install(name, source, distribution=None):
        module = distribution or f"{name}_{tmp_path.name}"
        (site / f"{module}.py").write_text(source)
        (info := site / f"{module}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[mcpl_host]\n{name} = {module}\n")
        return module

    return install
