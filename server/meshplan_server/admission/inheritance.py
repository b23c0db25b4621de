"""Passes settings down from job to group to task, before any default can hide their absence."""

from meshplan.v1.common_pb2 import RestartPolicy
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group, ReschedulePolicy
from meshplan.v1.job_pb2 import Job
from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import defaults
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.base.problems import Problem
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import block_of, durations
from meshplan_server.schema.paths import ROOT, Path
from meshplan_server.schema.values import fill


def _restart(attempts: int, interval: str) -> RestartPolicy:
    return RestartPolicy(attempts=attempts, interval=durations.message(durations.parse(interval)))


def _reschedule(attempts: int, function: str, **times: str) -> ReschedulePolicy:
    policy = ReschedulePolicy(
        attempts=attempts, delay_function=function, unlimited=function == "exponential"
    )
    for name in ("interval", "delay", "max_delay"):
        durations.store(getattr(policy, name), durations.parse(times.get(name, "0")))
    return policy


_LONG_RUNNING_RESTART, _BATCH_RESTART = _restart(2, "30m"), _restart(3, "24h")
_RESCHEDULE = {
    "service": _reschedule(0, "exponential", delay="30s", max_delay="1h"),
    "batch": _reschedule(1, "constant", interval="24h", delay="5s"),
}
_NO_RESCHEDULE = _reschedule(0, "")


def hand_down(admitted: AdmittedJob) -> None:
    job = admitted.job
    if not job.HasField("type"):
        job.type = "service"
    deploys = job.type == "system" and admitted.target.has(Trait.SYSTEM_DEPLOYMENTS)
    if job.type == "service" or deploys:
        job.update.SetInParent()
    for index, group in enumerate(job.groups):
        _to_group(admitted, group, ROOT.child("groups", index))
    if job.HasField("vault"):
        # This refuses the fields that the target lacks.
        defaults.apply(admitted, job.vault, ROOT.child("vault"))
    for name in ("migrate", "reschedule", "vault", "secrets"):
        job.ClearField(name)


def _to_group(admitted: AdmittedJob, group: Group, at: Path) -> None:
    job = admitted.job
    for name in ("update", "reschedule", "migrate"):
        passes = job.HasField(name)
        if passes and (name != "update" or group.HasField("update") or not _is_blank(job)):
            fill(getattr(group, name), getattr(job, name))
            admitted.inherited(at.child(name), ROOT.child(name))
    always = job.type in _RESCHEDULE or (
        job.type != "system" and admitted.target.has(Trait.SYSBATCH_HAS_RESCHEDULE_BLOCK)
    )
    if always or group.HasField("reschedule"):
        fill(group.reschedule, _RESCHEDULE.get(job.type, _NO_RESCHEDULE))
    if job.type == "service":
        group.migrate.SetInParent()
    is_long_running = job.type in ("service", "system")
    fill(group.restart, _LONG_RUNNING_RESTART if is_long_running else _BATCH_RESTART)

    if admitted.target.has(Trait.EVERY_GROUP_HAS_CONSUL_BLOCK):
        group.consul.SetInParent()
    if job.consul_namespace and group.HasField("consul") and not group.consul.namespace:
        group.consul.namespace = job.consul_namespace
    _drop_what_the_target_ignores(admitted, group, at)
    for index, service in enumerate(group.services):
        _to_checks(admitted, service, at.child("services", index))
    for index, task in enumerate(group.tasks):
        _to_task(admitted, group, task, at.child("tasks", index))
    group.ClearField("vault")
    group.ClearField("secrets")


def _is_blank(job: Job) -> bool:
    """A stored batch job has an `update` with every field zero, which must not reach its groups."""
    written = [pair for pair in job.update.ListFields() if not pair[0].is_repeated]
    if len(written) < len(block_of(job.update).fields):
        return False
    return not any(value.ByteSize() if field.message_type else value for field, value in written)


def _drop_what_the_target_ignores(admitted: AdmittedJob, group: Group, at: Path) -> None:
    for field, _ in group.vault.ListFields():
        if admitted.target.lacks_field(f"Vault.{field.name}"):
            group.vault.ClearField(field.name)  # type: ignore[arg-type]
            cause = f"Nomad {admitted.target.version} ignores {field.name} in a group's vault"
            problem = Problem(
                "ignored-field", at.child("vault", field.name), cause, severity=SEVERITY_WARNING
            )
            admitted.problems.append(problem)


def _to_task(admitted: AdmittedJob, group: Group, task: Task, at: Path) -> None:
    job, group_at = admitted.job, at.group
    fill(task.restart, group.restart)
    admitted.inherited(at.child("restart"), group_at.child("restart"))

    if not task.HasField("vault") and (group.HasField("vault") or job.HasField("vault")):
        nearest, nearest_at = (group, group_at) if group.HasField("vault") else (job, ROOT)
        task.vault.CopyFrom(nearest.vault)
        admitted.inherited(at.child("vault"), nearest_at.child("vault"))
    if job.vault_namespace and task.HasField("vault") and not task.vault.namespace:
        task.vault.namespace = job.vault_namespace

    if group.secrets or job.secrets:
        # A Nomad bug: a task with secrets of its own gets them twice, and none of its group's.
        nearest_owner, owner_at = (task, at) if task.secrets else (group, group_at)
        for owner, source_at in ((nearest_owner, owner_at), (job, ROOT))[not group.secrets :]:
            for index, secret in enumerate(list(owner.secrets)):
                admitted.inherited(
                    at.child("secrets", len(task.secrets)), source_at.child("secrets", index)
                )
                task.secrets.append(secret)
    for index, service in enumerate(task.services):
        _to_checks(admitted, service, at.child("services", index))


def _to_checks(admitted: AdmittedJob, service: Service, at: Path) -> None:
    if not service.HasField("check_restart"):
        return
    shared = service.check_restart
    for index, check in enumerate(service.checks):
        own = check.check_restart
        own.limit = own.limit if own.limit > 0 else shared.limit
        own.ignore_warnings = own.ignore_warnings or shared.ignore_warnings
        fill(own, shared)
        admitted.inherited(at.child("checks", index, "check_restart"), at.child("check_restart"))
    service.ClearField("check_restart")
