"""What sets each known Nomad bug off. A trigger gives the field to point at, or None."""

from collections.abc import Callable, Iterable, Iterator

from meshplan.v1.plan_pb2 import (
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    CHANGE_KIND_REMOVED,
)
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CONFIG_ENTRY, REGISTRATION_KIND_SIDECAR
from meshplan.v1.service_pb2 import Service
from meshplan_server.base.remembered import remembered
from meshplan_server.diff import Difference
from meshplan_server.findings.rules import At
from meshplan_server.nomad import mesh
from meshplan_server.nomad.checks import check_identity
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion, shared_tasks
from meshplan_server.registrations.services import has_variables
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.schema.paths import ROOT, Path


def _first(paths: Iterable[Path], *, in_current: bool = False) -> At | None:
    return next((At(path, in_current) for path in paths), None)


def _in_place(group: GroupAnalysis) -> GroupVersion | None:
    return group.update.new if group.update.action == ACTION_IN_PLACE else None


def _submitted(group: GroupAnalysis) -> GroupVersion | None:
    """The group, if Nomad acts on it and it is to run."""
    update = group.update
    return update.new if update.action != ACTION_NONE and update.allocs.wanted else None


def _service_where(side: GroupVersion | None, test: Callable[[Service], object]) -> At | None:
    return _first(at for service, at in side.all_services() if test(service)) if side else None


def _replaced_only_by(group: GroupAnalysis, test: Callable[[Difference], bool]) -> At | None:
    causes = [cause for cause, _ in group.update.causes]
    only = group.update.action == ACTION_REPLACE and all(map(test, causes))
    return At.of(causes[0]) if only else None


def upstreams_change(group: GroupAnalysis) -> At | None:
    """Unless the service changes too, in a field that takes the upstreams along."""
    if not _in_place(group):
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


def only_connect_replaces(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(group, lambda cause: cause.declared.rule == "connect")


def gateway_or_native_stays(group: GroupAnalysis) -> At | None:
    old = group.update.old
    if not old or not (new := _in_place(group)):
        return None
    was = {s.name for s in old.group.services if s.connect.native or s.connect.HasField("gateway")}
    return _service_where(new, lambda s: s.name in was and s.HasField("connect"))


def system_job_loses_a_service(group: GroupAnalysis) -> At | None:
    new = _in_place(group)
    if not new or new.job.type != "system" or not ports_are_updated_in_place(group):
        return None
    if not _service_where(new, lambda service: service.checks):
        return None
    removed = (
        d for d in group.update.own if d.field.name == "services" and d.kind == CHANGE_KIND_REMOVED
    )
    return _first((difference.path for difference in removed), in_current=True)


def expose_goes_through_json(group: GroupAnalysis) -> At | None:
    """A stop is the first half of the web interface's restart; a lost block is its result."""
    job, update = group.job, group.update
    from_json = bool(job.after and (job.after.written.is_stored or job.after.written.is_api_json))
    if not update.old or not (from_json or job.will_stop or job.was_stopped):
        return None
    at = _service_where(update.old, lambda s: s.connect.sidecar_service.proxy.expose.paths)
    return at and at._replace(in_current=True)


def ports_are_updated_in_place(group: GroupAnalysis) -> At | None:
    labels = {port.label for network in group.update.side.group.networks for port in network.ports}
    new = _in_place(group)
    return _service_where(new, lambda s: labels & {s.port, *(check.port for check in s.checks)})


def _task_gains(group: GroupAnalysis, has: Callable[[GroupVersion, str], object]) -> At | None:
    old, new = group.update.old, _in_place(group)
    if not old or not new:
        return None
    gained = (
        t.name for _, t in shared_tasks(old, new) if has(new, t.name) and not has(old, t.name)
    )
    return _first(map(new.task_at, gained))


def task_gains_first_service(group: GroupAnalysis) -> At | None:
    return _task_gains(group, lambda side, task: side.tasks[task].services)


@remembered
def _run_script_checks(side: GroupVersion) -> set[str]:
    checks = (check for service, _ in side.all_services() for check in service.checks)
    return {check.task for check in checks if check.type == "script"}


def task_gains_first_script_check(group: GroupAnalysis) -> At | None:
    return _task_gains(group, lambda side, task: task in _run_script_checks(side))


def only_port_mapping_replaces(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(
        group, lambda cause: cause.field.full_name in ("Port.to", "Port.host_network")
    )


def group_check_threshold_is_set(group: GroupAnalysis) -> At | None:
    if not (new := _submitted(group)):
        return None
    return _first(
        new.at.child("services", index, "checks", position)
        for index, service in enumerate(new.group.services)
        for position, check in enumerate(service.checks)
        if check.success_before_passing or check.failures_before_critical
    )


def datacenter_is_left(group: GroupAnalysis) -> At | None:
    at = _replaced_only_by(group, lambda cause: cause.field.name == "datacenters")
    return at if group.update.allocs.displaced else None


def only_csi_plugin_replaces(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(group, lambda cause: "csi_plugin" in cause.path)


def only_volumes_replace(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(
        group,
        lambda cause: (
            "volumes" in cause.path.in_group[:1] or "volume_mounts" in cause.path.in_task[:1]
        ),
    )


def only_cni_changes(group: GroupAnalysis) -> At | None:
    edit = next((difference for difference in group.update.own if "cni" in difference.path), None)
    return At.of(edit) if edit and _in_place(group) else None


def default_sidecar_is_updated_in_place(group: GroupAnalysis) -> At | None:
    if not (new := _in_place(group)):
        return None
    return _first(
        new.at.child("tasks", index)
        for index, task in enumerate(new.group.tasks)
        if mesh.is_proxy(task)
        and "image" in task.config
        and "${" in task.config["image"].string_value
    )


def nomad_check_with_variables_is_updated(group: GroupAnalysis) -> At | None:
    return _service_where(
        _in_place(group),
        lambda s: s.provider == "nomad" and any(map(has_variables, s.checks)),
    )


def exposed_check_has_no_port(group: GroupAnalysis) -> At | None:
    stays = group.update.action in (ACTION_NONE, ACTION_IN_PLACE) and group.update.allocs.kept
    return _service_where(
        group.update.new if stays else None,
        lambda s: any(check.expose and mesh.is_generated_port(check.port) for check in s.checks),
    )


def system_job_has_wildcard(group: GroupAnalysis) -> At | None:
    new = _in_place(group)
    wild = new and new.job.type == "system" and any("*" in name for name in new.job.datacenters)
    return At(ROOT.child("datacenters")) if wild else None


def only_preferences_replace(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(group, lambda cause: cause.declared.rule in ("affinities", "spreads"))


def sidecar_is_deregistered(group: GroupAnalysis) -> At | None:
    gone = (d.before for d in group.deltas if d.before and not d.after)
    removed = not group.update.counts.destructive  # every replacement would say it again
    return _first(
        (e.path for e in gone if removed and e.kind == REGISTRATION_KIND_SIDECAR), in_current=True
    )


def group_services_stop(group: GroupAnalysis) -> At | None:
    old, counts = group.update.old, group.update.counts
    stops = old and old.group.services and (counts.stop or counts.destructive)
    return At(old.at.child("services", 0), in_current=True) if old and stops else None


def deployment_has_variable_names(group: GroupAnalysis) -> At | None:
    new = _submitted(group)
    if not new or not new.group.update.max_parallel or new.group.update.health_check != "checks":
        return None
    return _service_where(
        new,
        lambda s: s.provider == "consul" and any("${" in s.name + check.name for check in s.checks),
    )


def config_entry_has_partition(group: GroupAnalysis) -> At | None:
    written = (
        d.after for d in group.deltas if d.after and d.after.kind == REGISTRATION_KIND_CONFIG_ENTRY
    )
    return _first(entry.path for entry in written if entry.partition not in ("", "default"))


def group_script_check_reads_task_variable(group: GroupAnalysis) -> At | None:
    if not (new := _submitted(group)):
        return None
    of_the_group = TaskEnv(new.anywhere)
    of_task = {name: TaskEnv(new.anywhere, task) for name, task in new.tasks.items()}
    return _first(
        new.at.child("services", index, "checks", position)
        for index, service in enumerate(new.group.services)
        for position, check in enumerate(service.checks)
        if check.type == "script" and (env := of_task.get(check.task))
        if check_identity(check, env.fill) != check_identity(check, of_the_group.fill)
    )


def secret_in_tags_or_check(group: GroupAnalysis) -> At | None:
    def texts(service: Service) -> Iterator[str]:
        yield from (*service.tags, *service.canary_tags)
        for check in service.checks:
            yield from check.args
            yield from (value for name in check.header for value in check.header[name].values)

    new = _submitted(group)
    if not new or not any(task.secrets for task in new.group.tasks):
        return None
    return _service_where(new, lambda service: any("${secret." in text for text in texts(service)))
