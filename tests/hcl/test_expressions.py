"""Operators, templates and functions, held against answers recorded from Nomad."""

import re

import pytest

from meshplan_server.hcl import HclError, functions
from tests.hcl.reading import value_of
from tests.hcl.recorded import ANSWERS

VALUES = [(expression, answer) for expression, answer in ANSWERS if answer != "error"]
ERRORS = [expression for expression, answer in ANSWERS if answer == "error"]


@pytest.mark.parametrize(("expression", "answer"), VALUES, ids=[e[:50] for e, _ in VALUES])
def test_gives_what_nomad_gives(expression, answer):
    assert value_of(f"jsonencode({expression})") == answer


@pytest.mark.parametrize("expression", ERRORS)
def test_refuses_what_nomad_refuses(expression):
    with pytest.raises(HclError) as caught:
        value_of(f"jsonencode({expression})")
    assert caught.value.problem.at is not None
    assert caught.value.problem.code != "limit-exceeded"


def test_every_function_exists_and_has_a_recorded_answer():
    assert all(functions.find(name) for name in functions.names())
    assert len([*functions.names(), "try", "can", "convert"]) == 83
    called = {name for expression, _ in VALUES for name in re.findall(r"(\w+)\(", expression)}
    # These need a file or a key, and have tests of their own.
    assert set(functions.names()) - called == {
        "file",
        "filebase64",
        "fileexists",
        "fileset",
        "rsadecrypt",
    }
