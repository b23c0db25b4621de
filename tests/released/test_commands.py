"""Released flags, exit codes, JSON fields, meshplan.toml and saved replies."""

import shutil

import pytest

from tests.released.commands import LINES, observe
from tests.released.history import RELEASES, recorded
from tests.released.promises import broken, promised

ANSWERS = {
    answer.pop("line"): answer
    for commit in RELEASES
    for answer in recorded(commit, "commands.jsonl")
}


@pytest.mark.parametrize("line", [line for commit in RELEASES for line in LINES[commit]])
def test_a_command_answers_as_released(site, line):
    if "--against" in line and not shutil.which("git"):
        pytest.skip("git is not installed")
    done = site.run(line)
    assert "Traceback" not in done.stderr
    seen, answer = observe(line, done), dict(ANSWERS[line])
    assert broken(answer.pop("reply", None), seen.pop("reply", None)) == []
    assert seen == answer, done.stderr


FINDING = {"code": "a-b", "severity": "SEVERITY_INFO", "message": "old words", "count": 2}


@pytest.mark.parametrize(
    ("findings", "is_kept"),
    [
        ([{"code": "new"}, FINDING | {"message": "new words", "more": 1}], True),
        ([], False),
        ([FINDING | {"code": "a-c"}], False),
        ([FINDING | {"severity": "SEVERITY_ERROR"}], False),
        ([FINDING | {"count": "2"}], False),
        ([FINDING | {"message": None}], False),
        (FINDING, False),
    ],
)
def test_only_wording_and_additions_are_free(findings, is_kept):
    assert (not broken(promised({"findings": [FINDING]}), {"findings": findings})) == is_kept
