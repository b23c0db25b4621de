"""benchmarks/hostile_json.py shows what these refusals cost."""

import json

import pytest

from meshplan_server.admission.limits import LONGEST_NAME
from meshplan_server.jobspec.from_json import MAX_OBJECTS, MAX_VALUES
from meshplan_server.jobspec.reading import MAX_FILE_BYTES
from tests import support
from tests.jobspec.jobs import TASK, api_json, errors, hcl


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def with_providers(count):
    secrets = [[{"Name": "s", "Provider": f"p{n}", "Path": "a"}] for n in range(count)]
    groups = [{"Name": f"g{n}", "Tasks": [TASK | {"Secrets": s}]} for n, s in enumerate(secrets)]
    return api_json(job={"TaskGroups": groups})


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: api_json() + " " * MAX_FILE_BYTES, id="size"),
        pytest.param(lambda: '{"a":' + "[" * 100_000, id="nesting past the parser"),
        pytest.param(lambda: api_json(job={"X": nested(101)}), id="nesting"),
        pytest.param(lambda: api_json(task={"Config": {"a": nested(25)}}), id="free-form depth"),
        pytest.param(lambda: json.dumps({"X": [0] * MAX_VALUES}), id="values"),
        pytest.param(lambda: json.dumps({"TaskGroups": [{}] * MAX_OBJECTS}), id="objects"),
        pytest.param(lambda: api_json(job={"Name": "n" * (LONGEST_NAME + 1)}), id="name"),
        pytest.param(lambda: with_providers(230), id="constraints for secret providers"),
        pytest.param(
            lambda: hcl(
                job=f'vault {{ role = "{"r" * 2**20}" }}',
                group="\n".join(f'task "t{n}" {{ driver = "exec" }}' for n in range(16)),
            ),
            id="copies of a vault block",
        ),
    ],
)
def test_past_a_limit(make):
    assert [error.code for error in errors(support.parse(make()))] == ["limit-exceeded"]


def test_at_the_limits():
    text = api_json(job={"Name": "n" * LONGEST_NAME}, task={"Config": {"a": nested(24)}})
    assert not errors(support.parse(text))


@pytest.mark.parametrize("number", ["9" * 5000, "1e999", "NaN"])
def test_numbers_that_go_cannot_read(number):
    assert [error.code for error in errors(support.parse(f'{{"Priority": {number}}}'))] == [
        "syntax"
    ]


def test_references_that_double_at_each_step_stay_small():
    meta = {f"k{n:02}": f"${{NOMAD_META_k{n - 1:02}}}" * 2 for n in range(1, 60)}
    service = {"Name": "${NOMAD_META_k59}", "PortLabel": "80", "Connect": {"SidecarService": {}}}
    group = {"Networks": [{"Mode": "bridge"}], "Services": [service]}
    found = errors(support.parse(api_json(job={"Meta": meta}, group=group)))
    assert "invalid-name" in {error.code for error in found}
