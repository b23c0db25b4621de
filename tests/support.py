"""Shorthands for building requests and reading replies."""

import re
from pathlib import Path

from meshplan.v1.input_pb2 import Cluster, JobFile, JobInput, Target
from meshplan.v1.plan_service_pb2 import ParseJobRequest, PlanUpdateRequest
from meshplan_server.api import methods
from meshplan_server.findings.rules import Rule

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, side):
    [path] = (EXAMPLES / name).glob(f"{side}.*")
    return path.read_text()


def job_input(job, name="job.nomad.hcl"):
    """From a file's text, a Job or a JobInput."""
    if job is None or isinstance(job, JobInput):
        return job
    return (
        JobInput(file=JobFile(name=name, text=job)) if isinstance(job, str) else JobInput(job=job)
    )


def parse(job, version=""):
    request = ParseJobRequest(job=job_input(job), target=Target(nomad_version=version))
    return methods.parse_job(request)


def plan(current, desired, *, version="", nodes=0, **fields):
    fields.setdefault("target", Target(nomad_version=version))
    fields.setdefault("cluster", Cluster(node_count=nodes))
    sides = {"current": job_input(current, "old.hcl"), "desired": job_input(desired, "new.hcl")}
    return methods.plan_update(PlanUpdateRequest(**sides, **fields))


def group(reply, name):
    [found] = [one for one in reply.groups if one.name == name]
    return found


def replace_once(text, old, new):
    assert text.count(old) == 1, f"{old!r} occurs {text.count(old)} times"
    return text.replace(old, new)


def codes_in(module):
    return {one.code for one in vars(module).values() if isinstance(one, Rule)}


def named_bugs(reply):
    """The findings about known bugs, by the Nomad issue that each names."""
    known = (one for one in reply.findings if one.code == "known-nomad-bug")
    return {int(re.search(r"issue (\d+),", one.details[0])[1]): one for one in known}
