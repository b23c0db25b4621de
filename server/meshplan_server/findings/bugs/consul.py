"""Bugs of services in Consul, of their checks, and of Connect."""

import functools
from collections.abc import Callable, Iterator

from meshplan.v1.plan_pb2 import CHANGE_KIND_REMOVED
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CONFIG_ENTRY, REGISTRATION_KIND_SIDECAR
from meshplan_server.base.remembered import remembered
from meshplan_server.findings.bugs.bug import (
    Harm,
    as_written,
    first,
    in_place,
    on_update,
    replace_them,
    service_where,
    submitted,
)
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At
from meshplan_server.nomad import mesh
from meshplan_server.nomad.checks import check_identity
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion, shared_tasks
from meshplan_server.plan.job_update import Submitter
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart

_INTO_A_TASK = "move the check to a service of its task"


@on_update(8754, "-1.0.8 1.1.0-1.1.2", "Consul will keep the old upstreams", replace_them)
def upstreams_change(group: GroupAnalysis) -> At | None:
    """Unless the service changes too, in a field that takes the upstreams along."""
    if not in_place(group):
        return None
    for delta in group.deltas:
        old, new = delta.before, delta.after
        if old and new and old.service and new.service and new.kind == REGISTRATION_KIND_SIDECAR:
            alone = old.service.body == new.service.body and old.body.get("tags") == new.body.get(
                "tags"
            )
            if alone and old.body["proxy"].get("upstreams") != new.body["proxy"].get("upstreams"):
                return At(new.path)
    return None


def _service_on_a_group_port(side: GroupVersion) -> At | None:
    labels = {port.label for network in side.group.networks for port in network.ports}
    return service_where(side, lambda s: labels & {s.port, *(check.port for check in s.checks)})


@on_update(
    9360,
    "-1.0.2",
    "the removed service will stay in Consul, even after the job stops",
    refreshing.replace_now,
)
def system_job_loses_a_service(group: GroupAnalysis) -> At | None:
    new = in_place(group)
    if not new or new.job.type != "system" or not _service_on_a_group_port(new):
        return None
    if not service_where(new, lambda service: service.checks):
        return None
    removed = (
        d for d in group.update.own if d.field.name == "services" and d.kind == CHANGE_KIND_REMOVED
    )
    return first((difference.path for difference in removed), in_current=True)


@on_update(
    9735, "-1.0.4", "the allocations will lose the record of their group's ports", replace_them
)
def ports_are_updated_in_place(group: GroupAnalysis) -> At | None:
    return _service_on_a_group_port(new) if (new := in_place(group)) else None


@on_update(
    15871,
    Trait.READS_EXPOSE_AS_STORED.other_releases,
    "the expose block is lost if the job is started or submitted from the server's JSON",
    "submit the job from its HCL file, not from the web interface",
)
def expose_goes_through_json(group: GroupAnalysis) -> At | None:
    """A stop is the first half of the web interface's restart; a lost block is its result."""
    job, update = group.job, group.update
    from_json = bool(job.after and (job.after.written.is_stored or job.after.written.is_api_json))
    if not update.old or job.submitter is Submitter.REVERT:  # a revert goes through no JSON
        return None
    if not (from_json or job.will_stop or job.was_stopped):
        return None
    at = service_where(update.old, lambda s: s.connect.sidecar_service.proxy.expose.paths)
    return at and at._replace(in_current=True)


def _task_gains(group: GroupAnalysis, has: Callable[[GroupVersion, str], object]) -> At | None:
    old, new = group.update.old, in_place(group)
    if not old or not new:
        return None
    gained = (
        t.name for _, t in shared_tasks(old, new) if has(new, t.name) and not has(old, t.name)
    )
    return first(map(new.task_at, gained))


@on_update(9707, "-1.0.2", "the task's first service will not be registered", replace_them)
def task_gains_first_service(group: GroupAnalysis) -> At | None:
    return _task_gains(group, lambda side, task: side.tasks[task].services)


@remembered
def _run_script_checks(side: GroupVersion) -> set[str]:
    checks = (check for service, _ in side.all_services() for check in service.checks)
    return {check.task for check in checks if check.type == "script"}


@on_update(10403, "-1.0.6", "the task's first script check will never run", replace_them)
def task_gains_first_script_check(group: GroupAnalysis) -> At | None:
    return _task_gains(group, lambda side, task: task in _run_script_checks(side))


@on_update(
    16815,
    "1.0.0-1.3.14 1.4.0-1.4.9 1.5.0-1.5.4",
    "after this update in place, the sidecar's next restart will fail",
    replace_them,
)
def default_sidecar_is_updated_in_place(group: GroupAnalysis) -> At | None:
    if not (new := in_place(group)):
        return None
    return first(
        new.at.child("tasks", index)
        for index, task in enumerate(new.group.tasks)
        if mesh.is_proxy(task)
        and "image" in task.config
        and "${" in task.config["image"].string_value
    )


@on_update(
    10872,
    "-1.1.3",
    "the service is removed before its sidecar, so Consul will log errors",
    "ignore those errors",
)
def sidecar_is_deregistered(group: GroupAnalysis) -> At | None:
    gone = (d.before for d in group.deltas if d.before and not d.after)
    removed = not group.update.counts.destructive  # every replacement would say it again
    return first(
        (e.path for e in gone if removed and e.kind == REGISTRATION_KIND_SIDECAR), in_current=True
    )


@on_update(
    16616,
    "1.3.12-1.3.14 1.4.7-1.4.9 1.5.2-1.5.6",
    "an allocation that has ever been restarted will leave its services in Consul",
    "run `meshplan audit` afterwards",
)
def group_services_stop(group: GroupAnalysis) -> At | None:
    old, counts = group.update.old, group.update.counts
    stops = old and old.group.services and (counts.stop or counts.destructive)
    return At(old.at.child("services", 0), in_current=True) if old and stops else None


@on_update(
    16402,
    "1.4.5-1.4.6 1.5.0-1.5.1",
    "the deployment will not become healthy, because a service or check name has a variable",
    'set health_check = "task_states" in the update block',
)
def deployment_has_variable_names(group: GroupAnalysis) -> At | None:
    new = submitted(group)
    if not new or not new.group.update.max_parallel or new.group.update.health_check != "checks":
        return None
    return service_where(
        new,
        lambda s: s.provider == "consul" and any("${" in s.name + check.name for check in s.checks),
    )


@on_update(
    22228,
    "1.7.3-1.7.9 1.8.0-1.8.1",
    "the config entry will be written to the server's Consul partition, not the group's",
    "write the entry to the right partition with `consul config write`",
)
def config_entry_has_partition(group: GroupAnalysis) -> At | None:
    written = (
        d.after for d in group.deltas if d.after and d.after.kind == REGISTRATION_KIND_CONFIG_ENTRY
    )
    return first(entry.path for entry in written if entry.partition not in ("", "default"))


@as_written(
    10764,
    "-1.0.8 1.1.0-1.1.2",
    "the thresholds of a group service's check are dropped",
    _INTO_A_TASK,
    Harm.DROPS_A_SETTING,
)
def group_check_threshold_is_set(group: GroupStart) -> Iterator[Path]:
    for index, service in enumerate(group.group.services):
        for position, check in enumerate(service.checks):
            if check.success_before_passing or check.failures_before_critical:
                yield group.at.child("services", index, "checks", position)


@as_written(
    27453,
    "-1.8.20 1.9.0-1.10.8 1.11.0-1.11.2",
    "the script check will report to another ID than it is registered with, and stay critical",
    _INTO_A_TASK,
)
def group_script_check_reads_task_variable(group: GroupStart) -> Iterator[Path]:
    side = group.side
    env_of = functools.cache(lambda name: TaskEnv(side.anywhere, side.tasks.get(name)))
    for index, service in enumerate(group.group.services):
        for position, check in enumerate(service.checks):
            if check.type != "script":
                continue
            as_registered = check_identity(check, env_of(None).fill)
            if check_identity(check, env_of(check.task).fill) != as_registered:
                yield group.at.child("services", index, "checks", position)


@as_written(
    24329,
    Trait.NATIVE_SERVICE_NEEDS_PORT.other_releases,
    "Nomad accepts a Connect native service with no port, which a recent Consul does not register",
    "give the service a port",
    is_refused_later=True,
)
def native_service_has_no_port(group: GroupStart) -> Iterator[Path]:
    return (at for one, at in group.side.all_services() if one.connect.native and not one.port)
