import json

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE
from tests.support import job_input, parse, plan

GROUP = """
  group "%(name)s" {
    %(group)s
    task "app" {
      driver = "docker"
      config { image = "app:%(release)d" }
      %(task)s
    }
  }
"""
SYSTEM, FOUR = 'type = "system"\n', "count = 4\n"
POLICIES = 'vault { policies = ["web", "db"] }'


def job(top="", group="", task="", release=1, names="ab"):
    parts = {"group": group, "task": task, "release": release}
    groups = "".join(GROUP % (parts | {"name": name}) for name in names)
    return f'job "shop" {{\n datacenters = ["dc1"]\n{top}\n{groups}}}\n'


def update(**settings):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    return f"update {{\n{lines}}}\n"


def with_code(code, before, after, **options):
    return [one for one in plan(before, after, **options).findings if one.code == code]


def in_rollout(top="", group="", version="1.11.3"):
    found = parse(job(top, group), version).findings
    return [one for one in found if one.code == "ignored-in-rollout"]


@pytest.mark.parametrize(
    ("top", "group", "version", "paths"),
    [
        (SYSTEM + update(stagger="2m"), "", "1.11.3", ["update.stagger"]),
        (SYSTEM + update(stagger="30s"), "", "1.11.3", []),
        (SYSTEM + update(stagger="2m"), "", "1.10.5", []),
        (SYSTEM + update(stagger="2m", min_healthy_time="2m"), "", "1.11.3", []),
        (SYSTEM + update(max_parallel=1), "", "1.11.3", []),
        (SYSTEM + update(min_healthy_time="10s", health_check="checks"), "", "1.9.7", []),
        (update(stagger="2m"), FOUR, "", ["update.stagger"]),
        (update(stagger="2m"), FOUR, "1.9.7", ["update.stagger"]),
        (update(stagger="2m"), "", "", []),
        (update(stagger="2m", max_parallel=4), FOUR, "", []),
        (update(stagger="30s"), FOUR, "", []),
        (update(stagger="2m", health_check="manual"), FOUR, "", []),
        (update(stagger="2m"), FOUR + update(stagger="5s"), "", []),
        (
            "",
            FOUR + update(stagger="2m"),
            "",
            ['group["a"].update.stagger', 'group["b"].update.stagger'],
        ),
        (update(auto_revert=True), update(max_parallel=0), "", ["update.auto_revert"]),
        (update(auto_revert=True), "count = 0\n" + update(max_parallel=0), "", []),
        (update(auto_revert=True), "", "", []),
    ],
)
def test_a_setting_is_reported_once_where_it_is_written(top, group, version, paths):
    assert [one.path.text for one in in_rollout(top, group, version)] == paths


@pytest.mark.parametrize(
    ("top", "group", "version"),
    [
        (update(stagger="2m"), FOUR, ""),
        (update(auto_revert=True, max_parallel=0), "", ""),
        (SYSTEM + update(stagger="2m"), "", "1.11.3"),
        (SYSTEM + update(auto_revert=True, min_healthy_time="1m"), "", "1.9.7"),
        (SYSTEM, update(max_parallel=1), "1.9.7"),
    ],
)
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_setting_that_every_rollout_ignores_is_preexisting(top, group, version, is_stored):
    before = job(top, group, names="a")
    if is_stored:
        stored = json.loads(parse(before, version).nomad_json) | {"Status": "running"}
        before = json.dumps(stored)
    reply = plan(before, job(top, group, release=2, names="a"), version=version)
    assert [one.code for one in reply.preexisting] == ["ignored-in-rollout"]
    assert "ignored-in-rollout" not in [one.code for one in reply.findings]


@pytest.mark.parametrize(
    ("was", "now", "severities"),
    [
        ("2m", "3m", [SEVERITY_WARNING]),
        ("10s", "2m", [SEVERITY_WARNING]),
        ("10s", "20s", [SEVERITY_INFO]),
        ("20s", "20s", []),
    ],
)
def test_an_edit_of_stagger_is_part_of_the_change(was, now, severities):
    before, after = (job(update(stagger=one), FOUR) for one in (was, now))
    assert [one.severity for one in with_code("ignored-in-rollout", before, after)] == severities


@pytest.mark.parametrize(
    "parts",
    [
        {"top": SYSTEM + update(stagger="2m")},
        {"task": POLICIES},
        {"task": "logs { enabled = false }"},
        {"group": 'max_client_disconnect = "1h"'},
    ],
)
@pytest.mark.parametrize(
    ("version", "severity"), [("", SEVERITY_INFO), ("1.11.3", SEVERITY_WARNING)]
)
def test_what_only_some_releases_ignore_is_a_warning_only_on_a_named_one(parts, version, severity):
    reply = parse(job(names="a", **parts), version)
    assert [one.severity for one in (*reply.findings, *reply.diagnostics)] == [severity]


def test_a_new_job_has_no_rollout_to_warn_of():
    [finding] = with_code("ignored-in-rollout", None, job(update(stagger="2m"), FOUR))
    assert finding.severity == SEVERITY_INFO


@pytest.mark.parametrize("stagger", ["2m", "5m"])
def test_the_fix_for_stagger_names_the_deadlines_only_if_they_are_in_the_way(stagger):
    [finding] = in_rollout(SYSTEM + update(stagger=stagger))
    assert ("healthy_deadline" in finding.fix) == (stagger == "5m")


def test_before_deployments_a_system_job_reads_only_the_pace_of_its_own_block():
    top = SYSTEM + update(max_parallel=2, min_healthy_time="1m", auto_revert=True, canary=0)
    [finding] = in_rollout(top, update(max_parallel=2), "1.9.7")
    assert finding.message.endswith('ignores "min_healthy_time", "auto_revert"')
    assert not in_rollout(top)

    first, _ = in_rollout(SYSTEM, update(max_parallel=1), version="1.9.7")
    assert '"max_parallel" in a group\'s update block' in first.message
    assert "all are replaced at once" in first.details[0]


@pytest.mark.parametrize("version", ["1.9.7", "1.11.3"])
def test_the_defaults_that_nomad_spells_out_are_not_settings(version):
    top = SYSTEM + update(max_parallel=1)
    before, after = (parse(job(top, release=n), version).nomad_json for n in (1, 2))
    reply = plan(before, after, version=version, nodes=4)
    assert reply.groups[0].action == ACTION_REPLACE
    assert not reply.findings


@pytest.mark.parametrize(
    ("where", "paths"),
    [
        ("top", ["vault.policies"]),
        ("group", [f'group["{name}"].vault.policies' for name in "ab"]),
        ("task", [f'group["{name}"].task["app"].vault.policies' for name in "ab"]),
    ],
)
def test_vault_policies_are_reported_where_they_are_written(where, paths):
    text = job(**{where: POLICIES})
    found = with_code("ignored-setting", None, text)
    assert [one.path.text for one in found] == paths
    assert all("policies" in text.splitlines()[one.range.line - 1] for one in found)
    assert not with_code("ignored-setting", None, text, version="1.9.7")


def test_vault_policies_are_part_of_a_change_only_if_they_change():
    before = job(POLICIES)
    assert not with_code("ignored-setting", before, job(POLICIES, release=2))
    assert with_code("ignored-setting", before, before.replace('"db"', '"billing"'))


def test_a_vault_identity_overrides_policies_before_they_were_dropped():
    identity = 'identity {\n name = "vault_default"\n aud = ["vault.io"]\n}'
    [finding] = with_code("ignored-setting", None, job(POLICIES, task=identity), version="1.9.7")
    assert "Vault identity" in finding.message


@pytest.mark.parametrize(
    ("parts", "severity"),
    [
        ({"task": "resources { disk = 500 }"}, SEVERITY_INFO),
        ({"group": 'network { device = "eth1" }'}, SEVERITY_INFO),
        ({"task": 'identity { aud = ["aws"] }'}, SEVERITY_WARNING),
        ({"task": "logs { enabled = true }"}, None),
        ({"task": 'identity { aud = ["nomadproject.io"] }'}, None),
        ({"task": 'identity {\n name = "aws"\n aud = ["aws"]\n}'}, None),
        ({"task": 'vault { role = "web" }', "top": POLICIES}, None),
        ({"task": 'vault { policies = ["default"] }'}, None),
        ({"group": "network { mbits = 10 }"}, None),
        # Validation already warns of it.
        ({"group": 'max_client_disconnect = "1h"'}, None),
    ],
)
def test_other_fields_that_nothing_reads(parts, severity):
    found = with_code("ignored-setting", None, job(names="a", **parts))
    assert [one.severity for one in found] == ([severity] if severity else [])


@pytest.mark.parametrize(("timeout", "count"), [("30s", 0), ("31s", 1)])
def test_kill_timeout_above_the_default_cap(timeout, count):
    text = job(task=f'kill_timeout = "{timeout}"', names="a")
    found = with_code("kill-timeout-capped", None, text)
    assert [one.severity for one in found] == [SEVERITY_INFO] * count


@pytest.mark.parametrize(
    ("periodic", "count"),
    [
        ('cron = "* */10 * * * * *"', 1),
        ('crons = ["@daily", "*/1 0 3 * * * *"]', 1),
        ('cron = "0 */10 * * * * *"', 0),
        ('cron = "*/15 * * * * * *"', 0),
        ('cron = "* * * * * *"', 0),
        ('cron = "* * * * * * *"\nenabled = false', 0),
    ],
)
def test_a_schedule_that_matches_every_second(periodic, count):
    text = job(f'type = "batch"\nperiodic {{\n{periodic}\n}}')
    assert len(with_code("cron-every-second", None, text)) == count


@pytest.mark.parametrize(("nodes", "severity"), [(0, SEVERITY_INFO), (4, SEVERITY_WARNING)])
def test_the_gap_of_a_system_job_with_no_update_block_is_a_warning_on_known_nodes(nodes, severity):
    served = 'service { name = "agent" }'
    before, after = (job(SYSTEM, served, release=release, names="a") for release in (1, 2))
    [finding] = with_code("service-gap", before, after, nodes=nodes, version="1.9.7")
    assert finding.severity == severity


@pytest.mark.parametrize(("pool", "gaps"), [('"other"', 1), ("var.pool", 0)])
def test_a_move_to_a_node_pool_that_is_not_known_is_no_certain_gap(pool, gaps):
    before, after = (
        job_input(
            'variable "pool" {}\n' + job(f"{SYSTEM}node_pool = {one}", "service {}", names="a")
        )
        for one in ('"default"', pool)
    )
    for side in (before, after):
        side.file.stand_ins.variables.append("pool")
    assert len(with_code("service-gap", before, after)) == gaps
