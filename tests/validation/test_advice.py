"""What the diagnostics say, beyond the verdict."""

import re
from pathlib import Path

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.input_pb2 import Target
from tests.validation.building import BARE_JOB, GROUP, IN_TASK, JOB, TASK, Place, diagnose, errors
from tests.validation.cases import CASES


def text(place: Place, snippet: str) -> str:
    return place.accepts(snippet)[0].text


@pytest.mark.parametrize(
    ("place", "snippet", "meant"),
    [
        (JOB, 'type = "servce"', "service"),
        (JOB, 'constraint { attribute = "a"; operator = "regex" }', "regexp"),
        (JOB, 'constraint { attribute = "${node.name}"; value = 1 }', "${node.unique.name}"),
        (JOB, 'constraint { attribute = "${atr.cpu.arch}"; value = 1 }', "${attr.cpu.arch}"),
        (JOB, 'constraint { attribute = "${node.meta.rack}"; value = 1 }', "${meta.rack}"),
        (
            JOB,
            'type = "batch"; periodic { cron = "@daily"; time_zone = "asia/tokio" }',
            "Asia/Tokyo",
        ),
        (GROUP, 'network { mode = "brige" }; service { connect { sidecar_service {} } }', "bridge"),
        (GROUP, 'service { port = 1; task = "ap"; connect { native = true } }', "app"),
        (IN_TASK, 'resources { network { port "http" {} } }; service { port = "htp" }', "http"),
    ],
)
def test_a_near_miss_gets_a_suggestion(place: Place, snippet: str, meant: str) -> None:
    assert [error.fix for error in errors(text(place, snippet))] == [f'did you mean "{meant}"?']


def test_a_duration_without_a_unit_is_recognised() -> None:
    (error,) = errors(text(GROUP, "restart { interval = 30 }"))
    assert error.message == "interval is 30ns, and must be at least 5s"
    assert error.fix == 'give it a unit, as in "30s"'


def test_one_run_reports_every_problem() -> None:
    snippet = 'count = -1; service { name = "a_b"; provider = "x" }; task "t" { kill_timeout = -1 }'
    assert {error.path.text for error in errors(text(GROUP, snippet))} == {
        'group["web"].count',
        'group["web"].service["a_b"].name',
        'group["web"].service["a_b"].provider',
        'group["web"].task["t"].driver',
        'group["web"].task["t"].kill_timeout',
    }


def test_a_setting_that_many_groups_inherit_is_reported_once_where_it_is_written() -> None:
    (error,) = errors(text(JOB, f'update {{ canary = -1 }}; group "b" {{ {TASK} }}'))
    assert (error.path.text, error.range.line) == ("update.canary", 4)


@pytest.mark.parametrize(
    ("place", "snippet"),
    [
        (IN_TASK, 'artifact { source = "hunter2"; options { checksum = "hunter2" } }'),
        (IN_TASK, 'artifact { source = "https://u:hunter2@h/x"; mode = "zip" }'),
        (IN_TASK, 'template { data = "hunter2" }'),
        (IN_TASK, 'constraint { attribute = "a"; regexp = "(hunter2" }'),
        (IN_TASK, 'secret "s" { provider = "nomad"; path = "p"; env { a = "hunter2" } }'),
        (GROUP, 'network { cni { args = { token = "hunter2;" } } }'),
        (GROUP, 'service { check { type = "http"; path = "http://h/?key=hunter2" } }'),
    ],
)
def test_no_free_value_is_repeated(place: Place, snippet: str) -> None:
    found = errors(text(place, snippet))
    assert found
    assert not any("hunter2" in error.message + error.fix + error.path.text for error in found)


def test_a_long_name_is_cut_short() -> None:
    (error,) = errors(text(GROUP, f'service {{ name = "{"x" * 500}" }}'))
    assert len(error.message) < 200


def test_a_huge_pattern_is_not_compiled() -> None:
    (error,) = errors(text(JOB, f'constraint {{ attribute = "a"; regexp = "{"x" * 70_000}" }}'))
    assert error.code == "limit-exceeded"


def _canaries(*auto_promote: str) -> str:
    groups = (
        f'group "g{index}" {{ update {{ canary = 1; auto_promote = {flag} }}; {TASK} }}'
        for index, flag in enumerate(auto_promote)
    )
    return text(BARE_JOB, ";".join(groups))


@pytest.mark.parametrize(
    ("job", "version", "warned_of"),
    [
        (text(GROUP, 'max_client_disconnect = "1h"'), "1.11.3", ["max_client_disconnect"]),
        (text(GROUP, 'max_client_disconnect = "1h"'), "1.9.7", []),
        (text(GROUP, "prevent_reschedule_on_lost = false"), "1.11.3", []),
        (_canaries("true", "false"), "1.11.3", ["auto_promote"]),
        (_canaries("true", "true"), "1.11.3", []),
        (
            text(GROUP, "count = 2; update { max_parallel = 3 }; network { mbits = 10 }"),
            "1.11.3",
            [],
        ),
    ],
    ids=["ignored", "still-read", "off", "some-promote", "all-promote", "harmless"],
)
def test_only_a_setting_that_will_not_work_gets_a_warning(
    job: str, version: str, warned_of: list[str]
) -> None:
    found = diagnose(job, Target(nomad_version=version))
    assert [(one.severity, one.code, one.path.segments[-1].field) for one in found] == [
        (SEVERITY_WARNING, "ignored-field", field) for field in warned_of
    ]


def test_the_docs_list_every_code() -> None:
    page = (Path(__file__).parents[2] / "docs" / "validation.md").read_text()
    assert {case.code for case in CASES if case.code} <= set(re.findall(r"(?m)^\| `(.+?)`", page))
