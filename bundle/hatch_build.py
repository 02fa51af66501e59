"""Makes the bundle depend on the packages that are beside it in the repository.

None of them is on PyPI, where anyone could publish under their names. So each dependency is a
direct reference, which an installer never looks up in an index.
"""

import re
import subprocess
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

PIP_FOLDER = re.compile(r"pip-(req-build|install|wheel|download)-\w+")
"""The names of the temporary folders into which pip clones a git URL."""


class BundleHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        repository = Path(self.root).resolve().parent
        source = _cloned_from(repository) if _is_temporary_clone(repository) else None
        metadata["dependencies"] = [
            _requirement(repository, folder, source) for folder in self.config["folders"]
        ]


def _requirement(repository: Path, folder: str, source: str | None) -> str:
    project = repository / folder / "pyproject.toml"
    if not project.exists():
        raise FileNotFoundError(f"{project} is missing. Build the bundle inside its repository.")
    name = tomllib.loads(project.read_text(encoding="utf-8"))["project"]["name"]
    if source is None:
        return f"{name} @ {project.parent.as_uri()}"
    return f"{name} @ {source}" if folder == "." else f"{name} @ {source}#subdirectory={folder}"


def _is_temporary_clone(repository: Path) -> bool:
    """Says whether pip cloned the repository, and so will delete it.

    pip caches the bundle's wheel, so paths into such a clone would break the next installation.
    uv needs no such care, because it turns paths into its own clone back into git URLs.
    """
    names = repository.name, repository.parent.name
    return (repository / ".git").exists() and any(map(PIP_FOLDER.fullmatch, names))


def _cloned_from(repository: Path) -> str:
    """Returns the git URL of the very commit that is checked out."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=repository, text=True).strip()

    origin = git("config", "remote.origin.url").replace(" ", "%20")
    # Older versions of pip refuse a dependency whose git URL has no host.
    origin = re.sub("^file:///", "file://localhost/", origin)
    return f"git+{origin}@{git('rev-parse', 'HEAD')}"
