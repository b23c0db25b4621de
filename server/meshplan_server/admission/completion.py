"""The defaults that depend on other fields, and the spellings that the server evens out."""

import posixpath

from meshplan.v1.common_pb2 import Identity, ScalingPolicy
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.resources_pb2 import Resources
from meshplan.v1.service_pb2 import Check, Service
from meshplan.v1.task_pb2 import Artifact, Task
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.limits import LONGEST_NAME
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.jobspec.empties import NULL_IDENTITY, note_if_empty
from meshplan_server.nomad import environment
from meshplan_server.nomad.services import set_namespace
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import Kind, block_of
from meshplan_server.schema.paths import Path

# Nomad completes a group's services as if they were in a task of this name.
_NO_TASK = "group"


def complete_job(admitted: AdmittedJob) -> None:
    job, target = admitted.job, admitted.target
    if not job.HasField("name"):
        job.name = job.id
    job.namespace = job.namespace or target.namespace
    if job.HasField("multiregion"):
        job.region = "global"
    elif job.region in ("", "global"):
        job.region = target.region
    if not job.HasField("priority") and not target.has(Trait.SERVER_PRIORITY_BY_DEFAULT):
        job.priority = 50
    job.priority = job.priority or target.default_priority
    if not job.datacenters and target.has(Trait.ANY_DATACENTER_BY_DEFAULT):
        job.datacenters.append("*")
    _keep_only_the_job_wide_limit(job)


def _keep_only_the_job_wide_limit(job: Job) -> None:
    """The rest is set to zero, not cleared, so that admitting the result again adds no default."""
    kept = ("stagger", "max_parallel") if job.update.max_parallel > 0 else ()
    for field in block_of(job.update).fields:
        if field.name in kept:
            continue
        if field.kind is Kind.DURATION:
            getattr(job.update, field.name).Clear()
        else:
            setattr(job.update, field.name, type(field.default)())


def complete_group(admitted: AdmittedJob, group: Group, at: Path) -> None:
    job, target = admitted.job, admitted.target
    if not group.HasField("count"):
        group.count = group.scaling.min if group.scaling.HasField("min") else 1
    if group.HasField("scaling"):
        _complete_scaling(job, group, None, group.scaling)
    if job.type == "system" and not group.count and target.has(Trait.SYSTEM_COUNT_IS_AT_LEAST_ONE):
        group.count = 1
    if group.HasField("disconnect") and target.has(Trait.DISCONNECT_TAKES_OLDER_FIELDS):
        _take_older_disconnect_fields(group)
    for spread in group.spreads:
        spread.ClearField("empty_fields")
    group.ClearField("empty_fields")
    for name in sorted(group.volumes):
        if group.volumes[name].type not in ("host", "csi"):
            del group.volumes[name]
            note_if_empty(block_of(group).by_name["volumes"], group)
            cause = f"Nomad drops volume {quote(name)}, because it does not know its type"
            fix = 'set type to "host" or "csi"'
            admitted.problems.append(
                Problem("ignored-field", at.child("volumes", name), cause, fix, SEVERITY_WARNING)
            )
    for service in group.services:
        service.name = service.name or f"{job.name}-{group.name}"
        _complete_service(job, group, _NO_TASK, service)
    for index, task in enumerate(group.tasks):
        _complete_written_task(job, group, task, target)
        if target.has(Trait.NESTED_SECRET_CONFIG_CRASHES_SCHEDULER):
            _warn_of_nested_secret_config(admitted, task, at.child("tasks", index))
    if not target.has(Trait.TASK_SCALING_HAS_DEFAULT_TYPE):
        for index, written in enumerate(at.group.read(admitted.written.job).tasks):
            for position, policy in enumerate(written.scaling_policies):
                group.tasks[index].scaling_policies[position].type = policy.type


def _warn_of_nested_secret_config(admitted: AdmittedJob, task: Task, at: Path) -> None:
    cause = (
        "Nomad's scheduler crashes when it compares a list or a map in a secret's config, so an"
        " update that keeps this one may change no allocation of the job, whatever the plan says"
    )
    for index, secret in enumerate(task.secrets):
        for key in sorted(secret.config):
            if secret.config[key].WhichOneof("kind") in ("list_value", "map_value"):
                path = at.child("secrets", index, "config", key)
                fix = "give it a string or a number"
                admitted.problems.append(
                    Problem("crashes-scheduler", path, cause, fix, SEVERITY_WARNING)
                )


def _take_older_disconnect_fields(group: Group) -> None:
    disconnect = group.disconnect
    if group.HasField("max_client_disconnect") and not disconnect.lost_after.ByteSize():
        disconnect.lost_after.CopyFrom(group.max_client_disconnect)
    stops = group.HasField("stop_after_client_disconnect")
    if stops and not disconnect.HasField("stop_on_client_after"):
        disconnect.stop_on_client_after.CopyFrom(group.stop_after_client_disconnect)


def _complete_scaling(job: Job, group: Group, task: Task | None, policy: ScalingPolicy) -> None:
    if not policy.HasField("min"):
        policy.min = 0 if task else group.count
    policy.target.clear()
    policy.target.update(Namespace=job.namespace, Job=job.id, Group=group.name)
    if task:
        policy.target["Task"] = task.name


def _complete_written_task(job: Job, group: Group, task: Task, target: Target) -> None:
    task.ClearField("empty_fields")
    _complete_resources(task.resources)
    _drop_mounts_of_nothing(task)
    if not task.lifecycle.hook and target.has(Trait.EMPTY_LIFECYCLE_IS_DROPPED):
        task.ClearField("lifecycle")
    if not task.schedule.HasField("cron"):
        task.ClearField("schedule")
    for artifact in task.artifacts:
        if not artifact.HasField("destination"):
            artifact.destination = _default_destination(artifact)
    for template in task.templates:
        unset = not template.HasField("change_signal") and template.change_mode == "signal"
        template.change_signal = "SIGHUP" if unset else template.change_signal.upper()
    if task.HasField("vault"):
        task.vault.change_signal = task.vault.change_signal.upper()
    for policy in task.scaling_policies:
        _complete_scaling(job, group, task, policy)
    for service in task.services:
        service.name = service.name or f"{job.name}-{group.name}-{task.name}"
        for check in service.checks:
            check.ClearField("task")
        _complete_service(job, group, task.name, service)
    complete_identities(task, target)


def _complete_resources(resources: Resources) -> None:
    if not resources.HasField("cpu"):
        resources.cpu = 0 if resources.HasField("cores") else 100
    resources.cores = resources.cores


def _drop_mounts_of_nothing(task: Task) -> None:
    for index in reversed(range(len(task.volume_mounts))):
        if not task.volume_mounts[index].HasField("volume"):
            del task.volume_mounts[index]


def _default_destination(artifact: Artifact) -> str:
    if artifact.mode != "file":
        return "local/"
    return posixpath.normpath("local/" + posixpath.basename(artifact.source.rstrip("/")))


def complete_identities(task: Task, target: Target) -> None:
    if not target.has(Trait.NAMED_IDENTITIES):
        return
    for identity in task.identities:
        name_identity(identity)
    defaults = [index for index, one in enumerate(task.identities) if one.name == "default"]
    if defaults:
        task.identity.CopyFrom(task.identities[defaults[-1]])
        del task.identities[defaults[-1]]
        note_if_empty(block_of(task).by_name["identities"], task)
    if task.HasField("identity"):
        name_identity(task.identity)


def name_identity(identity: Identity) -> None:
    if identity.name in ("", "default"):
        identity.name = "default"
        identity.aud[:] = ["nomadproject.io"]
        identity.ClearField("empty_fields")
    if identity.change_signal:
        identity.change_signal = identity.change_signal.upper()


def _complete_service(job: Job, group: Group, task: str, service: Service) -> None:
    if not service.task and task != _NO_TASK:
        service.task = task
    base = f"{job.name}-{group.name}-{task}"
    names = {"JOB": job.name, "TASKGROUP": group.name, "TASK": task, "BASE": base}
    service.name = environment.interpolate(service.name, names.get, LONGEST_NAME)
    set_namespace(job, service)
    if service.HasField("weights"):
        weights = service.weights
        weights.passing, weights.warning = max(weights.passing, 1), max(weights.warning, 1)
    if service.connect.HasField("sidecar_task"):
        overlay = service.connect.sidecar_task
        _complete_resources(overlay.resources)
        _drop_mounts_of_nothing(overlay)  # type: ignore[arg-type]
        if NULL_IDENTITY in overlay.identities:
            real = [identity for identity in overlay.identities if identity != NULL_IDENTITY]
            overlay.ClearField("identities")
            overlay.identities.extend(real)
    for check in service.checks:
        _complete_check(service, check)


def _complete_check(service: Service, check: Check) -> None:
    check.name = check.name or f"service: {quote(service.name)} check"
    check.on_update = check.on_update or service.on_update
    if not check.task and service.task not in ("", _NO_TASK):
        check.task = service.task
    if check.HasField("check_restart") and not check.check_restart.HasField("grace"):
        check.check_restart.grace.seconds = 1
    for name in ("success_before_passing", "failures_before_warning", "failures_before_critical"):
        if getattr(check, name) < 0:
            check.ClearField(name)
