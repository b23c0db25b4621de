import json
import re
import shlex
from pathlib import Path

import pytest

from meshplan.v1.diagnostic_pb2 import Severity
from meshplan.v1.input_pb2 import Target
from meshplan_server.findings import catalog
from scripts import findings_page
from tests.plan.jobs import DB, NEW_IMAGE, WEB, web
from tests.support import parse, plan

MOVED_DB = DB.replace("5432", "5433")
READS_DB = 'env { DB = "${NOMAD_UPSTREAM_ADDR_db}" }'
ONE = ("count = 4", "count = 1")
BATCH = 'type = "batch"'
INGRESS = """group "edge" {
  network {
    mode = "bridge"
    port "in" { to = 8080 }
  }
  service {
    name = "edge"
    connect {
      gateway {
        ingress {
          listener {
            port = 8080
            service { name = "web" }
          }
        }
      }
    }
  }
}"""
EXPOSE = 'expose {\n path {\n path = "/m"\n local_path_port = 1\n listener_port = "admin"\n }\n}'
FIXED_PROXY = (
    ("proxy {", 'port = "mesh"\nproxy {'),
    ("#connect", 'sidecar_task { name = "envoy" }'),
)
NATIVE = 'service {\n name = "n"\n task = "helper"\n port = "admin"\n connect { native = true }\n}'
TWIN = 'check {\n type = "grpc"\n port = "http"\n interval = "5s"\n timeout = "1s"\n}\n'


def template(data):
    return f'template {{\n destination = "local/a"\n data = {json.dumps(data)}\n}}'


def stored(job, **fields):
    return json.dumps(json.loads(parse(job).nomad_json) | {"Status": "running"} | fields)


def found(before, after, **options):
    return [
        f"{Severity.Name(one.severity).removeprefix('SEVERITY_').lower()} {one.code}"
        for one in plan(before, after, **options).findings
    ]


CASES = {
    "upstream moved, in env": (
        web(proxy=DB, task=READS_DB),
        web(proxy=MOVED_DB, task=READS_DB),
        ["error stale-upstream-address"],
    ),
    "upstream moved, in a template": (
        *(
            web(proxy=p, task=template('{{ env "NOMAD_UPSTREAM_PORT_db" }}'))
            for p in (DB, MOVED_DB)
        ),
        ["error stale-upstream-address"],
    ),
    "upstream moved, in a script": (
        *(web(proxy=p, task=template("psql $NOMAD_UPSTREAM_PORT_db.x")) for p in (DB, MOVED_DB)),
        ["error stale-upstream-address"],
    ),
    "upstream moved, unmentioned": (
        web(proxy=DB),
        web(proxy=MOVED_DB),
        ["warning stale-upstream-address"],
    ),
    "upstream moved, only its unchanged IP is read": (
        *(web(proxy=p, task=READS_DB.replace("ADDR", "IP")) for p in (DB, MOVED_DB)),
        ["warning stale-upstream-address"],
    ),
    "upstream moved, mentioned in a comment": (
        *(web(proxy=p, task=template("# $NOMAD_UPSTREAM_ADDR_db")) for p in (DB, MOVED_DB)),
        ["warning stale-upstream-address"],
    ),
    "upstream moved with a new image": (
        web(proxy=DB, task=READS_DB),
        web(NEW_IMAGE, proxy=MOVED_DB, task=READS_DB),
        [],
    ),
    "upstream added": (WEB, web(proxy=DB), ["info missing-upstream-variable"]),
    "upstream added, already read": (
        web(task=READS_DB),
        web(task=READS_DB, proxy=DB),
        ["warning missing-upstream-variable"],
    ),
    "upstream removed": (web(proxy=DB), WEB, ["info leftover-upstream-variable"]),
    "upstream removed, still read": (
        web(proxy=DB, task=READS_DB),
        web(task=READS_DB),
        ["error unknown-upstream-variable", "info leftover-upstream-variable"],
    ),
    "no such upstream": (WEB, web(task=READS_DB), ["warning unknown-upstream-variable"]),
    "no such upstream, as before": (
        web(task=READS_DB),
        web(NEW_IMAGE, task=READS_DB),
        [],
    ),
    "job name": (WEB, web(job='name = "Shop"'), ["info stale-environment"]),
    "job name, read": (
        *(web(job=name, task='env { N = "${NOMAD_JOB_NAME}" }') for name in ("", 'name = "Shop"')),
        ["warning stale-environment"],
    ),
    "restart policy of all tasks": (
        WEB,
        web(group="restart { attempts = 1 }"),
        ["warning stale-task-setting"],
    ),
    "log size": (WEB, web(task="logs { max_files = 3 }"), ["info stale-task-setting"]),
    "poststop to main": (
        web(helper='lifecycle { hook = "poststop" }'),
        WEB,
        ["error task-never-starts"],
    ),
    "transparent proxy": (
        *(
            web(proxy=f"{DB}\ntransparent_proxy {{ no_dns = {flag} }}")
            for flag in ("false", "true")
        ),
        ["warning stale-allocation-setup"],
    ),
    "local service port": (
        WEB,
        web(proxy="local_service_port = 81"),
        ["warning consul-not-updated"],
    ),
    "local service port with a tag": (
        WEB,
        web(("blue", "red"), proxy="local_service_port = 81"),
        [],
    ),
    "Consul's own default written out": (
        WEB,
        web(proxy="local_service_port = 8080", service="weights {}"),
        [],
    ),
    "tags reordered": (
        WEB,
        web(('"blue", "public"', '"public", "blue"')),
        ["info consul-not-updated"],
    ),
    "bootstrap setting": (
        web(proxy=DB),
        web(proxy=DB + '\nconfig { envoy_prometheus_bind_addr = "0.0.0.0:9102" }'),
        ["warning stale-envoy-bootstrap"],
    ),
    "renamed in place": (
        web(*FIXED_PROXY),
        web(*FIXED_PROXY, ('name = "web"', 'name = "www"')),
        ["error proxy-identity-lost"],
    ),
    "native service added": (WEB, web(group=NATIVE), ["warning stale-native-setup"]),
    "check_restart removed": (
        web(check="check_restart { limit = 3 }"),
        WEB,
        ["warning stale-check-restart"],
    ),
    "stats tags": (
        *(web(proxy=f'config {{ envoy_stats_tags = ["{t}"] }}') for t in "ab"),
        ["warning never-reaches-consul"],
    ),
    "check notes": (WEB, web(check='notes = "ask ops"'), ["info never-reaches-consul"]),
    "ports reordered": (
        WEB,
        web(
            ('port "http" { to = 8080 }\n', ""),
            ("{ to = 9090 }", '{ to = 9090 }\nport "http" { to = 8080 }'),
        ),
        ["warning needless-replacement"],
    ),
    "template comment": (
        web(task=template("a")),
        web(task=template("{{- /* why */ -}}\n a")),
        ["info needless-replacement"],
    ),
    "template text": (web(task=template("a")), web(task=template("{{/* why */}}\na")), []),
    "disk size": (WEB, web(group="ephemeral_disk { size = 500 }"), ["info needless-replacement"]),
    "line endings": (
        web(task=template("a\nb")),
        web(task=template("a\r\nb")),
        ["warning line-endings-replace"],
    ),
    "random value": (
        *[web(task="env { RUN = uuidv4() }")] * 2,
        ["info replaced-at-every-submission"],
    ),
    "group renamed": (WEB, web(('group "web"', 'group "www"')), ["warning group-renamed"]),
    "single instance renamed": (
        web(ONE),
        web(ONE, ('group "web"', 'group "www"')),
        ["info group-renamed"],
    ),
    "all instances at once, as before": (
        web(group="update { max_parallel = 4 }"),
        web(NEW_IMAGE, group="update { max_parallel = 4 }"),
        ["info service-gap"],
    ),
    "single instance": (web(ONE), web(ONE, NEW_IMAGE), ["info service-gap"]),
    "down to a single instance": (WEB, web(ONE, NEW_IMAGE), ["info service-gap"]),
    "single instance with a canary": (
        web(ONE),
        web(ONE, NEW_IMAGE, group="update { canary = 1 }"),
        [],
    ),
    "all instances at once": (
        WEB,
        web(NEW_IMAGE, group="update { max_parallel = 4 }"),
        ["warning service-gap"],
    ),
    "canary without a limit": (
        WEB,
        web(NEW_IMAGE, group="update {\ncanary = 1\nmax_parallel = 0\n}"),
        ["warning rollout-stalls"],
    ),
    "autoscaled": (
        stored(web(("count = 4", "count = 7"), group="scaling {\nmin = 1\nmax = 9\n}")),
        web(group="scaling {\nmin = 1\nmax = 9\n}"),
        ["warning autoscaled-count-reset"],
    ),
    "batch": (web(job=BATCH), web(("blue", "red"), job=BATCH), ["info finished-work-runs-again"]),
    "exposed check removed": (
        web(check="expose = true"),
        re.sub(r"check \{[^}]*\}", "", WEB),
        ["info consul-not-updated"],
    ),
    "expose gone": (web(proxy=f"{DB}\n{EXPOSE}"), web(proxy=DB), ["warning expose-vanished"]),
    "gateway removed": (web(end=INGRESS), WEB, ["warning config-entry-left-behind"]),
    "gateway stopped": (web(end=INGRESS), None, ["info config-entry-left-behind"]),
    "listener with no port": (
        WEB,
        web(end=INGRESS.replace("to = 8080", "to = 80")),
        ["warning ingress-listener-unmapped"],
    ),
    "check twice": (WEB, web(service=TWIN * 2), ["error duplicate-check"]),
    "unknown field": (stored(WEB, Novelty=1), WEB, ["warning unknown-verdict"]),
    "image": (WEB, web(NEW_IMAGE), []),
    "env": (WEB, web(task='env { A = "1" }'), []),
    "tag": (WEB, web(("blue", "green")), []),
    "count": (WEB, web(("count = 4", "count = 6")), []),
    "memory": (WEB, web(task="resources { memory = 512 }"), []),
    "check interval": (WEB, web(('"10s"', '"15s"')), []),
    "new job": (None, web(proxy=DB, task=READS_DB, end=INGRESS), []),
}


@pytest.mark.parametrize(("before", "after", "want"), CASES.values(), ids=CASES)
def test_an_edit_raises_these_findings_and_no_others(before, after, want):
    assert found(before, after) == want
    explanations = catalog.explanations()
    for finding in plan(before, after).findings:
        assert finding.fix
        assert finding.range.line
        assert finding.severity in explanations[finding.code].severities


def test_preserving_counts_spares_an_autoscaled_group():
    before, after, _ = CASES["autoscaled"]
    assert found(before, after, preserve_counts=True) == []


@pytest.mark.parametrize(
    ("version", "job", "command"),
    [
        (
            "1.11.3",
            "",
            "nomad job restart -namespace=default -reschedule -on-error=fail -group web shop",
        ),
        (
            "1.11.3",
            'namespace = "a-b"\nregion = "eu"',
            (
                "nomad job restart -namespace=a-b -region=eu -reschedule -on-error=fail"
                " -group web shop"
            ),
        ),
        ("1.4.9", "", " shop | xargs -n 1 nomad alloc stop -namespace=default"),
    ],
)
def test_the_fix_uses_commands_that_the_target_has(version, job, command):
    before, after = (web(ONE, job=job, proxy=proxy) for proxy in (DB, MOVED_DB))
    [finding] = plan(before, after, version=version).findings
    assert finding.command.endswith(command)
    assert finding.command in finding.fix


def test_a_name_stays_one_word_in_a_command():
    odd = ('job "shop"', 'job "-x;$(y)"')
    [finding] = plan(web(odd, proxy=DB), web(odd, proxy=MOVED_DB), target=Target()).findings
    assert shlex.split(finding.command)[-2:] == ["--", "-x;$(y)"]


def test_the_findings_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "findings.md"
    assert page.read_text() == findings_page.page(), "run `make generate`"
