"""Runs `meshplan plan FILE --format json` on each case, through relays, under each set of tokens.

Each plan has a process of its own. It is forked from one that has imported meshplan, because the
imports take longer than the plan.
"""

import multiprocessing
import os
import pkgutil
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import meshplan_cli.main
import meshplan_server
from tests.lab import recording
from tests.lab.relay import Relays
from tests.lookups.tokens import PARTIAL, partial_tokens, standard_tokens

_PROCESSES = multiprocessing.get_context("forkserver")
_PLANS_AT_A_TIME = 8  # they spend much of their time waiting for the agents


class Answer(NamedTuple):
    output: str
    error_output: str = ""
    refused: tuple = ()  # by the relays
    tokens: tuple = ()
    rights: str = ""  # of partial tokens


def plan_all(lab, cases):
    """By case's ID and then by the name of the tokens, the answer of `meshplan plan`."""
    standard = standard_tokens(lab)
    modules = (
        module.name
        for package in (meshplan_cli, meshplan_server)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    )
    planner = [name for name in modules if ".rpc" not in name and "__main__" not in name]
    _PROCESSES.set_forkserver_preload(["__main__", __name__, *planner])

    def plan_one(case):
        partial, rights = partial_tokens(lab, random.Random(case["id"]), case["data"])
        with Relays(lab) as relays:
            answers = {
                name: _plan(relays, case["job"], tokens)
                for name, tokens in (standard | {PARTIAL: partial}).items()
            }
        answers[PARTIAL] = answers[PARTIAL]._replace(rights=rights)
        return case["id"], answers

    return dict(recording.in_threads(plan_one, cases, _PLANS_AT_A_TIME))


def _plan(relays, job, tokens):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.nomad.hcl").write_text(job)
        process = _PROCESSES.Process(target=_run_command, args=(folder, relays.variables(tokens)))
        process.start()
        process.join()
        output, error_output = (Path(folder, name).read_text() for name in ("stdout", "stderr"))
    # A job that writes to Consul has the token in its own text.
    unseen = tuple(token for token in tokens.values() if token not in job)
    return Answer(output, error_output, tuple(relays.take_refused()), unseen)


def _run_command(folder, variables):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.exit(meshplan_cli.main.main(["plan", "job.nomad.hcl", "--format", "json"]))
