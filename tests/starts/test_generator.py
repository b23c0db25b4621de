import re

from meshplan_server.task_start.drivers.schemas import SCHEMAS
from tests.lab.start_lab import IMAGE, PROXY_IMAGE
from tests.starts import docker
from tests.starts.config import COMMAND
from tests.starts.generator import MUTATIONS, generate

CASES = [generate("test", number) for number in range(2000)]
FOR_DOCKER = [generate("test", number, for_real_docker=True) for number in range(1000)]


def test_a_seed_and_a_number_fix_the_job():
    assert generate("test", 7) == CASES[7]
    assert generate("other", 7)["job"] != CASES[7]["job"]


def test_every_mutation_gets_its_turn():
    applied = {name for case in CASES for name in case["mutations"]}

    assert applied == {mutation.__name__ for mutation in MUTATIONS}


def test_raw_exec_runs_only_the_harmless_command():
    """These tasks really run, as root."""
    raw_task = re.compile(r'^      driver = "raw_exec"\n.*?^    \}', re.MULTILINE | re.DOTALL)
    tasks = [task for case in CASES for task in raw_task.findall(case["job"])]
    commands = {command for task in tasks for command in re.findall(" command = (.*)", task)}

    assert {command.strip("[]") for command in commands} - {f'"{COMMAND}"'} == set()
    assert len(tasks) > 100


def test_every_key_of_the_docker_driver_gets_its_turn_with_real_docker():
    keys = {key for case in FOR_DOCKER for key in re.findall(r"(?m)^ +(\w+) [={]", case["job"])}
    applied = {name for case in FOR_DOCKER for name in case["mutations"]}

    assert SCHEMAS["docker"].keys() - keys == {"force_pull"}
    assert applied >= {mutation.__name__ for mutation in docker.MUTATIONS}


def test_real_docker_is_sent_to_no_registry():
    images = {name for case in FOR_DOCKER for name in re.findall(' image = "(.+)"', case["job"])}

    assert images == {IMAGE, PROXY_IMAGE}
