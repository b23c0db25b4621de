import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE
from meshplan_server.findings import addresses
from tests.registrations.faults import (
    BEFORE_ANY_TASK,
    BRIDGE,
    DOCKER,
    IN_CONSUL,
    IN_NOMAD,
    ON_THE_CLIENT,
    check,
    in_mesh,
    job,
    meta,
    mode,
    service,
    sidecar,
    upstream,
)
from tests.support import codes_in, group, plan

CODES = codes_in(addresses) | {
    "consul-refuses-service",
    "duplicate-check",
    "ingress-protocol-changes",
}
HTTP = {"kind": "http"}
STATIC = 'mode = "bridge"; port "http" {; static = 8080; to = 8080; }'
DB = upstream("db", 5432)
REFUSED = meta({"consul-team": "a"})


def said(reply, severity):
    found = (one for one in reply.findings if one.severity == severity)
    wanted = [one for one in found if severity == SEVERITY_ERROR or one.code in CODES]
    assert all(one.range.line and one.fix for one in wanted)
    return [f"{one.message}; {one.fix}" for one in wanted]


def assert_says(reply, severity, words):
    found = said(reply, severity)
    assert len(found) == bool(words), found
    assert all(words in one for one in found)


def bridged(*services, **parts):
    return job("".join(services), **{"network": BRIDGE} | parts)


def gateway(body, port=""):
    return service(f"connect {{; gateway {{; {body}; }}; }}", name="edge", port=port)


def ingress(protocol="tcp", name="api"):
    behind = f'service {{; name = "{name}"; }}'
    return gateway(
        f'ingress {{; listener {{; port = 8080; protocol = "{protocol}"; {behind}; }}; }}'
    )


TERMINATING = 'terminating {; service { name = "db" }; }'
ERRORS = ON_THE_CLIENT | BEFORE_ANY_TASK | IN_CONSUL
WARNINGS = {
    "numeric check, mapped": (bridged(service(check('port = "8080"'))), 'set port = "http"'),
    "numeric check, in the mesh": (
        bridged(service(sidecar(), check('path = "/"', **HTTP), port="81")),
        "expose = true",
    ),
    "exposed check": (
        bridged(service(sidecar(), check('path = "/"', "expose = true", **HTTP), port="81")),
        None,
    ),
    "mode not inherited": (
        bridged(service(mode("alloc"), check(), port="81")),
        'set address_mode = "alloc" on the check',
    ),
    "mode repeated": (bridged(service(mode("alloc"), check(mode("alloc")), port="81")), None),
    "numeric check, static": (
        bridged(service(check(), port="81"), network='mode = "bridge"; port "a" { static = 81 }'),
        None,
    ),
    "numeric check on the host": (job(service(check(), port="81")), None),
    "Nomad's check with no port": (job(service(IN_NOMAD, check('port = "a"'))), "can never pass"),
    "sidecar behind a label": (bridged(service(sidecar())), "local_service_port = 8080"),
    "sidecar that calls out": (bridged(service(sidecar(DB))), None),
    "sidecar that Traefik calls": (
        bridged(service('tags = ["traefik.consulcatalog.connect=true"]', sidecar(DB))),
        "local_service_port",
    ),
    "sidecar that the job calls": (
        bridged(service(sidecar(DB)), service(sidecar(upstream("web", 1)), name="b", port="1")),
        "local_service_port",
    ),
    "sidecar that is told": (bridged(service(sidecar("local_service_port = 8080"))), None),
    "sidecar by alloc": (bridged(service(mode("alloc"), sidecar())), None),
    "sidecar with no to": (
        bridged(service(sidecar()), network='mode = "bridge"; port "http" {}'),
        None,
    ),
    "sidecar, static": (
        bridged(
            service(sidecar()),
            network=STATIC,
        ),
        None,
    ),
    "driver with no to": (job(task=service(mode("driver")), driver=DOCKER), "with no port"),
    "driver on a bridge": (bridged(task=service(mode("driver")), driver=DOCKER), "no address"),
    "check by driver on a bridge": (
        bridged(task=service(check(mode("driver"))), driver=DOCKER),
        "gets the host's address",
    ),
    "terminating, with a port": (bridged(gateway(TERMINATING, "http")), "port -1"),
    "terminating": (bridged(gateway(TERMINATING)), None),
    "terminating on the host": (job(gateway(TERMINATING, "http")), None),
    "listener on the host": (job(ingress()), "static = 8080"),
    "listener reserved": (
        job(ingress(), network='mode = "host"; port "in" { static = 8080 }'),
        None,
    ),
}


@pytest.mark.parametrize(("text", "words"), ERRORS.values(), ids=ERRORS)
def test_what_is_not_registered_is_one_error(text, words):
    assert_says(plan(None, text), SEVERITY_ERROR, words)


@pytest.mark.parametrize(("text", "words"), WARNINGS.values(), ids=WARNINGS)
def test_what_is_misdirected_is_one_warning(text, words):
    reply = plan(None, text)
    assert_says(reply, SEVERITY_WARNING, words)
    assert_says(reply, SEVERITY_ERROR, None)


@pytest.mark.parametrize(
    ("variable", "severities"),
    [
        ("attr.kernel.name", [SEVERITY_ERROR]),
        ("meta.rack", [SEVERITY_WARNING]),
        ("NOMAD_JOB_NAME", []),
    ],
)
def test_a_sidecar_is_not_found_under_a_name_that_the_node_fills_in(variable, severities):
    reply = plan(None, bridged(service(sidecar(), name=f"web-${{{variable}}}", port="8080")))
    assert [one.severity for one in reply.findings if one.code in CODES] == severities


def test_mode_none_works_before_1_11():
    assert_says(plan(None, job(network='mode = "none"'), version="1.10.5"), SEVERITY_ERROR, None)


def test_a_dispatch_may_name_the_port():
    top = 'type = "batch"; parameterized { meta_required = ["p"] }'
    assert_says(plan(None, job(service(port="${NOMAD_META_p}"), top=top)), SEVERITY_ERROR, None)


@pytest.mark.parametrize(("canaries", "words"), [(0, None), (1, "canary_meta")])
def test_canary_meta_counts_only_with_canaries(canaries, words):
    text = job(f"update {{ canary = {canaries} }};" + service(f"canary_{REFUSED}"))
    assert_says(plan(None, text), SEVERITY_ERROR, words)


@pytest.mark.parametrize(
    ("name", "protocol", "words"),
    [("api", "grpc", '"api" from "http" to "grpc"'), ("api", "http", None), ("*", "grpc", None)],
)
def test_a_service_behind_an_ingress_keeps_its_protocol(name, protocol, words):
    def version(protocol):
        return bridged(ingress(protocol, name).replace(f'"{name}"', f'"{name}"; {hosts}'))

    hosts = "" if name == "*" else 'hosts = ["a.example"]'
    assert_says(plan(version("http"), version(protocol)), SEVERITY_WARNING, words)


def changes(before, after, **options):
    return {
        (one.after.name or one.before.name, one.HasField("after")): one.skip_reason
        for one in group(plan(before, after, **options), "web").registrations
    }


def test_a_client_that_fails_on_one_service_sends_none_of_that_batch():
    def version(port, tag):
        tags = f'tags = ["{tag}"]'
        return job(service(port=port) + service(tags, name="other"), service(tags, name="own"))

    assert changes(version("http", "a"), version("htp", "b")) == {
        ("web", True): "client-cannot-register",
        ("web", False): "client-cannot-register",
        ("other", True): "client-cannot-register",
        ("own", True): "",
    }


def test_an_allocation_that_fails_registers_nothing():
    text = job(service(port="htp"), service(name="own"))
    assert set(changes(None, text).values()) == {"client-cannot-register"}


def test_a_task_loses_only_its_own_services():
    text = job(service(), service(mode("driver"), name="own"))
    assert changes(None, text) == {("web", True): "", ("own", True): "client-cannot-register"}


def test_a_renamed_service_that_consul_refuses_is_only_removed():
    assert changes(job(service()), job(service(REFUSED, name="new"))) == {
        ("new", True): "refused-by-consul",
        ("web", False): "",
    }


@pytest.mark.parametrize(("version", "reason"), [("1.11.3", ""), ("1.7.7", "refused-by-consul")])
def test_a_check_follows_a_refused_service_only_if_the_sync_goes_on(version, reason):
    after = job(service(REFUSED, check('name = "alive"')))
    assert changes(job(service()), after, version=version) == {
        ("web", True): "refused-by-consul",
        ("alive", True): reason,
    }


def test_no_restart_is_offered_for_what_consul_would_refuse():
    assert group(plan(in_mesh(), in_mesh(own=meta({"a": "c"}))), "web").needs > ACTION_IN_PLACE
    reply = plan(in_mesh(), in_mesh(own=meta({"consul-b": "c"})))
    assert [one.code for one in reply.findings] == ["consul-refuses-service"]
    assert group(reply, "web").needs == ACTION_IN_PLACE
    assert [one.skip_reason for one in group(reply, "web").registrations] == ["refused-by-consul"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (in_mesh(), in_mesh('config { envoy_prometheus_bind_addr = ":1" }', own=REFUSED)),
        (job(service(IN_NOMAD, check())), job(service(IN_NOMAD, check(), port="htp"))),
        (job(service(check())), job(service(REFUSED, check('initial_status = "passing"')))),
    ],
    ids=["bootstrap", "Nomad's check", "Consul's check"],
)
def test_nothing_else_of_a_failing_service_asks_for_a_restart(before, after):
    reply = plan(before, after)
    assert {one.code for one in reply.findings} <= CODES
    assert reply.findings
    assert group(reply, "web").needs == ACTION_IN_PLACE


def test_an_old_warning_is_not_the_changes():
    reply = plan(job(ingress()), job(ingress(), task='env { A = "b" }'))
    assert_says(reply, SEVERITY_WARNING, None)
    assert "ingress-listener-unmapped" in [one.code for one in reply.preexisting]


def test_no_other_finding_offers_a_restart_that_would_fail():
    reply = plan(job(service()), job(service(port="htp"), 'kill_signal = "SIGINT"'))
    [stale] = [one for one in reply.findings if one.code == "stale-task-setting"]
    assert stale.fix.startswith("do not restart or replace anything yet")
    assert not stale.command
