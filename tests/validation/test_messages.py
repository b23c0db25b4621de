"""Jobs that arrive as typed messages, which no file reader has looked at."""

import math
from typing import Any

import pytest

from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan.v1.job_pb2 import Job
from meshplan_server import jobspec
from meshplan_server.schema.values import MAX_DEPTH
from tests.validation.building import errors
from tests.validation.cases import CASES

_TASK = 'group["web"].task["app"]'


def found(job: dict[str, Any] | None = None, **task: Any) -> list[tuple[str, str]]:
    group = {"name": "web", "tasks": [{"name": "app", "driver": "exec", **task}]}
    message = Job(**{"id": "shop", "groups": [group], **(job or {})})
    return [(error.code, error.path.text) for error in errors(JobInput(job=message))]


def nested(depth: int) -> dict[str, Any]:
    return {"list_value": {"values": [nested(depth - 1)]}} if depth else {"int_value": 1}


def test_a_message_gets_the_verdict_of_its_file() -> None:
    for case in CASES:
        message = jobspec.read(JobInput(file=JobFile(text=case.text))).job
        as_message, as_file = errors(JobInput(job=message)), errors(case.text)
        assert [e.message for e in as_message] == [e.message for e in as_file], case.name


def test_values_at_the_limits_are_accepted() -> None:
    longest = {"seconds": 9_223_372_036, "nanos": 854_775_807}
    config = {"deep": nested(MAX_DEPTH), "large": {"double_value": 1e308}}
    assert found(shutdown_delay=longest, config=config) == []


@pytest.mark.parametrize(
    "delay",
    [
        {"seconds": 9_223_372_036, "nanos": 854_775_808},
        {"seconds": 2, "nanos": -1},
        {"nanos": 1_000_000_000},
    ],
)
def test_a_duration_must_be_one_that_nomad_can_hold(delay: dict[str, int]) -> None:
    assert found(shutdown_delay=delay) == [("invalid-value", f"{_TASK}.shutdown_delay")]


def test_an_integer_must_fit_its_field() -> None:
    assert found(resources={"devices": [{"name": "gpu", "count": -1}]}) == [
        ("invalid-value", f'{_TASK}.resources.device["gpu"].count')
    ]


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_a_number_must_be_finite(number: float) -> None:
    value = {"map_value": {"entries": {"x": {"double_value": number}}}}
    assert found(config={"a": value}) == [("invalid-value", f"{_TASK}.config.a")]
    assert found(unrecognized={"a": value}) == [("invalid-value", f"{_TASK}.unrecognized.a")]


def test_nesting_is_limited() -> None:
    assert found(config={"a": nested(MAX_DEPTH + 1)}) == [("limit-exceeded", f"{_TASK}.config.a")]


@pytest.mark.parametrize(
    ("payload", "codes"),
    [("aGk=", ["not-allowed-here"]), ("é!", ["invalid-value", "not-allowed-here"])],
)
def test_a_payload_is_refused(payload: str, codes: list[str]) -> None:
    assert found({"payload": payload}) == [(code, "payload") for code in codes]


def test_a_job_needs_an_id() -> None:
    assert found({"id": None}) == [("missing-field", "id")]


def test_a_scaling_policy_needs_a_max_and_the_right_type() -> None:
    group = {
        "name": "web",
        "scaling": {"type": "vertical_cpu"},
        "tasks": [{"name": "a", "driver": "x"}],
    }
    assert found({"groups": [group]}) == [
        ("invalid-value", 'group["web"].scaling.type'),
        ("missing-field", 'group["web"].scaling.max'),
    ]
