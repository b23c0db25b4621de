"""Verdicts that depend on how the target is licensed and configured."""

import pytest

from meshplan.v1.input_pb2 import DefaultIdentities, Target
from tests.validation.building import GROUP, IN_TASK, JOB, Place, diagnose
from tests.validation.cases import CASES

_ENTERPRISE = Target(enterprise=True)
_NO_IDENTITIES = DefaultIdentities()
_REGIONS = 'multiregion { region "west" { count = 2 } }'


def codes(place: Place, snippet: str, target: Target) -> list[str]:
    return [found.code for found in diagnose(place.accepts(snippet)[0].text, target)]


@pytest.mark.parametrize(
    "text", [pytest.param(c.text, id=c.name) for c in CASES if c.code == "needs-enterprise"]
)
def test_enterprise_accepts_its_own_blocks(text: str) -> None:
    assert diagnose(text, _ENTERPRISE) == []


@pytest.mark.parametrize(
    ("place", "snippet", "expected"),
    [
        (GROUP, 'consul { cluster = "a b" }', ["invalid-name"]),
        (IN_TASK, 'schedule { cron { start = "0 9 * * *"; end = "0 17" } }', ["invalid-value"]),
        (IN_TASK, 'schedule { cron { start = "0 0 9 * * *"; end = "0 9,17" } }', ["invalid-value"]),
        (
            JOB,
            f'{_REGIONS}; group "b" {{ count = 0; scaling {{ min = 1; max = 3 }};'
            ' task "t" { driver = "exec" } }',
            [],
        ),
    ],
)
def test_enterprise_blocks_are_still_checked(
    place: Place, snippet: str, expected: list[str]
) -> None:
    assert codes(place, snippet, _ENTERPRISE) == expected


@pytest.mark.parametrize(
    ("version", "priority", "expected"),
    [("1.11.3", 200, []), ("1.11.3", 201, ["invalid-value"]), ("1.4.9", 101, ["invalid-value"])],
)
def test_the_target_sets_the_highest_priority(
    version: str, priority: int, expected: list[str]
) -> None:
    target = Target(nomad_version=version, max_priority=200)
    assert codes(JOB, f"priority = {priority}", target) == expected


@pytest.mark.parametrize(
    ("version", "snippet", "expected"),
    [
        ("1.11.3", "vault {}", []),
        ("1.9.7", "vault {}", ["missing-field"]),
        ("1.9.7", 'vault { policies = ["app"] }', []),
        ("1.9.7", 'vault {}; identity { name = "vault_default" }', []),
        ("1.11.3+ent", 'vault { cluster = "east" }', ["missing-field"]),
        ("1.11.3+ent", 'vault { cluster = "east" }; identity { name = "vault_east" }', []),
    ],
)
def test_vault_without_a_default_identity(version: str, snippet: str, expected: list[str]) -> None:
    target = Target(nomad_version=version, identities=_NO_IDENTITIES)
    assert codes(IN_TASK, snippet, target) == expected
