"""Programs for the released Python clients run against today's server, with either client."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import meshplan
from tests.released.history import RELEASES, NoHistoryError, export_release
from tests.released.setting import PATIENCE

pytestmark = pytest.mark.parametrize("commit", RELEASES)


def run_caller(site, commit, client_folder, *other_folders):
    program = Path(__file__).with_name(f"caller_{commit}.py")
    done = subprocess.run(
        [sys.executable, program, site.addresses["secure"], site.addresses["server"]],
        cwd=site.folder,
        env=site.environment | {"PYTHONPATH": os.pathsep.join([client_folder, *other_folders])},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stdout.strip()) == (0, client_folder), done.stderr


def test_with_the_released_client(site, commit, tmp_path):
    try:
        folders = export_release(commit, tmp_path)
    except NoHistoryError as error:
        (pytest.fail if os.environ.get("MESHPLAN_NEEDS_HISTORY") else pytest.skip)(str(error))
    run_caller(site, commit, *folders)


def test_with_todays_client(site, commit):
    run_caller(site, commit, str(Path(meshplan.__file__).parents[1]))
