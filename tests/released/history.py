"""The released commits: their sources, taken from git, and what was recorded from them."""

import json
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECORDED = Path(__file__).with_name("recorded")
SOURCES = ("client/python", "client/cli", "server")

FIRST = "e0ebcb2"
[LATEST] = re.findall(
    r"(?m)^Released commit: `?([0-9a-f]{7,40})`?$", (ROOT / "DEVELOPERS.md").read_text()
)
RELEASES = sorted({LATEST, *(folder.name for folder in RECORDED.iterdir())})


class NoHistoryError(Exception):
    pass


def recorded(commit, name):
    return [json.loads(line) for line in (RECORDED / commit / name).read_text().splitlines()]


def export_release(commit, folder):
    """Writes a release's sources into the folder, and returns their import paths."""
    try:
        command = ["git", "-C", ROOT, "archive", commit, *SOURCES]
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise NoHistoryError(f"git cannot give the released commit {commit} here") from None
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return [str(Path(folder, source)) for source in SOURCES]
