"""What Docker and Podman refuse. The rows for Windows and Nomad 2 come from source."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from tests.support import plan
from tests.task_start import docker_cases
from tests.task_start.docker_cases import bind, docker, volumes, written
from tests.task_start.driver_support import (
    BRIDGE,
    HOST_PORT,
    TASK_PORT,
    cases,
    job,
    only_problem,
    problems,
)

ON_WINDOWS = 'constraint {\n attribute = "${attr.kernel.name}"\n value = "windows"\n}'
GENERATED = """dynamic "template" {
  for_each = var.name
  content {
    destination = "b"
    data        = "b"
  }
}"""
SHIPPER = 'task "shipper" {\n driver = "docker"\n config { image = "a:1" }\n}'
EARLIER = 'task "first" {\n driver = "raw_exec"\n config { command = "/bin/true" }\n}'


@pytest.mark.parametrize("text", cases(*([one] for one in docker_cases.STARTS)))
def test_what_docker_starts(text):
    assert problems(text) == []


@pytest.mark.parametrize(
    ("text", "words", "severity"),
    cases(
        *((*row, SEVERITY_ERROR) for row in docker_cases.ERRORS),
        *((*row, SEVERITY_WARNING) for row in docker_cases.WARNINGS),
        *((*row, SEVERITY_INFO) for row in docker_cases.INFORMATION),
    ),
)
def test_what_docker_refuses(text, words, severity):
    problem = only_problem(text)
    assert (problem.severity, words in problem.message) == (severity, True), problem.message


@pytest.mark.parametrize(
    "text",
    [
        bind("local/a", task='artifact { source = "https://example.test/a.zip" }'),
        bind("local/a", task='dispatch_payload { file = "a/input" }'),
        bind("local/a", task=written("local/${meta.name}")),
        bind("local/a", task=written("../app/local/a")),
        bind("local/a", task=written("local/b").replace("exec", "{{ writeToFile }}")),
        bind("local/a", group="ephemeral_disk { sticky = true }"),
        bind("local/a", group=EARLIER),
        bind("../alloc/a", group=SHIPPER),
        bind("../shipper/local/a", group=SHIPPER),
        bind("secrets/vault_token"),
        bind("~/a"),
        volumes("local:/a:ro", "secrets:/a/b", "tmp:/local/b"),
        volumes("/local/of-the-node:/a"),
        docker('entrypoint = ["/local/bin/run"]\nvolumes = ["${meta.tools}"]'),
    ],
)
def test_a_file_that_something_else_may_bring_is_not_missed(text):
    assert problems(text) == []


@pytest.mark.parametrize(
    ("task", "codes"),
    [
        (written("local/${var.name}"), []),
        (GENERATED, []),
        (written("local/b").replace("serve", "${var.name}"), ["mount-source-missing"]),
        ("env { NAME = var.name }", ["mount-source-missing"]),
    ],
)
def test_a_stand_in_hides_a_missing_file_only_if_it_may_write_it(task, codes):
    text = 'variable "name" {}\n' + bind("local/a", task=task)
    desired = JobInput(file=JobFile(name="a.hcl", text=text, stand_ins=StandIns(variables=["*"])))
    assert [one.code for one in plan(None, desired).findings] == codes


@pytest.mark.parametrize(
    ("source", "fix"),
    [
        ("local/b.yml", 'mount "local/a.yml"'),
        ("a.yml", 'mount "local/a.yml"'),
        ("x.ini", "write it"),
    ],
)
def test_the_fix_names_the_template_that_was_meant(source, fix):
    assert only_problem(volumes(f"{source}:/b")).fix.startswith(fix)


def test_a_task_for_windows_is_not_held_to_the_rules_of_linux():
    config = 'command = "C:/Program Files/a.exe"\nnetwork_aliases = ["a"]'
    assert len(problems(docker(config))) == 2
    assert problems(docker(config, ON_WINDOWS)) == []
    assert problems(docker(f'{config}\nisolation = "process"')) == []


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        (docker('args = ["sh", "-c", "serve >>/alloc/logs/app.log"]', SHIPPER), True),
        (job("exec", "", task='env { LOGS = "${NOMAD_ALLOC_DIR}/logs" }'), True),
        (docker("", task=written("local/a").replace("serve", "serve 2>/alloc/logs/errors")), True),
        (docker('args = ["--follow=/alloc/logs"]', SHIPPER), False),
        (docker('args = ["/alloc/logs/app.stdout.0", "/alloc/logs/*"]'), False),
        (docker('args = ["/host/alloc/logs/a", "/alloc/logs-old/a"]'), False),
        (job("raw_exec", 'args = ["${NOMAD_ALLOC_DIR}/logs/a"]'), False),
    ],
)
def test_writing_to_the_folder_of_logs(text, is_reported):
    assert problems(text, "2.0.0") == []
    assert [one.code for one in problems(text, "2.0.1")] == [
        "log-folder-is-read-only"
    ] * is_reported


def podman(config, group="", task=""):
    return job("podman", config, group, task)


@pytest.mark.parametrize(
    "text",
    cases(
        [podman('image = "docker://example/app:1"\nports = ["http"]', BRIDGE)],
        [podman('image = "oci-archive:local/App.tar"')],
        [podman("port_map { db = 80 }", task=TASK_PORT)],
        [podman('shm_size = "64m"\nipc_mode = "private"\nuserns = "keep-id:uid=1"')],
        [podman('security_opt = ["no-new-privileges", "unmask=ALL"]\nipc_mode = "task:db"')],
        [podman('volumes = ["local/a:/etc/hosts:U,noexec"]', BRIDGE, written("local/a"))],
    ),
)
def test_what_the_podman_driver_accepts(text):
    assert problems(text) == []


@pytest.mark.parametrize(
    ("text", "words"),
    cases(
        (podman('image = "example/App"'), "image name"),
        (podman('ports = ["htp"]', BRIDGE), '"htp"'),
        (podman("port_map { http = 80 }", HOST_PORT), "own resources"),
        (podman('port_map { http = 80 }\nports = ["http"]', HOST_PORT), "beside"),
        (podman('memory_swap = "512MB"'), '"512MB"'),
        (podman("shm_size = 65536"), '"65536"'),
        (podman('image_pull_timeout = "600"'), "duration"),
        (podman("cpu_hard_limit = true\ncpu_cfs_period = 2000000"), "at most"),
        (podman('ipc_mode = "shared"'), '"shared"'),
        (podman('ipc_mode = "host"\nshm_size = "1g"'), '"shm_size"'),
        (podman('userns = "keep_id"'), '"keep_id"'),
        (podman('logging { driver = "json-file" }'), '"json-file"'),
        (podman('extra_hosts = ["db"]'), '"db"'),
        (podman('security_opt = ["selinux=off"]'), '"selinux=off"'),
        (podman('ulimit { nofile = "unlimited" }'), "whole numbers"),
        (podman('cap_drop = ["net_rwa"]'), '"net_rwa"'),
        (podman('sysctl = { "vm.swappiness" = 1 }'), "for itself"),
        (podman('volumes = ["/data"]'), "source and a target"),
        (podman('volumes = ["/srv:/local"]'), "Podman refuses a second mount"),
        (podman('volumes = ["local/data:/data"]'), "nothing puts"),
        (podman("").replace('"app"', '"my app"'), "named after it"),
    ),
)
def test_what_podman_refuses_is_a_warning(text, words):
    problem = only_problem(text)
    assert (problem.severity, words in problem.message) == (SEVERITY_WARNING, True)
    assert problem.code != "docker-conflict"
