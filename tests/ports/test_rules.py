"""What the lab of `cases.py` cannot run: other drivers, unknown values, and what is only said."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO
from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from tests.ports.cases import ADD, APP, BOTH, CHECKED, IDLE, STATIC, TO, meshed
from tests.ports.jobs import (
    BY_DRIVER,
    FOLLOWS,
    ON_THE_HOST,
    PUBLISHED,
    TAGGED,
    bridged,
    check,
    container,
    job,
    listens_on,
    process,
    service,
    sidecar,
)
from tests.ports.warned import warnings
from tests.support import plan, replace_once


def podman(config="", *lines, name="app"):
    return container(config, *lines, name=name, driver="podman")


def grpc(*lines):
    written = check(*lines, path="").replace('"http"', '"grpc"')
    return bridged({}, service(sidecar(), written, port="8080"), APP)


def beside(port, line):
    """A service on a second port, which the container does not publish."""
    return job({"http": TO, "other": port}, service(line, port="other"), container(PUBLISHED))


# The rows for Podman were seen on Podman 4.3.1, run as root.
RULES = {
    "podman, not published": (job(TO, CHECKED, podman()), ADD),
    "podman, published": (job(TO, CHECKED, podman(PUBLISHED)), None),
    "podman advertises its container": (job(TO, podman("", service(TAGGED))), None),
    "podman advertises no port without to": (
        job(STATIC, podman(PUBLISHED, CHECKED)),
        'set address_mode = "host" on the service',
    ),
    "podman, told to advertise the host": (
        job(STATIC, podman(PUBLISHED, service('address_mode = "host"', TAGGED))),
        None,
    ),
    "podman has an address on a bridge": (bridged(TO, podman("", service(BY_DRIVER))), None),
    "podman never leaves a bridge": (bridged(TO, CHECKED, podman(ON_THE_HOST)), None),
    "podman joins a task that publishes": (
        job(TO, CHECKED, podman(PUBLISHED, name="pod"), podman('network_mode = "task:pod"')),
        None,
    ),
    "podman joins a task that does not": (
        job(TO, CHECKED, podman(IDLE, name="pod"), podman('network_mode = "task:pod"')),
        'config of task "pod"',
    ),
    "exec": (job("", CHECKED, process(driver="exec")), None),
    "exec, with to": (job(TO, CHECKED, process(FOLLOWS, driver="exec")), "no port is mapped"),
    "a template that is not in the job": (
        job(TO, CHECKED, process('template {; source = "local/a"; destination = "local/b"; }')),
        None,
    ),
    "a template that gives the host's side": (
        job(
            TO,
            CHECKED,
            process('template {; data = "{{ env `NOMAD_ADDR_http` }}"; destination = "a"; }'),
        ),
        None,
    ),
    "an unknown driver": (job(TO, CHECKED, container(driver="containerd-driver")), None),
    "an unknown driver beside a container": (
        job(TO, CHECKED, APP, container(name="vm", driver="firecracker")),
        None,
    ),
    "a container outside the job": (
        job(STATIC, CHECKED, container('network_mode = "container:vpn"')),
        None,
    ),
    "the node picks the network": (
        job("", CHECKED, container('network_mode = "${meta.network}"')),
        None,
    ),
    "the node picks the label": (job(TO, CHECKED, container('ports = ["${meta.port}"]')), None),
    "a misspelt label has its own error": (job(TO, CHECKED, container('ports = ["htp"]')), None),
    "a misspelt key has its own error": (job(TO, CHECKED, container('port = ["http"]')), None),
    "leaving a bridge has its own warning": (bridged(TO, CHECKED, container(ON_THE_HOST)), None),
    "an address elsewhere": (job(STATIC, service('address = "db.example"', check()), APP), None),
    "a program outside the job": (job(STATIC, CHECKED, container(IDLE)), None),
    "a static port left out": (beside("static = 9100", TAGGED), None),
    "a static port left out, checked": (beside("static = 9100", check()), 'add "other"'),
    "a static port left out, mapped": (beside("static = 9100; to = 80", TAGGED), 'add "other"'),
    "Nomad's own port left out, checked": (beside("static = 4646", check()), None),
    "no program outside has a dynamic port": (job("", CHECKED, container(IDLE)), ADD),
    "a program that sleeps first": (
        job(STATIC, CHECKED, container('args = ["-c", "sleep 5 && web"]')),
        ADD,
    ),
    "a host network that may be loopback": (
        job(f'{BOTH}; host_network = "lo"', service(check(), port="8081"), container(PUBLISHED)),
        None,
    ),
    "an exposed gRPC check with no path": (grpc("expose = true"), 'set path = "/grpc.health'),
    "a gRPC check that is not exposed": (grpc(), 'set expose = true and path = "/grpc.health'),
}


def said(after, before=None, **options):
    return [f"{one.message}; {one.fix}" for one in warnings(after, before, **options)]


@pytest.mark.parametrize(("text", "words"), RULES.values(), ids=RULES)
def test_a_rule(text, words):
    assert [words in one for one in said(text)] == ([True] if words else [])


@pytest.mark.parametrize(("version", "count"), [("1.10.5", 1), ("1.11.3", 0)])
def test_mode_none_is_a_dead_end_where_it_starts_at_all(version, count):
    found = said(job("", CHECKED, process(), mode="none"), version=version)
    assert ['has mode "none"' in one for one in found] == [True] * count


def given(text, **fields):
    text = 'variable "given" {}\n' + text
    return JobInput(file=JobFile(name="job.hcl", text=text, **fields))


@pytest.mark.parametrize(
    "text",
    [
        job(TO, CHECKED, container("ports = var.given")),
        job(TO, CHECKED, container("network_mode = var.given")),
        job(TO, CHECKED, process("env { PORT = var.given }")),
        job("static = 8080; to = var.given", process(FOLLOWS, CHECKED)),
        job(TO, CHECKED, container(f"[[ if .host ]]; {ON_THE_HOST}; [[ end ]]")),
        job(
            TO, CHECKED, container(f"[[ if .a ]]; init = true; [[ else ]]; {PUBLISHED}; [[ end ]]")
        ),
    ],
    ids=["ports", "network_mode", "env", "to", "a branch taken", "a branch left out"],
)
def test_nothing_is_said_of_what_rests_on_a_stand_in(text):
    assert said(given(text, stand_ins=StandIns(variables=["*"]))) == []


def test_a_stand_in_elsewhere_excuses_nothing():
    text = replace_once(job(TO, CHECKED, APP), '"lab/web:1"', "var.given")
    [found] = said(given(text, stand_ins=StandIns(variables=["*"])))
    assert ADD in found


def test_a_value_of_env_from_a_variable_is_withheld():
    before = job(TO, CHECKED, container(PUBLISHED, listens_on(8080)))
    after = replace_once(before, '"8080"', "var.given")
    [found] = said(given(after, variables={"given": "47113"}), before)
    assert "moves to" in found
    assert "47113" not in found


def test_a_service_with_neither_checks_nor_tags_is_information():
    [found] = [one for one in plan(None, job(TO, service(), APP)).findings if ADD in one.fix]
    assert (found.code, found.severity) == ("wrong-service-port", SEVERITY_INFO)


def test_a_port_that_was_never_published_is_not_the_changes():
    reply = plan(job(TO, CHECKED, APP), job("to = 8081", CHECKED, APP))
    assert [one.code for one in reply.preexisting] == ["check-cannot-pass"]
    assert "check-cannot-pass" not in [one.code for one in reply.findings]


def test_a_new_check_of_such_a_port_is_the_changes():
    [found] = warnings(job(TO, CHECKED, APP), job(TO, service(), APP))
    assert found.code == "check-cannot-pass"


def test_a_moved_to_is_taken_to_follow_a_program_whose_port_the_job_does_not_show():
    [found] = warnings(meshed(8081, sidecar(), task=""), meshed(8080, sidecar(), task=""))
    assert found.code == "old-service-port"
