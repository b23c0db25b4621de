"""Builds one-task jobs and checks their drivers' config."""

import pytest

from meshplan.v1 import input_pb2
from meshplan_server import jobspec
from meshplan_server.admission import admit
from meshplan_server.nomad.environment import interpolate, job_variables
from meshplan_server.nomad.target import Target
from meshplan_server.plan.group_version import groups_of
from meshplan_server.task_start.drivers import check_config
from tests.support import job_input

BRIDGE = 'network {\n mode = "bridge"\n port "http" {}\n}\n'
HOST_PORT = 'network {\n port "http" {}\n}\n'
TASK_PORT = 'resources {\n network {\n port "db" {}\n}\n}\n'
SIDECAR = 'service {\n name = "web"\n port = "80"\n connect {\n sidecar_service {}\n}\n}\n'
VOLUME = 'volume "data" {\n type = "host"\n source = "data"\n}\n'

_NEEDS = {
    "docker": 'image = "app:1"',
    "podman": 'image = "app:1"',
    "java": 'class = "App"',
    "qemu": 'image_path = "local/disk.img"',
}


def job(driver, config, group="", task="", bare=False):
    """The key that the driver needs is added, unless `config` starts with it or it is `bare`."""
    needed = _NEEDS.get(driver, 'command = "/bin/true"')
    if not bare and config.split(" ")[0] != needed.split(" ")[0]:
        config = f"{needed}\n{config}"
    return f"""
        job "shop" {{
          datacenters = ["dc1"]
          group "web" {{
            {group}
            task "app" {{
              driver = "{driver}"
              config {{
                {config}
              }}
              {task}
            }}
          }}
        }}"""


def docker(config, group="", task=""):
    return job("docker", config, group, task)


def cases(*rows):
    """Each row starts with a job, and is named by its config."""
    return [
        pytest.param(*row, id=" ".join(row[0].rpartition("config {")[2].split())[:70])
        for row in rows
    ]


def volume_mount(destination):
    return f'volume_mount {{\n volume = "data"\n destination = "{destination}"\n}}\n'


def admitted(text, version=""):
    written = jobspec.read(job_input(text), 0)
    assert written.is_readable, written.problems
    return admit(written, Target(input_pb2.Target(nomad_version=version)), 0)


def resolver(whole_job, group, task):
    variables = job_variables(whole_job, group) | {"NOMAD_TASK_NAME": task.name}

    def resolve(text):
        filled = interpolate(text, variables.get)
        return None if "${" in filled or "%{" in filled else filled

    return resolve


def problems(text, version=""):
    stored = admitted(text, version)
    return [
        problem
        for side in groups_of(stored).values()
        for task in side.group.tasks
        for problem in check_config(
            side, task, side.task_at(task.name), resolver(stored.job, side.group, task)
        )
    ]


def only_problem(text, version=""):
    [problem] = problems(text, version)
    assert problem.fix
    return problem


def place(problem):
    """The path from the task, such as "config.mount.0.type"."""
    return ".".join(map(str, problem.at[4:]))
