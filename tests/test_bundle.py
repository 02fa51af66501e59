"""One command installs the host with its usual plugins, and takes none of them from an index."""

import json
import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import distributions
from pathlib import Path

import pytest

pytestmark = [pytest.mark.installs, pytest.mark.timeout(900)]

ROOT = Path(__file__).parent.parent
PLUGINS = {each.parent.name for each in ROOT.glob("plugins/*/pyproject.toml")}
USUAL = PLUGINS - {"scripts", "semantic"}
PACKAGES = {"mcpl-host", "mcpl-host-bundle", *(f"mcpl-host-{each}" for each in USUAL)}


def run(*command, cwd):
    clean = {key: value for key, value in os.environ.items() if not key.startswith(("PYT", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A git repository with the project's files as they are now. Its path has a space."""
    copy = tmp_path / "a clone"
    for folder in "bundle", "host_core", "plugins", "send_tool_specs":
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in "pyproject.toml", "README.md":
        shutil.copy(ROOT / file, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    run("git", *author, "commit", "--no-gpg-sign", "-m", "Add everything", cwd=copy)
    return copy


def install(installer, environment, *arguments):
    """Installs into a new environment, with a cache that only this test uses. Returns the log."""
    venv.create(environment, symlinks=True)
    python, cache = environment / "bin" / "python", environment.parent / "cache"
    command = {
        "pip": ["pip", "--python", python, "install", "--no-compile"],
        "uv": ["uv", "pip", "install", "--python", python],
    }[installer]
    return run(sys.executable, "-m", *command, "--cache-dir", cache, *arguments, cwd=python.parent)


def origins(environment):
    """Checks that the environment works, and returns where each of our packages came from."""
    program = environment / "bin" / "mcpl-host"
    assert "Wrote mcpl-host.toml" in run(program, "init", cwd=environment)
    assert json.loads(run(program, "schedule", "list", "--json", cwd=environment)) == []

    [site] = environment.glob("lib/*/site-packages")
    ours = [each for each in distributions(path=[str(site)]) if each.name.startswith("mcpl-host")]
    assert {each.name for each in ours} == PACKAGES
    assert {point.name for each in ours for point in each.entry_points} >= USUAL
    # A package from an index has no such file.
    return [json.loads(each.read_text("direct_url.json")) for each in ours]


@pytest.mark.parametrize(("installer", "options"), [("pip", []), ("uv", ["--no-editable"])])
def test_from_a_path_that_is_then_deleted(repository, tmp_path, installer, options):
    install(installer, tmp_path / "venv", *options, repository / "bundle")
    shutil.rmtree(repository)
    assert all(each["url"].startswith(repository.as_uri()) for each in origins(tmp_path / "venv"))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_from_a_git_url_and_again_from_the_cache(repository, tmp_path, installer):
    commit = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    url = f"git+{repository.as_uri()}@{commit}#subdirectory=bundle"
    if installer == "pip":  # It looks in its cache only if it is given the name.
        url = f"mcpl-host-bundle @ {url.replace('file://', 'file://localhost')}"
    for environment in tmp_path / "first", tmp_path / "second":
        log = install(installer, environment, url)
        assert {each["vcs_info"]["commit_id"] for each in origins(environment)} == {commit}
    assert installer == "uv" or "Using cached mcpl_host_bundle" in log
