"""Bugs of disks and volumes."""

from collections.abc import Iterator

from meshplan_server.findings import hazards
from meshplan_server.findings.bugs.bug import Harm, as_written, first, on_update
from meshplan_server.findings.rules import At, Fix
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart

_NODE_ATTRIBUTES = {"datacenters": "${node.datacenter}", "node_pool": "${node.pool}"}


def _rule_out_the_old_nodes(group: GroupAnalysis) -> Fix:
    attribute = _NODE_ATTRIBUTES[min(group.update.allocs.excluded_by)]
    text = f"rule the old nodes out by constraining {attribute}"
    if not group.update.side.group.ephemeral_disk.migrate:
        text += ", and set migrate = true so that the data goes along"
    return Fix(text)


@on_update(
    26662,
    Trait.NEW_DATACENTERS_OR_POOL_DROP_NODE_PREFERENCE.other_releases,
    "the ephemeral_disk is sticky or migrates, so the new allocations will stay on their nodes, in"
    " the node pool or datacenter that the job leaves",
    _rule_out_the_old_nodes,
)
def sticky_disk_leaves_its_nodes(group: GroupAnalysis) -> At | None:
    """Nomad tries the old node first, and asks only whether that meets the constraints."""
    old, new, allocs = group.update.old, group.update.new, group.update.allocs
    # A canary has no predecessor, and so does move.
    if not (old and new) or allocs.displaced <= new.group.update.canary:
        return None
    disk = new.group.ephemeral_disk
    prefers_its_node = disk.sticky or (
        disk.migrate and new.target.has(Trait.MIGRATE_IMPLIES_STICKY)
    )
    if not prefers_its_node or runs_on_every_node(new.job):
        return None
    gained = _constraints(new) - _constraints(old)  # any of these may rule the old nodes out
    return None if gained else At(new.at.child("ephemeral_disk"))


def _constraints(side: GroupVersion) -> set[tuple[str, str, str]]:
    of_tasks = (one for task in side.group.tasks for one in task.constraints)
    every = (*side.job.constraints, *side.group.constraints, *of_tasks)
    return {(one.attribute, one.operator, one.value) for one in every}


@on_update(
    16826,
    Trait.MIGRATE_IMPLIES_STICKY.other_releases,
    "the ephemeral_disk has migrate without sticky, so its data is lost if the new allocation is on"
    " the same node, or if ACLs are on",
    "set sticky = true too",
    Harm.BREAKS,
)
def disk_migrates_without_sticky(group: GroupAnalysis) -> At | None:
    if not (new := group.update.new) or not group.update.counts.destructive:
        return None
    disk = new.group.ephemeral_disk
    return At(new.at.child("ephemeral_disk")) if disk.migrate and not disk.sticky else None


def _sticky_volume(side: GroupVersion | None) -> At | None:
    if not side:
        return None
    return first(side.at.child("volumes", name) for name, v in hazards.volumes(side) if v.sticky)


@on_update(
    27470,
    "1.10.0-1.10.8 1.11.0-1.11.2",
    "a further allocation may not be placed, since only the sticky volumes that the group has"
    " claimed already are considered for it",
    "add a group for the further allocations",
)
def group_with_sticky_volume_grows(group: GroupAnalysis) -> At | None:
    update = group.update
    grows = 0 < update.allocs.running < update.allocs.wanted and _sticky_volume(update.old)
    return _sticky_volume(update.new) if grows else None


@on_update(
    27613,
    "1.11.2-1.11.3",
    "a replacement may not be given the sticky volume that its predecessor claimed, and then starts"
    " without the data",
    "constrain the group to the nodes that hold its data",
)
def sticky_volume_is_handed_on(group: GroupAnalysis) -> At | None:
    update = group.update
    is_handed_on = update.counts.destructive and _sticky_volume(update.old)
    return _sticky_volume(update.new) if is_handed_on else None


@as_written(
    15372,
    "-1.3.10 1.4.0-1.4.5",
    "a system or sysbatch job finds no CSI volume outside the namespace default, and is not placed",
    "run the job and register the volume in the namespace default",
    Harm.BREAKS,
)
def system_job_has_csi_volume_in_a_namespace(group: GroupStart) -> Iterator[Path]:
    if runs_on_every_node(group.job) and group.job.namespace != "default":
        for name, volume in hazards.volumes(group.side):
            if volume.type == "csi":
                yield group.at.child("volumes", name)


@as_written(
    15626,
    "-1.3.10 1.4.0-1.4.5",
    "the propagation_mode of a volume_mount is dropped, so the mount is private",
    "mount the path in the driver's config, and set its propagation there",
    Harm.DROPS_A_SETTING,
)
def mount_has_propagation(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks:
        for index, mount in enumerate(one.task.volume_mounts):
            if mount.propagation_mode not in ("", "private"):
                yield one.at.child("volume_mounts", index, "propagation_mode")


@on_update(
    28097,
    Trait.STICKY_STATIC_VOLUME_FAILS_THE_PASS.releases,
    "a sticky volume that is a static host volume fails the whole evaluation, so nothing is placed",
    "remove sticky, or make it a dynamic host volume",
    Harm.BREAKS,
    is_refused_later=True,
)
def sticky_volume_is_static(group: GroupAnalysis) -> At | None:
    if not (new := group.update.new) or not group.update.allocs.started:
        return None
    for name, volume in hazards.volumes(new):
        if volume.sticky and volume.type == "host":
            on_nodes = (node.host_volumes or {} for node in group.job.cluster.nodes.values())
            found = [volumes[volume.source] for volumes in on_nodes if volume.source in volumes]
            if found and not any(one.id for one in found):
                return At(new.at.child("volumes", name, "sticky"))
    return None


@on_update(
    18108,
    "-1.4.13 1.5.0-1.5.9 1.6.0-1.6.2",
    "handing the ephemeral_disk on deletes the logs of the old allocation",
    "copy the logs that are needed first",
    Harm.MAY_NEVER_SHOW,
)
def sticky_disk_is_handed_on(group: GroupAnalysis) -> At | None:
    new = group.update.new
    is_handed_on = new and new.group.ephemeral_disk.sticky and group.update.counts.destructive
    return At(new.at.child("ephemeral_disk")) if new and is_handed_on else None
