"""A driver's config against its schema. The conversions were tried on a real 1.11.3 client."""

import json

import pytest

from meshplan_server.task_start.drivers import is_checked
from tests.support import parse, replace_once
from tests.task_start.driver_support import (
    BRIDGE,
    SIDECAR,
    docker,
    job,
    only_problem,
    place,
    problems,
)


@pytest.mark.parametrize(
    "config",
    [
        'tty = "true"',
        'tty = "0"',
        "tty = null",
        'shm_size = "64"',
        'shm_size = "1e3"',
        'shm_size = "9223372036854775807"',
        "shm_size = 1e18",
        "hostname = 1.5",
        "args = [8080, true, null]",
        'labels { team = "shop" }',
        'labels { a = "1" }\nlabels { b = 2 }',
        "labels = [{ a = 1, b = true }, null]",
        'auth = { username = "u" }',
        'auth = [[{ username = "u" }, { password = "p" }]]',
        'auth = { "//" = [1] }',
        "auth = []",
        'storage_opt = { size = 1, "//" = [1] }',
        'mounts = [{ target = "/a", volume_options = { labels = [{ a = "b" }] } }]',
        'logging {\n type = "journald"\n config { tag = "app" }\n}',
        'shm_size = "${attr.memory.totalbytes}"',
        'tty = "${meta.tty}"',
        'args = "${concat([NOMAD_TASK_NAME], [NOMAD_TASK_NAME])}"',
    ],
)
def test_what_a_client_converts(config):
    assert problems(docker(config)) == []


@pytest.mark.parametrize(
    ("config", "at", "words"),
    [
        ('tty = "yes"', "tty", "must be true or false, not other text"),
        ('tty = "True"', "tty", "must be true or false"),
        ("tty = 1", "tty", "not a number"),
        ('tty = "${NOMAD_TASK_NAME}"', "tty", "must be true or false"),
        ('shm_size = "64m"', "shm_size", "must be a whole number"),
        ("shm_size = true", "shm_size", "not a bool"),
        ("shm_size = 1.5", "shm_size", "not a fraction"),
        ("shm_size = 9223372036854775807", "shm_size", "beyond 64 bits"),
        ('shm_size = "1e999999"', "shm_size", "must be a whole number"),
        ("container_exists_attempts = -1", "container_exists_attempts", "not a negative one"),
        ('command = ["a"]', "command", "must be a string, not a list"),
        ('args = "a"', "args", "must be a list of strings, not a string"),
        ('args = "-p ${NOMAD_ALLOC_ID}"', "args", "must be a list of strings"),
        ('args = "${NOMAD_TASK_NAME}"', "args", "must be a list of strings"),
        ('args = ["a", ["b"]]', "args.1", 'each item of "args"'),
        ('labels = ["a=b"]', "labels.0", "must be a map of strings"),
        ('labels = { a = ["b"] }', "labels.0.a", '"labels.a"'),
        ('auth = "a"', "auth", "must be a block"),
        ("auth {}\nauth {}", "auth.1", '2 "auth" blocks'),
        ('auth = [[{ email = "a" }, { email = "b" }]]', "auth.0.1.email", "set twice"),
        ("auth = [[null]]", "auth.0", "must be a block"),
        ('devices = ["/dev/null"]', "devices.0", "must be a block"),
        ('storage_opt = ["a=b"]', "storage_opt.0", "must be a block of strings"),
        (
            'mounts = [{ volume_options = { labels = { a = "b" } } }]',
            "mounts.0.volume_options.labels",
            "must be a list of maps",
        ),
    ],
)
def test_what_a_client_cannot_decode(config, at, words):
    problem = only_problem(docker(config))
    assert (problem.code, problem.is_error) == ("invalid-driver-config", True)
    assert place(problem) == f"config.{at}"
    assert problem.message.startswith('task "app" cannot start: ')
    assert words in problem.message


@pytest.mark.parametrize(
    ("driver", "config", "key", "fix"),
    [
        ("docker", "forcepull = true", "forcepull", 'did you mean "force_pull"?'),
        ("docker", "TTY = true", "TTY", 'did you mean "tty"?'),
        ("docker", 'environment = { A = "b" }', "environment", "env block"),
        ("docker", "memory = 256", "memory", "resources block"),
        ("docker", 'user = "1000"', "user", "on the task"),
        ("docker", 'auth { user = "u" }', "user", '"username"'),
        ("docker", 'mount { destination = "/a" }', "destination", '"target"'),
        ("docker", 'password = "p"', "password", '"auth"'),
        ("raw_exec", 'image = "a"', "image", "docker driver"),
        ("exec", 'ports = ["http"]', "ports", "NOMAD_PORT_"),
        ("java", 'jar = "a.jar"', "jar", '"jar_path"'),
        ("qemu", "memory = 512", "memory", "resources block"),
    ],
)
def test_an_unknown_key(driver, config, key, fix):
    problem = only_problem(job(driver, config))
    assert problem.is_error
    assert problem.at[-1] == key
    assert f'no key "{key}"' in problem.message
    assert fix in problem.fix


@pytest.mark.parametrize(
    ("driver", "key"), [("docker", "image"), ("exec", "command"), ("qemu", "image_path")]
)
def test_a_missing_key(driver, key):
    problem = only_problem(job(driver, "args = []", bare=True))
    assert (place(problem), problem.is_error) == ("config", True)
    assert f'needs "{key}"' in problem.message


@pytest.mark.parametrize(
    ("driver", "config", "last_without", "first_with"),
    [
        ("docker", 'group_add = ["audio"]', "1.5.6", "1.5.7"),
        ("docker", 'cgroupns = "host"', "1.10.2", "1.10.3"),
        ("raw_exec", 'work_dir = "/srv"', "1.9.1", "1.9.2"),
        ("qemu", 'machine_type = "q35"', "1.11.0", "1.11.1"),
    ],
)
def test_a_key_of_a_later_release(driver, config, last_without, first_with):
    assert problems(job(driver, config), first_with) == []
    problem = only_problem(job(driver, config), last_without)
    assert problem.is_error
    assert f"Nomad {first_with} or later" in problem.fix


@pytest.mark.parametrize(
    ("driver", "config", "version"),
    [
        ("podman", "forcepull = true", ""),
        ("podman", "shm_size = []", ""),
        ("exec2", 'unvail = ["r:/etc"]', ""),
        ("docker", "forcepull = true", "1.3.14"),
        ("docker", "forcepull = true", "2.9.0"),
        ("docker", 'cgroupns = "host"', "1.8.12+ent"),
    ],
)
def test_a_release_that_we_have_not_read_gives_a_warning(driver, config, version):
    problem = only_problem(job(driver, config), version)
    assert (problem.code, problem.is_error) == ("invalid-driver-config", False)


@pytest.mark.parametrize("entrypoint", ['"/init"', '["/init"]'])
def test_podman_takes_either_entrypoint(entrypoint):
    assert problems(job("podman", f"entrypoint = {entrypoint}")) == []


@pytest.mark.parametrize(
    ("config", "places"),
    [
        ({"image": "app:1", "//": "a comment", "tty": None}, []),
        ({"image": "app:1", "bogus": None}, ["config.bogus"]),
        ({"image": None}, ["config"]),
        ({"image": "app:1", "labels": {"a": "b"}}, ["config.labels"]),
        ({"image": "app:1", "auth": {"username": "u"}}, []),
    ],
)
def test_shapes_that_only_json_can_have(config, places):
    task = {"Name": "app", "Driver": "docker", "Config": config}
    text = json.dumps({"Job": {"ID": "shop", "TaskGroups": [{"Name": "web", "Tasks": [task]}]}})
    assert [place(problem) for problem in problems(text)] == places


@pytest.mark.parametrize(
    "config",
    [
        'auth = "hunter2"',
        'auth { password = ["hunter2"] }',
        'args = "--key hunter2"',
        'labels = "a=hunter2"',
        'logging { config = "hunter2" }',
        'tty = "hunter2"',
        'entrypoint = ["run --key hunter2"]',
        'logging {\n type = "syslog"\n config { syslog-address = "me:hunter2@host" }\n}',
        'image = "me:hunter2@registry.test/app"',
        'command = "/secrets/run.sh hunter2"',
    ],
)
def test_no_value_that_may_be_secret_is_repeated(config):
    found = problems(docker(config))
    assert found
    assert "hunter2" not in repr(found)


def test_a_sidecar_is_checked_with_its_overrides():
    assert problems(docker("", BRIDGE + SIDECAR)) == []
    override = 'connect {\n sidecar_task {\n config { imgae = "envoy:1" }\n}'
    problem = only_problem(docker("", BRIDGE + replace_once(SIDECAR, "connect {", override)))
    assert problem.at == ("groups", 0, "tasks", 1, "config", "imgae")
    assert '"connect-proxy-web"' in problem.message


def test_the_problems_of_one_config_are_bounded():
    assert len(problems(docker("\n".join(f"key{n} = 1" for n in range(200))))) == 50


def test_an_unknown_driver_is_not_checked():
    assert is_checked("docker")
    assert not is_checked("containerd-driver")
    assert problems(job("containerd-driver", "anything = [[1]]")) == []


@pytest.mark.parametrize(("name", "is_unknown"), [("true", False), ("false", False), ("yes", True)])
def test_a_constant_in_a_config_is_no_variable(name, is_unknown):
    findings = parse(docker(f'hostname = "$${{{name}}}"')).findings
    assert ("unknown-variable-reference" in [one.code for one in findings]) is is_unknown
