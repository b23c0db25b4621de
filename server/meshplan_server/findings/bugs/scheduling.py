"""Bugs of the servers: what they store, which allocations they replace, and where they put them."""

from collections.abc import Callable, Iterator

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_NONE, ACTION_REPLACE
from meshplan_server.base.remembered import remembered
from meshplan_server.diff import Difference
from meshplan_server.findings import hazards
from meshplan_server.findings.bugs.bug import (
    Harm,
    as_written,
    in_place,
    on_update,
    replace_them,
    service_where,
)
from meshplan_server.findings.rules import At, Fix
from meshplan_server.nomad import mesh
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.schema.paths import ROOT, Path, is_set
from meshplan_server.task_start.group import GroupStart

_LEFT_IN_PLACE = "Nomad will update in place instead of replacing, and "


def _replaced_only_by(group: GroupAnalysis, test: Callable[[Difference], bool]) -> At | None:
    causes = [cause for cause, _ in group.update.causes]
    only = group.update.action == ACTION_REPLACE and all(map(test, causes))
    return At.of(causes[0]) if only else None


@on_update(6459, "-1.0.0", _LEFT_IN_PLACE + "the proxy will not change", replace_them)
def only_connect_replaces(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(group, lambda cause: cause.declared.rule == "connect")


@on_update(9937, "-1.0.4", _LEFT_IN_PLACE + "the old port mapping will stay", replace_them)
def only_port_mapping_replaces(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(
        group, lambda cause: cause.field.full_name in ("Port.to", "Port.host_network")
    )


@on_update(
    10864,
    "-1.0.9 1.1.0-1.1.3",
    "the allocations will stay in the datacenter that the job leaves",
    replace_them,
)
def datacenter_is_left(group: GroupAnalysis) -> At | None:
    at = _replaced_only_by(group, lambda cause: cause.field.name == "datacenters")
    return at if group.update.allocs.displaced else None


@on_update(
    12774,
    "-1.1.13 1.2.0-1.2.7",
    _LEFT_IN_PLACE + "the plugin will keep its old settings",
    replace_them,
)
def only_csi_plugin_replaces(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(group, lambda cause: "csi_plugin" in cause.path)


@on_update(
    13008,
    "-1.1.15 1.2.0-1.2.9 1.3.0-1.3.2",
    _LEFT_IN_PLACE + "the mounts will not change",
    replace_them,
)
def only_volumes_replace(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(
        group,
        lambda cause: (
            "volumes" in cause.path.in_group[:1] or "volume_mounts" in cause.path.in_task[:1]
        ),
    )


@on_update(23764, "1.8.2-1.8.3", _LEFT_IN_PLACE + "the network will not change", replace_them)
def only_cni_changes(group: GroupAnalysis) -> At | None:
    edit = next((difference for difference in group.update.own if "cni" in difference.path), None)
    return At.of(edit) if edit and in_place(group) else None


def _own_job(group: GroupAnalysis) -> Fix:
    if obstacle := hazards.against_a_second(group.update.side):
        return Fix(f"accept the replacement; moving the group to another job is unsafe: {obstacle}")
    return Fix("move the group into a job of its own")


@on_update(
    10077,
    "1.0.0-1.0.4",
    "Nomad will replace this group too, because it has a Connect service with no sidecar",
    _own_job,
)
def gateway_or_native_stays(group: GroupAnalysis) -> At | None:
    old = group.update.old
    if not old or not (new := in_place(group)):
        return None
    was = {s.name for s in old.group.services if s.connect.native or s.connect.HasField("gateway")}
    return service_where(new, lambda s: s.name in was and s.HasField("connect"))


@on_update(
    10099,
    "-1.1.0",
    "Nomad will replace this group at every submission, for the exposed check's random port",
    "give the check a port of its own",
)
def exposed_check_has_no_port(group: GroupAnalysis) -> At | None:
    stays = group.update.action in (ACTION_NONE, ACTION_IN_PLACE) and group.update.allocs.kept
    return service_where(
        group.update.new if stays else None,
        lambda s: any(check.expose and mesh.is_generated_port(check.port) for check in s.checks),
    )


@on_update(
    16362,
    "1.5.0-1.5.1",
    "Nomad will replace this group instead of updating it, because of the wildcard datacenter",
    "list the datacenters by name",
)
def system_job_has_wildcard(group: GroupAnalysis) -> At | None:
    new = in_place(group)
    wild = new and new.job.type == "system" and any("*" in name for name in new.job.datacenters)
    return At(ROOT.child("datacenters")) if wild else None


@on_update(
    25070,
    Trait.PLACEMENT_PREFERENCES_REPLACE.releases,
    "this affinity or spread edit replaces the group, where later releases update in place",
    "make the edit together with one that needs a replacement",
)
def only_preferences_replace(group: GroupAnalysis) -> At | None:
    return _replaced_only_by(group, lambda cause: cause.declared.rule in ("affinities", "spreads"))


@remembered
def _running_groups(job: JobUpdate) -> list[str]:
    return [group.name for group in job.groups if group.allocs.running]


@on_update(
    27175,
    "1.11.0-1.11.1",
    "stopping the job stops the allocations of only one of its groups, and the others keep running",
    "stop the job again until none of its allocations runs",
)
def job_of_several_groups_stops(group: GroupAnalysis) -> At | None:
    job, old = group.job, group.update.old
    if not (old and job.will_stop and job.job.type in ("service", "batch")):
        return None
    return At(old.at, in_current=True) if _running_groups(job)[1:2] == [old.group.name] else None


@remembered
def _starting_groups(job: JobUpdate) -> int:
    return sum(1 for group in job.groups if group.allocs.started)


@on_update(
    27284,
    "1.11.0-1.11.2",
    "the deployment may replace more than max_parallel allocations at once, because another group"
    " of the system job rolls out beside this one",
    "update one group at a time",
)
def system_groups_roll_out_together(group: GroupAnalysis) -> At | None:
    job, new, replaced = group.job, group.update.new, group.update.counts.destructive
    if not (new and replaced and job.job.type == "system" and _starting_groups(job) > 1):
        return None
    limit = new.group.update.max_parallel
    is_limited = limit and (job.counts_per_node or replaced > limit)
    return At(new.at.child("update", "max_parallel")) if is_limited else None


@on_update(
    27571,
    "1.11.0-1.11.3",
    "no node qualifies for this group of a system job, and once one does, the scheduler panics"
    " whenever it evaluates the job; before Nomad 1.11.2 the leader can panic too",
    "leave the group out of the job until a node qualifies for it",
    Harm.BREAKS,
)
def system_group_has_no_node(group: GroupAnalysis) -> At | None:
    job, new = group.job, group.update.new
    if not (new and job.job.type == "system" and job.cluster.nodes and _starting_groups(job)):
        return None
    is_deployed = new.group.count and new.group.update.max_parallel
    has_no_node = not (group.update.allocs.wanted or group.update.allocs.doubtful_nodes)
    return At(new.at) if is_deployed and has_no_node else None


@as_written(
    16907,
    "-1.3.14 1.4.0-1.4.9 1.5.0-1.5.4",
    'Nomad refuses distinct_hosts = false, and reads that operator with value = "false" as true',
    "remove the constraint",
)
def distinct_hosts_is_false(group: GroupStart) -> Iterator[Path]:
    owners = (ROOT, group.at) if group.is_first else (group.at,)
    for at in owners:
        for index, constraint in enumerate(at.read(group.job).constraints):
            if constraint.operator == "distinct_hosts" and constraint.value == "false":
                yield at.child("constraints", index)


@as_written(
    18141,
    "1.4.5-1.4.13 1.5.0-1.5.9 1.6.0-1.6.2",
    "a constraint on ${device.ids} only picks the node, and any of its devices may be assigned",
    "choose the device by another attribute, such as its model",
    Harm.DROPS_A_SETTING,
)
def device_is_chosen_by_id(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks:
        for index, device in enumerate(one.task.resources.devices):
            if any("${device.ids}" in (c.attribute, c.value) for c in device.constraints):
                yield one.at.child("resources", "devices", index)


@as_written(
    19652,
    "1.7.2-1.7.3",
    "the server panics when it validates a system job that has max_client_disconnect",
    "remove max_client_disconnect",
    Harm.BREAKS,
)
def system_job_may_disconnect(group: GroupStart) -> Iterator[Path]:
    if group.job.type == "system" and group.group.HasField("max_client_disconnect"):
        yield group.at.child("max_client_disconnect")


@as_written(
    24065,
    "-1.7.13 1.8.0-1.8.5",
    "the scaling policy is stored under the namespace default, where the autoscaler finds no job",
    "write the job's namespace in its file",
    Harm.DROPS_A_SETTING,
)
def scaling_job_omits_its_namespace(group: GroupStart) -> Iterator[Path]:
    is_written = group.job.namespace == "default" or group.side.admitted.written.job.namespace
    if group.group.HasField("scaling") and not is_written:
        yield group.at.child("scaling")


@as_written(
    26285,
    Trait.EMPTY_LIFECYCLE_IS_DROPPED.releases,
    "a lifecycle block with no hook is dropped, so the task runs as a main task and is no sidecar",
    'set hook = "prestart" or "poststart", or remove the lifecycle block',
    Harm.DROPS_A_SETTING,
    is_refused_later=True,
)
def sidecar_has_no_hook(group: GroupStart) -> Iterator[Path]:
    written = group.side.admitted.written.job
    for one in group.tasks:
        if is_set(written, at := one.at.child("lifecycle")):
            lifecycle = at.read(written)
            if lifecycle.sidecar and not lifecycle.hook:
                yield at


@on_update(
    17652,
    "-1.4.11 1.5.0-1.5.7",
    "if an old allocation fails before the canaries are promoted, its replacement runs the old"
    " version in the new datacenters",
    "promote the canaries soon",
    Harm.MAY_NEVER_SHOW,
)
def canaries_change_datacenters(group: GroupAnalysis) -> At | None:
    new = group.update.new
    has_canaries = new and new.job.type == "service" and new.group.update.canary
    moves = has_canaries and "datacenters" in group.update.allocs.excluded_by
    return At(ROOT.child("datacenters")) if moves else None
