"""Refuses a job that admission would multiply out of all proportion to its file.

What is too large is cut out of the refused job, so that the rest of it can still be checked.
"""

from typing import Any, Final

from meshplan.v1.service_pb2 import Service
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.base.problems import Problem
from meshplan_server.schema.paths import ROOT, Path, Steps

# Names go into the names of services, checks, ports and identities. A valid service name has 63.
LONGEST_NAME = 512
MAX_COPIED_BYTES = 16 * 2**20
MAX_COPIED_BLOCKS = 50_000
_POLICIES: Final = ("update", "reschedule", "migrate")  # which each group gets from the job
_NAMES_OF_A_JOB = ("id", "name", "region", "namespace", "consul_namespace", "vault_namespace")
# All but the name go to its checks.
_NAMES_OF_A_SERVICE = ("name", "task", "on_update", "port", "address")


def enforce(admitted: AdmittedJob) -> None:
    job = admitted.job
    _shorten(admitted, job, _NAMES_OF_A_JOB, ROOT)
    # Tasks get copies of the `vault` and `secret` blocks above them.
    from_job, job_secrets = _handed_down(job), len(job.secrets)
    owners: list[Any] = [job]
    services: list[Service] = []
    size, blocks = len(job.groups) * sum(getattr(job, name).ByteSize() for name in _POLICIES), 0
    for index, group in enumerate(job.groups):
        at, tasks = ("groups", index), list(group.tasks)
        owners += (group, *tasks)
        size += len(tasks) * (from_job + _handed_down(group))
        blocks += len(tasks) * (job_secrets + len(group.secrets))
        if group.HasField("restart"):  # a service may bring a proxy task
            size += (len(tasks) + len(group.services)) * group.restart.ByteSize()
        services += _shorten_names(admitted, group, at)
        for position, task in enumerate(tasks):
            services += _shorten_names(admitted, task, (*at, "tasks", position))
    # Each group gets a constraint for every secret provider in the job.
    providers = {secret.provider for owner in owners for secret in owner.secrets}
    size += len(job.groups) * sum(map(len, providers))
    blocks += len(job.groups) * len(providers)
    services = [one for one in services if one.HasField("check_restart")]
    size += sum(len(one.checks) * one.check_restart.ByteSize() for one in services)
    if size > MAX_COPIED_BYTES or blocks > MAX_COPIED_BLOCKS:
        cause = (
            "handing this job's vault, secret and policy blocks down would add more than"
            f" {MAX_COPIED_BLOCKS:,} blocks or {MAX_COPIED_BYTES // 2**20} MiB"
        )
        admitted.problems.append(Problem("limit-exceeded", ROOT, cause, "split the job"))
        for owner in owners:
            owner.ClearField("vault")
            owner.ClearField("secrets")
        for policy in _POLICIES:
            job.ClearField(policy)
        for group in job.groups:
            group.ClearField("restart")
        for service in services:
            service.ClearField("check_restart")


def _handed_down(owner: Any) -> int:
    return sum(block.ByteSize() for block in (owner.vault, *owner.secrets))


def _shorten_names(admitted: AdmittedJob, owner: Any, at: Steps) -> list[Service]:
    """Of a group or a task, and of its services, which it returns."""
    _shorten(admitted, owner, ("name",), at)
    services: list[Service] = owner.services[:]
    for index, service in enumerate(services):
        _shorten(admitted, service, _NAMES_OF_A_SERVICE, (*at, "services", index))
    return services


def _shorten(admitted: AdmittedJob, owner: Any, names: tuple[str, ...], at: Steps) -> None:
    for name in names:
        if len(text := getattr(owner, name)) > LONGEST_NAME:
            path, cause = Path((*at, name)), f"this {name} is longer than {LONGEST_NAME} characters"
            admitted.problems.append(Problem("limit-exceeded", path, cause, "shorten it"))
            setattr(owner, name, text[:LONGEST_NAME])
