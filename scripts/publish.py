"""Write the list of published files: `make published`. Also the hook that fills a wheel by it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # A wheel is built where tfrkit is not installed.

from tfrkit._util.atomic_save import save_bytes  # noqa: E402
from tfrkit.tools.workshop.published import LIST, published_files  # noqa: E402


class PublishedFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._copies = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        for number, (name, content) in enumerate(published_files().items()):
            copy = Path(self._copies.name, str(number))
            copy.write_bytes(content)
            build_data["force_include"][str(copy)] = f"tfrkit/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._copies.cleanup()


def staged_files() -> dict[str, str | None]:
    """Git's hash of each file in its index. Pages change often, so they have only their names."""
    command = ["git", "ls-files", "--stage", "-z", "data_samples", "docs", "notebooks"]
    files = {}
    for line in subprocess.check_output(command, cwd=ROOT, encoding="utf-8").split("\0")[:-1]:
        _, blob, _, name = line.split(maxsplit=3)
        if name != LIST:
            files[name] = None if name.endswith((".md", ".png")) else blob
    return files


if __name__ == "__main__":
    save_bytes(ROOT / LIST, [f"{json.dumps(staged_files(), indent=1)}\n".encode()])
