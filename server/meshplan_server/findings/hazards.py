"""What a group risks when its allocations are duplicated, stopped, moved or started afresh."""

from collections.abc import Iterator
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.group_pb2 import Group, Volume
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema import values

_ONE_WRITER = ("single-node-writer", "multi-node-single-writer")
_ONE_READER = ("single-node-writer", "single-node-reader-only")


def keeps_disk(side: GroupVersion) -> bool:
    """Whether an allocation hands alloc/data and each local/ to the one that replaces it."""
    disk = side.group.ephemeral_disk
    return disk.sticky or disk.migrate


def leaves_disk_behind(old: GroupVersion, new: GroupVersion) -> bool:
    """Whether a replacement may be placed on another node, which a sticky disk does not reach."""
    was, now = ((list(one.job.datacenters), one.job.node_pool) for one in (old, new))
    return (
        was != now
        and new.group.ephemeral_disk.sticky
        and not new.group.ephemeral_disk.migrate
        and new.job.type in ("service", "batch")
        and new.target.has(Trait.NEW_DATACENTERS_OR_POOL_DROP_NODE_PREFERENCE)
    )


def volumes(side: GroupVersion) -> list[tuple[str, Volume]]:
    return sorted(side.group.volumes.items())


def blocks(held: Volume, wanted: Volume) -> bool:
    """Whether one allocation's claim on a CSI volume makes another's wait.

    The first claim sets the volume's mode, so the mode that the second asks for does not count.
    """
    if not (held.type == wanted.type == "csi" and identity(held) == identity(wanted)):
        return False
    if wanted.read_only:
        return held.access_mode in _ONE_READER
    return held.access_mode in _ONE_WRITER and not held.read_only


def identity(volume: Volume) -> tuple[str, str, bool]:
    return volume.type, volume.source, volume.per_alloc


@remembered
def volumes_by_identity(side: GroupVersion) -> dict[object, list[Volume]]:
    """The group's volumes by their identity. Of those with the same claim, one is kept."""
    claims: dict[object, dict[object, Volume]] = {}
    for _, one in volumes(side):
        claims.setdefault(identity(one), {}).setdefault((one.access_mode, one.read_only), one)
    return {key: list(alike.values()) for key, alike in claims.items()}


def has_one_claim(volume: Volume) -> bool:
    return blocks(volume, volume)


def has_one_writer_per_node(volume: Volume) -> bool:
    """Whether a host volume admits one writer. Its "single-node-writer" admits any number."""
    is_single = volume.access_mode == "single-node-single-writer"
    return volume.type == "host" and is_single and not volume.read_only


def static_ports(side: GroupVersion) -> list[int]:
    group = side.group
    networks = [*group.networks, *(n for task in group.tasks for n in task.resources.networks)]
    ports = (port for network in networks for port in network.ports)
    return [port.static for port in ports if is_reserved(port) and not port.ignore_collision]


def needs_what_it_holds(side: GroupVersion) -> bool:
    """Whether a successor on the same node cannot be placed until the allocation has ended."""
    return bool(
        static_ports(side)
        or any(task.resources.devices for task in side.group.tasks)
        or any(map(has_one_writer_per_node, side.group.volumes.values()))
    )


def against_a_second(side: GroupVersion) -> str:
    """Why no further allocation should share the group's work, anywhere. Empty if one may."""
    if keeps_disk(side):
        return "a new allocation would start with an empty ephemeral_disk"
    for name, volume in volumes(side):
        if has_one_claim(volume):
            return f"only one allocation at a time can claim volume {quote(name)}"
        shared = volume.access_mode == "single-node-multi-writer" and not volume.sticky
        if volume.type == "host" and not (volume.read_only or shared):
            return f"a second allocation would write to volume {quote(name)} too, or get another"
    for task in side.group.tasks:
        if any(_written_host_paths(task)):
            return f"a second task {quote(task.name)} would write to the same mounts, or get others"
    return ""


def against_a_neighbour(side: GroupVersion) -> str:
    """Why a further allocation needs a node of its own. Empty if it does not."""
    if ports := static_ports(side):
        return f"static port {ports[0]} admits one allocation on a node"
    if _job_wants_distinct_hosts(side.admitted) or _wants_distinct_hosts(side.group):
        return "distinct_hosts admits one allocation on a node"
    return ""


def _wants_distinct_hosts(owner: Job | Group) -> bool:
    return any(
        one.operator == "distinct_hosts" and one.value != "false" for one in owner.constraints
    )


@remembered
def _job_wants_distinct_hosts(admitted: AdmittedJob) -> bool:
    return _wants_distinct_hosts(admitted.job)


def against_overlap(side: GroupVersion) -> str:
    """Why new allocations should not be started beside the old ones, as canaries are."""
    return against_a_second(side) or against_a_neighbour(side)


def against_a_canary(update: GroupUpdate) -> str:
    """The same for an update, in which the old allocations hold what their own version asks for."""
    held = update.old.group.volumes.values() if update.old else ()
    claimed = {identity(one): one for one in held}
    for name, wanted in volumes(update.side):
        if identity(wanted) in claimed and blocks(claimed[identity(wanted)], wanted):
            return against_overlap(update.side) or f"the old allocation holds volume {quote(name)}"
    return against_overlap(update.side)


@remembered
def against_stopping(side: GroupVersion) -> str:
    """Why an allocation should be replaced by an update, not stopped. Empty if it may be."""
    if side.job.type == "sysbatch":
        return "a stopped sysbatch allocation is not replaced"
    # In an update it keeps running until its successor is placed.
    if keeps_disk(side):
        return "a stopped allocation may not hand its ephemeral_disk on"
    if side.job.type == "system" and needs_what_it_holds(side):
        return "its successor cannot be placed while it holds its ports, devices or volumes"
    return ""


class StartFailure(NamedTuple):
    """A finding that an allocation is sure to meet when it starts."""

    code: str
    message: str
    fix: str


@remembered
def against_starting(side: GroupVersion) -> StartFailure | None:
    """Why an allocation that starts afresh would fail, or lack a service. None if it would not.

    One that runs may be fine all the same, since it started before an update in place.
    """
    from meshplan_server.findings import of_a_job  # its rules ask this module in turn

    for rule, concern in of_a_job.in_group(side):
        if concern.severity == SEVERITY_ERROR or concern.fix.remedy == REMEDY_EDIT_FIRST:
            return StartFailure(rule.code, concern.message, concern.fix.text)
    return None


@remembered
def canary_does_harm(side: GroupVersion) -> bool:
    if side.job.type != "service" or not side.group.update.canary:
        return False
    return (
        keeps_disk(side)
        or not side.group.update.max_parallel
        or any(
            has_one_claim(one) or has_one_writer_per_node(one) or one.sticky
            for one in side.group.volumes.values()
        )
    )


def canaries_under_way(job: JobUpdate, group: GroupUpdate) -> int:
    """How many canaries a deployment that goes on has yet to promote, placed or not."""
    controlling = job.controlling_deployment
    if not (controlling and controlling.is_active and group.new and job.job.type == "service"):
        return 0
    state = controlling.groups.get(group.name)
    return group.new.group.update.canary if state and state.awaits_promotion else 0


def data_handed_on(side: GroupVersion) -> list[str]:
    """The names of what an allocation passes only to the one that replaces it."""
    sticky = [
        f"sticky volume {quote(name)}" for name, one in written_host_volumes(side) if one.sticky
    ]
    return ["the ephemeral_disk", *sticky] if keeps_disk(side) else sticky


def data_on_its_node(side: GroupVersion) -> list[str]:
    """The names of what the group writes and cannot take to another node."""
    found = [f"host volume {quote(name)}" for name, _ in written_host_volumes(side)]
    if keeps_disk(side) and not side.group.ephemeral_disk.migrate:
        found.insert(0, "the ephemeral_disk")
    if writes_to_its_mounts(side):
        found.append("the mounts")
    return found


def writes_to_a_volume(side: GroupVersion) -> bool:
    """Whether the group has somewhere other than its `ephemeral_disk` to keep data."""
    has_volume = any(not one.read_only for one in side.group.volumes.values())
    return has_volume or writes_to_its_mounts(side)


def writes_to_its_mounts(side: GroupVersion) -> bool:
    """Whether a container's own `config` has it write to a folder or a volume of its host."""
    return any(any(_written_host_paths(task)) for task in side.group.tasks)


def written_host_volumes(side: GroupVersion) -> list[tuple[str, Volume]]:
    return [(name, one) for name, one in volumes(side) if one.type == "host" and not one.read_only]


def _written_host_paths(task: Task) -> Iterator[str]:
    """The host paths and named volumes to which a container's own mounts write."""
    config = task.config
    for key in ("volumes", "mount", "mounts") if task.driver in ("docker", "podman") else ():
        listed = values.load(config[key]) if key in config else None
        for one in listed if isinstance(listed, list) else ():
            if isinstance(one, str):
                source, options = one.partition(":")[0], one.rpartition(":")[2]
                is_named = "volume_driver" in config and "/" not in source
                writes = "ro" not in options.split(",")
            elif isinstance(one, dict):
                source = str(one.get("source", ""))
                is_named = one.get("type", "volume") == "volume"
                writes = one.get("readonly") not in (True, "true")
            else:
                continue
            if writes and (is_named or source.startswith("/")) and not source.endswith(".sock"):
                yield source
