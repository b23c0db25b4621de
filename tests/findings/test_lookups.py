"""What a plan says of a job's lookups when it has no cluster to ask."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from tests.live.stores import reading
from tests.support import plan

SIBLING = 'task "apps" {\ndriver = "docker"\nconfig { image = "a:1" }\n}'


def newly_read(old, new):
    return [one.message for one in plan(old, new).assumptions if one.code == "new-lookups"]


def test_one_line_lists_what_the_change_newly_reads():
    old = '{{ key "a" }}{{ range service "db" }}{{ end }}'
    new = old + '{{ key "b" }}{{ secret (printf "kv/%s" (env "NOMAD_JOB_ID")) }}'
    new += '{{ if env "NOMAD_META_absent" }}{{ key "never" }}{{ end }}'
    [line] = newly_read(reading(old), reading(new, vault='vault { role = "r" }'))
    assert line.endswith(': the Vault role "r", the Consul key "b", the Vault secret "kv/web"')
    assert newly_read(reading(new), reading(old, version=2)) == []


@pytest.mark.parametrize(
    ("path", "severity"),
    [
        ("nomad/jobs/we", SEVERITY_WARNING),
        ("nomad/jobs/wbe", SEVERITY_WARNING),
        ("nomad/jobs/WEB", SEVERITY_WARNING),
        ("nomad/jobs/web/mein", SEVERITY_WARNING),
        ("nomad/jobs/web/main/appp", SEVERITY_WARNING),
        ("nomad-jobs/web", SEVERITY_WARNING),
        ("nomad/jobs/web/main/apps", SEVERITY_INFO),  # that of another task
        ("nomad/jobs/shop", SEVERITY_INFO),
        ("nomad/jobs/web/main", None),
        ("common/web", None),
    ],
)
def test_a_path_one_slip_away_from_the_tasks_own(path, severity):
    findings = plan(None, reading(f'{{{{ nomadVar "{path}" }}}}', group=SIBLING)).findings
    assert [one.severity for one in findings] == ([severity] if severity else [])


@pytest.mark.parametrize(
    ("provider", "path", "fails"),
    [
        ("nomad", "nomad/jobs/$${NOMAD_JOB_NAME}", True),
        ("vault", "kv/$${NOMAD_JOB_NAME}", True),
        ("nomad", "nomad/jobs/web@default", True),
        ("nomad", "a.b", True),
        ("nomad", "/nomad/jobs/web", False),
        ("vault", "kv/a.b@c", False),
    ],
)
def test_the_path_of_a_secret_block(provider, path, fails):
    block = f'secret "s" {{\nprovider = "{provider}"\npath = "{path}"\n}}'
    found = [(one.code, one.severity) for one in plan(None, reading("a", task=block)).findings]
    assert found == ([("lookup-fails", SEVERITY_ERROR)] if fails else [])


def test_a_member_that_no_secret_has():
    [finding] = plan(None, reading('{{ with secret "kv/a" }}{{ .data.user }}{{ end }}')).findings
    assert (finding.code, finding.severity) == ("invalid-template", SEVERITY_ERROR)
    assert finding.fix == 'did you mean ".Data"?'
