"""What a group holds that a second allocation cannot share, what a new one does not get, and
what keeps a new one from starting.
"""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.group_pb2 import Group, Volume
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.advice import Stakes
from meshplan_server.base.lazy import remembered
from meshplan_server.base.records import NamedTuple
from meshplan_server.base.text import quote
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path

_ONE_WRITER = ("single-node-writer", "multi-node-single-writer")
_ONE_READER = ("single-node-writer", "single-node-reader-only")


def keeps_disk(side: GroupVersion) -> bool:
    """Whether an allocation hands alloc/data and each local/ to the one that replaces it."""
    disk = side.group.ephemeral_disk
    return disk.sticky or disk.migrate


def volumes(side: GroupVersion) -> list[tuple[str, Volume]]:
    return sorted(side.group.volumes.items())


def blocks(held: Volume, wanted: Volume) -> bool:
    """Whether one allocation's claim on a CSI volume makes another's wait.

    The first claim sets the volume's mode, so the mode that the second asks for does not count.
    """
    if not (held.type == wanted.type == "csi" and is_same(held, wanted)):
        return False
    if wanted.read_only:
        return held.access_mode in _ONE_READER
    return held.access_mode in _ONE_WRITER and not held.read_only


def is_same(one: Volume, other: Volume) -> bool:
    return identity(one) == identity(other)


def identity(volume: Volume) -> tuple[str, str, bool]:
    return volume.type, volume.source, volume.per_alloc


@remembered
def volumes_by_identity(side: GroupVersion) -> dict[object, list[Volume]]:
    """Of those that make the same claim, the first stands for all."""
    claims: dict[object, dict[object, Volume]] = {}
    for _, one in volumes(side):
        claims.setdefault(identity(one), {}).setdefault((one.access_mode, one.read_only), one)
    return {key: list(alike.values()) for key, alike in claims.items()}


def has_one_claim(volume: Volume) -> bool:
    return blocks(volume, volume)


def has_one_writer_per_node(volume: Volume) -> bool:
    """A host volume's "single-node-writer" admits any number, despite its name."""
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
    if _job_wants_distinct_hosts(side.whole) or _wants_distinct_hosts(side.group):
        return "distinct_hosts admits one allocation on a node"
    return ""


def _wants_distinct_hosts(owner: Job | Group) -> bool:
    return any(
        one.operator == "distinct_hosts" and one.value != "false" for one in owner.constraints
    )


@remembered
def _job_wants_distinct_hosts(whole: AdmittedJob | GroupVersion) -> bool:
    return _wants_distinct_hosts(whole.job)


def against_overlap(side: GroupVersion) -> str:
    """Why new allocations should not be started beside the old ones, as canaries are."""
    return against_a_second(side) or against_a_neighbour(side)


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
    from meshplan_server.findings import running  # its rules ask this module in turn

    for rule, concern in running.in_group(side):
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


def canary_off(side: GroupVersion) -> str:
    """The edit that takes the group's canary away, and leaves those of other groups."""
    admitted = side.admitted
    if admitted and not admitted.written.is_stored:
        shared = admitted.written.job.update
        is_inherited = bool(shared.canary or shared.auto_promote)
    else:  # a server has filled each group's block in, so the file is not known
        is_inherited = True
    if is_inherited:
        return "set canary = 0 and auto_promote = false in the group's own update block"
    return "remove canary and auto_promote from the group's update block"


def canaries_under_way(job: JobUpdate, group: GroupUpdate) -> int:
    """How many canaries a deployment that goes on has yet to promote, placed or not."""
    ruling = job.ruling
    if not (ruling and ruling.is_active and group.new and job.job.type == "service"):
        return 0
    state = ruling.groups.get(group.name)
    return group.new.group.update.canary if state and state.awaits_promotion else 0


def stakes(side: GroupVersion) -> Stakes:
    of_group = f"of group {quote(side.group.name)}"
    written = [
        (name, one) for name, one in volumes(side) if one.type == "host" and not one.read_only
    ]
    handed_on = [f"sticky volume {quote(name)}" for name, one in written if one.sticky]
    on_its_node = [f"host volume {quote(name)}" for name, _ in written]
    if any(any(_written_host_paths(task)) for task in side.group.tasks):
        on_its_node.append("the mounts")
    if keeps_disk(side):
        handed_on.insert(0, "the ephemeral_disk")
        if not side.group.ephemeral_disk.migrate:
            on_its_node.insert(0, "the ephemeral_disk")
    return Stakes(
        side.group.name,
        f"{' and '.join(handed_on)} {of_group}" if handed_on else "",
        f"{' and '.join(on_its_node)} {of_group}" if on_its_node else "",
        against_overlap(side),
        canary_off(side) if canary_does_harm(side) else "",
    )


def stakes_at(job: AdmittedJob, path: Path) -> Iterator[Stakes]:
    """Those of the group that holds a field, or of every group for a field of the job itself."""
    every = _stakes_of_job(job)
    for index in path.group[1:] or every:
        if index in every:
            yield every[index]


@remembered
def _stakes_of_job(job: AdmittedJob) -> dict[object, Stakes]:
    """By the group's position. A group with nothing at stake is left out."""
    found = {side.at[-1]: stakes(side) for side in groups_of(job).values()}
    return {index: one for index, one in found.items() if any(one[1:])}


def _written_host_paths(task: Task) -> Iterator[str]:
    """Of a container's own mounts. A relative path is inside the allocation."""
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
