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
