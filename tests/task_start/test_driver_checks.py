"""What drivers refuse once config is decoded. Rows for qemu and Nomad 2 come from source."""

import pytest

from meshplan_server.task_start.drivers import formats
from tests.task_start.driver_support import (
    BRIDGE,
    HOST_PORT,
    SIDECAR,
    TASK_PORT,
    VOLUME,
    cases,
    docker,
    job,
    only_problem,
    place,
    problems,
    volume_mount,
)

DIGEST = "sha256:" + "ab" * 32
BRIDGE_WITH_DNS = 'network {\n mode = "bridge"\n dns { servers = ["192.0.2.53"] }\n}'
IN_SECRETS = 'template {\ndata = "a"\ndestination = "secrets/run"\n}'
PRESTART = 'lifecycle { hook = "prestart" }'


@pytest.mark.parametrize(
    "image",
    ["app", "A/b:1", "r.test:5000/a__b/c--d:v1.2_X", "[::1]:50/d:1", f"a:1@{DIGEST}", DIGEST],
)
def test_valid_images(image):
    assert problems(docker(f'image = "{image}"')) == []


@pytest.mark.parametrize(
    "image",
    ["a/B:1", "a:", "a:1:2", "a:1+b", "a:1 ", "a___b", "a_b.c:50/d", "http://a/b", "a@sha256:ab"],
)
def test_invalid_images(image):
    text = docker(f'image = "{image}"')
    now, before = only_problem(text, "1.9.7"), only_problem(text, "1.9.6")
    assert (now.code, now.is_error, place(now)) == ("driver-refuses-task", True, "config.image")
    assert (before.code, before.is_error) == ("docker-conflict", False)


@pytest.mark.parametrize("piece", ["a", "a-", "a.", "a/", "a__"])
def test_a_very_long_image_name_is_read_to_its_end(piece):
    assert formats.is_image(piece * 100_000 + "a")
    assert not formats.is_image(piece * 100_000 + "!")


@pytest.mark.parametrize(
    "text",
    cases(
        [docker('image = "https://registry.test/app:1"')],
        [docker('image = "app:${meta.Version}"')],
        [docker('ports = ["http"]', HOST_PORT)],
        [docker('ports = ["${NOMAD_META_label}"]', HOST_PORT + 'meta { label = "http" }')],
        [docker('ports = ["${meta.label}"]', HOST_PORT)],
        [docker('ports = ["web"]', BRIDGE)],
        [docker('ports = ["web"]\nnetwork_mode = "container:a"', HOST_PORT)],
        [docker('ports = ["web"]\nnetwork_mode = "${meta.mode}"', BRIDGE)],
        [docker('ports = ["http"]\nport_map { web = 80 }', HOST_PORT)],
        [docker("port_map { web = 80 }", task=TASK_PORT)],
        [docker("port_map {}", HOST_PORT)],
        [docker('volumes = ["/srv:/data:ro", "local/a:/secrets/a", "C:/a:C:/b", "${meta.v}"]')],
        [docker('privileged = true\nruntime = "runsc"\ncap_add = ["sys_admin"]')],
        [docker('isolation = "process"')],
        [docker('ulimit = [{ core = "x" }, { core = 1048576, rss = "-1:-1" }]')],
        [docker("cpu_cfs_period = 2000000")],
        [docker('security_opt = ["no-new-privileges", "label:disable", "seccomp=unconfined"]')],
        [docker('extra_hosts = ["a:host-gateway"]\nhostname = "a"', HOST_PORT)],
        [docker('extra_hosts = ["a:::1", "b:192.0.2.1"]', BRIDGE)],
        [docker('dns_servers = ["192.0.2.53"]', BRIDGE_WITH_DNS)],
        [docker('network_mode = "host"', BRIDGE, PRESTART)],
        [docker('entrypoint = ["/bin/sh"]\ncommand = "/secrets/run.sh"')],
        [job("raw_exec", 'command = "/bin/sh"\nargs = ["secrets/run.sh"]')],
        [job("raw_exec", 'work_dir = "C:/srv"')],
        [job("raw_exec", 'work_dir = "${NOMAD_TASK_DIR}"')],
        [job("exec", 'pid_mode = "host"', VOLUME, volume_mount("/data"))],
        [job("java", 'work_dir = "local"')],
        [job("qemu", "port_map { web = 80 }", HOST_PORT)],
    ),
)
def test_what_some_client_starts(text):
    assert problems(text) == []


@pytest.mark.parametrize(
    ("text", "at", "words"),
    cases(
        (docker('image = ""'), "config.image", "empty"),
        (docker('command = "run "'), "config.command", "white space"),
        (docker('image = "a"\nimage_pull_timeout = 5'), "config.image_pull_timeout", "duration"),
        (docker('ports = ["HTTP"]', HOST_PORT), "config.ports.0", '"HTTP"'),
        (docker('ports = ["http"]'), "config.ports.0", '"http"'),
        (docker('ports = ["db"]', task=TASK_PORT), "config.ports.0", '"db"'),
        (docker("port_map { http = 80 }", BRIDGE), "config.port_map", '"port_map"'),
        (docker('volumes = ["/data"]'), "config.volumes.0", '"volumes"'),
        (docker('mount {\ntype = "host"\ntarget = "/a"\n}'), "config.mount.0.type", '"host"'),
        (
            docker('mounts = [{ target = "/a", type = "tmpfs", source = "a" }]'),
            "config.mounts.0.source",
            "tmpfs",
        ),
        *(
            (
                docker(f'mounts = [{{ target = "/a", type = "tmpfs", source = "{text}" }}]'),
                "config.mounts.0.source",
                "tmpfs",
            )
            for text in ("${NOMAD_TASK_DIR}", "/srv/${meta.disk}")
        ),
        (docker("devices = [{}]"), "config.devices.0", '"host_path"'),
        (
            docker('devices = [{ host_path = "/dev/null", cgroup_permissions = "rxw" }]'),
            "config.devices.0.cgroup_permissions",
            '"rxw"',
        ),
        (docker('ulimit { nofile = "1:2:3" }'), "config.ulimit.0.nofile", "ulimit"),
        (docker("ulimit { nofile = 1e19 }"), "config.ulimit.0.nofile", "ulimit"),
        (docker("cpu_hard_limit = true\ncpu_cfs_period = -1"), "config.cpu_cfs_period", "from 0"),
        (docker('security_opt = ["unconfined"]'), "config.security_opt.0", "no value"),
        (docker('isolation = "default"'), "config.isolation", '"default"'),
        (docker('extra_hosts = ["a:host-gateway"]', BRIDGE), "config.extra_hosts.0", "IP"),
        (job("raw_exec", 'command = ""'), "config.command", "empty"),
        (job("raw_exec", 'work_dir = "local"'), "config.work_dir", "absolute"),
        (job("raw_exec", "oom_score_adj = -1"), "config.oom_score_adj", "negative"),
        (
            job("raw_exec", 'cgroup_v2_override = "a"\ncgroup_v1_override { a = "b" }'),
            "config.cgroup_v2_override",
            "both",
        ),
        (job("raw_exec", "", VOLUME, volume_mount("/data")), "volume_mounts.0", "raw_exec"),
        (job("exec", 'ipc_mode = "Host"'), "config.ipc_mode", '"Host"'),
        (job("exec", 'work_dir = "C:/srv"'), "config.work_dir", "absolute"),
        (job("java", "args = []", bare=True), "config", '"jar_path" or "class"'),
        (job("qemu", "", task="resources { memory = 64 }"), "resources.memory", "128"),
        (job("qemu", 'drive_interface = "sata"'), "config.drive_interface", '"sata"'),
        (job("qemu", "port_map { web = 80 }", task=TASK_PORT), "config.port_map.0.web", '"web"'),
    ),
)
def test_what_the_driver_refuses(text, at, words):
    problem = only_problem(text)
    assert (problem.code, problem.is_error, place(problem)) == ("driver-refuses-task", True, at)
    assert words in problem.message


@pytest.mark.parametrize(
    ("text", "last_to_pass", "first_to_refuse"),
    cases(
        (docker('ipv4_address = "192.0.2.1/24"\nnetwork_mode = "own"'), "2.0.0", "2.0.1"),
        (docker('mac_address = "02:42"'), "2.0.0", "2.0.1"),
        (docker("memory_hard_limit = 64"), "2.0.3", "2.0.4"),
        (job("java", 'work_dir = "local"'), "2.0.4", "2.0.5"),
    ),
)
def test_checks_of_later_releases(text, last_to_pass, first_to_refuse):
    """Before that release, Docker itself refuses what the docker driver passes on."""
    before = ["docker-conflict"] if '"docker"' in text else []
    now = only_problem(text, first_to_refuse)
    assert [problem.code for problem in problems(text, last_to_pass)] == before
    assert (now.code, now.is_error) == ("driver-refuses-task", True)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    cases(
        (docker('network_mode = "host"', BRIDGE + SIDECAR), "docker-conflict", "sidecar"),
        (docker('network_mode = "bridge"', BRIDGE), "docker-conflict", "ports"),
        (docker('image_pull_timeout = "600"'), "driver-refuses-task", "must pull"),
        (job("exec2", "", VOLUME, volume_mount("/data")), "driver-refuses-task", "exec2"),
        (
            docker('entrypoint = ["/secrets/run"]', task=IN_SECRETS),
            "command-in-secrets",
            '"/secrets/run"',
        ),
        (job("raw_exec", 'command = "./secrets/run"'), "command-in-secrets", "secrets/run"),
        (job("exec", 'command = "${NOMAD_SECRETS_DIR}/run"'), "command-in-secrets", "/run"),
    ),
)
def test_what_is_likely_but_not_certain(text, code, words):
    problem = only_problem(text)
    assert (problem.code, problem.is_error) == (code, False)
    assert words in problem.message


@pytest.mark.parametrize(
    ("label", "fix"),
    [("htp", 'did you mean "http"?'), ("80:8080", '"static"'), ("db", "move the port")],
)
def test_the_fix_for_a_port_suits_the_mistake(label, fix):
    assert fix in only_problem(docker(f'ports = ["{label}"]', HOST_PORT, TASK_PORT)).fix
