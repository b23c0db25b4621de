"""The benchmarks that take a size still run, and reach the answers they time. Nothing is timed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import shell
from tests.cli.shell import needs_git
from tests.masking.planting import value

__all__ = ["shell"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("audit 100", "\n        100 "),
        ("fleet 3", "\n     3        3 "),
        ("fit --nodes 5", "FIT_VERDICT_BLOCKS"),
    ],
)
def test_a_benchmark_runs_at_a_small_size(words, expected):
    command = [sys.executable, "-m", *f"benchmarks.{words}".split()]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert expected in done.stdout


@needs_git
def test_masked_changes_are_counted_in_each_way(shell):
    for word in ("walnut", "quince"):
        shell.commit({"a.nomad": value(word)})
    command = [sys.executable, "-m", "benchmarks.masking", str(Path.cwd())]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert re.findall(r"(\d+) of +1 changes", done.stdout) == ["0", "0", "1"]


JOB = """job "web" {
  group "web" {
    task "app" {
      driver = "docker"
      config {
        image = "web:1"
      }
      template {
        data        = file("page.html")
        destination = "local/page.html"
      }
    }
  }
}
"""


@needs_git
def test_a_replay_counts_the_commits_that_fail_or_warn_and_the_jobs_that_are_read(shell, tmp_path):
    unknown_name = JOB.replace("template {", "meta { tier = front }\ntemplate {")
    broken = JOB.replace('"web"', '"cache"').replace("driver", "drivr")
    for files in (
        {"web.nomad": JOB, "page.html": "one"},
        {"web.nomad": JOB.replace("web:1", "web:0")},  # is older than the last three
        {"page.html": "two"},
        {"web.nomad": unknown_name},
        {"README.md": JOB},  # touches no job
        {"cache.nomad": broken, "web.nomad": JOB},  # the warning is now of the old version
    ):
        shell.commit(files)
    details = tmp_path / "details.txt"
    options = ["--commits", "3", "--details", str(details), str(Path.cwd())]
    command = [sys.executable, "-m", "benchmarks.replay", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].split() == ["3", "1", "1", "0", "2", "1", "total"]
    written = details.read_text()
    assert re.findall(r"(?m)^## \w+ edit \[(.*)\]", written) == ["", "warn", "fail"]
    assert "drivr" in written
    assert written.endswith("not read\ncache.nomad\n")
