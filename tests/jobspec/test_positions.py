"""What the two decoders refuse, and where they say that it is."""

import json

import pytest

from tests import support
from tests.jobspec.jobs import api_json, errors, hcl


def only_error(text):
    [error] = errors(support.parse(text))
    return error


@pytest.mark.parametrize(
    ("inserted", "code", "line", "column", "says"),
    [
        ({"group": "cuont = 2"}, "unknown-field", 4, 5, 'did you mean "count"?'),
        ({"task": "resorces {}"}, "unknown-field", 7, 7, 'did you mean "resources"?'),
        ({"task": "config = {}"}, "unknown-field", 7, 7, "write it as a block"),
        ({"group": "count {}"}, "unknown-field", 4, 5, "with an equals sign"),
        ({"group": 'count = "two"'}, "wrong-type", 4, 13, "count"),
        ({"task": 'kill_timeout = "1d"'}, "wrong-type", 7, 22, "the largest unit is h"),
        ({"task": "user = null"}, "wrong-type", 7, 14, "cannot be null"),
        ({"job": "spread { weight = 200 }"}, "wrong-type", 2, 21, "from -128 to 127"),
        ({"task": "env {}\nenv {}"}, "duplicate-block", 8, 1, "line 7 has one"),
        ({"group": "task {}"}, "wrong-labels", 4, 5, "one label"),
        ({"group": 'network "a" {}'}, "wrong-labels", 4, 5, "no label"),
        ({"task": 'action "a" {}'}, "missing-field", 7, 7, "command"),
        ({"task": 'scaling "gpu" {}'}, "invalid-value", 7, 7, '"cpu" or "mem"'),
    ],
)
def test_hcl_errors(inserted, code, line, column, says):
    error = only_error(hcl(**inserted))
    assert (error.code, error.range.line, error.range.column) == (code, line, column)
    assert says in f"{error.message} {error.fix}"


def test_one_run_reports_every_hcl_error():
    reply = support.parse(hcl(job="a = 1", group="b = 1", task="c = 1"))
    assert sorted(error.range.line for error in errors(reply)) == [2, 4, 7]


def text_at(text, span):
    return text.splitlines()[span.line - 1][span.column - 1 :]


@pytest.mark.parametrize(
    ("text", "code", "starts"),
    [
        (api_json(group={"Count": "2"}), "wrong-type", '"Count"'),
        (api_json(group={"count": 2.5}), "wrong-type", '"count"'),
        (api_json(task={"KillTimeout": "5s"}), "wrong-type", '"KillTimeout"'),
        (api_json(task={"Env": {"A": "1", "B": 2}}), "wrong-type", '"B"'),
        (api_json(job={"Datacenters": ["dc1", 7]}), "wrong-type", "7"),
        (api_json(job={"Priority": 500}), "invalid-value", '"Priority"'),
        (json.dumps({"Job": {"ID": 1}}, indent=1), "wrong-type", '"ID"'),
        ('{\n"ID": "a",\n}', "syntax", "}"),
        ('{"ID": "a"}\nmore', "syntax", ""),
    ],
)
def test_json_errors(text, code, starts):
    error = only_error(text)
    assert error.code == code
    assert text_at(text, error.range).startswith(starts)


def test_changes_in_json_point_at_their_members():
    def job(to, depth):
        ports = {"DynamicPorts": [{"Label": "a", "To": to}], "ReservedPorts": [fixed]}
        return api_json(group={"Networks": [ports]}, task={"Config": {"log": [{"depth": depth}]}})

    fixed = {"Label": "b", "Value": 80, "To": 1}
    old, new = job(81, 1), job(82, 2)
    found = [
        (text_at(old, change.before_range), text_at(new, change.after_range))
        for change in support.plan(old, new).changes
    ]
    assert found == [('"To": 81', '"To": 82'), ('"depth": 1', '"depth": 2')]
