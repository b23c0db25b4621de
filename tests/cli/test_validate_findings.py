import json

import pytest

from tests.findings.test_preexisting import BROKEN, DOUBTFUL, UNKNOWN, in_place


@pytest.mark.parametrize(
    ("text", "flags", "code"),
    [
        (BROKEN, "", 1),
        (BROKEN, "--fail-on never", 0),
        (DOUBTFUL, "", 0),
        (DOUBTFUL, "--fail-on warning", 1),
        ('job "a" {', "--fail-on never", 2),
    ],
)
def test_validate_fails_on_an_error_unless_told_otherwise(shell, text, flags, code):
    shell.write({"a": text})
    done = shell.run(f"validate a {flags}")
    assert (done.code, UNKNOWN in done.out) == (code, code != 2)


def test_every_format_has_them(shell):
    shell.write({"a": BROKEN})
    assert json.loads(shell.run("validate a --format json").out)["findings"][0]["code"] == UNKNOWN
    [run] = json.loads(shell.run("validate a --format sarif").out)["runs"]
    assert [result["ruleId"] for result in run["results"]] == [UNKNOWN]


def test_they_can_be_suppressed(shell):
    shell.write({"a": BROKEN, "meshplan.toml": f'[[suppress]]\ncode = "{UNKNOWN}"\nreason = "ok"'})
    assert shell.run("validate a --fail-on error").code == 0


def test_an_old_finding_trips_no_gate(shell):
    shell.write({"a": DOUBTFUL, "b": in_place(DOUBTFUL)})
    assert shell.run("plan a b --fail-on warning").code == 0
    assert shell.run("plan --new b --fail-on warning").code == 1
