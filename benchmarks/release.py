"""The first release's package, from this clone's history, for the benchmarks that race it."""

import shutil
import subprocess
from pathlib import Path

from benchmarks import report

RELEASE = "b56cfcb"
VERSIONS = [RELEASE, "now"]


def code_of(version: str, scratch: Path) -> Path:
    """A folder that holds that version's package."""
    if version != RELEASE:
        return report.ROOT
    archive = scratch / "release.tar"
    git = ["git", "archive", "--output", str(archive), RELEASE, "jaxrl_book"]
    if subprocess.run(git, cwd=report.ROOT).returncode:
        raise SystemExit(f"this benchmark needs a git clone whose history has {RELEASE}")
    shutil.unpack_archive(archive, scratch)
    return scratch
