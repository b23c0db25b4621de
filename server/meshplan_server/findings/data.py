"""Rules about data that an update puts at risk."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.group_pb2 import Volume
from meshplan_server.base.advice import ONE_GROUP, ONE_NODE
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import plural, quote
from meshplan_server.findings import hazards
from meshplan_server.findings.remedies import edits
from meshplan_server.findings.rollout import KEEP_THE_NAME, heir_of
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad import mesh
from meshplan_server.nomad.job_types import is_batch, runs_on_every_node
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.cohorts import total
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.reasons import Reason
from meshplan_server.task_start.disk_use import may_write_to_the_disk

_COPY_FIRST = "copy what is needed out of alloc/data and local/ first"
_ONLY_TO_A_REPLACEMENT = "a disk is handed only to the allocation that replaces its owner"


def _canaries(group: GroupAnalysis) -> int:
    """Those that run beside the old allocations. A system job's canary replaces one instead."""
    is_service = group.job.job.type == "service"
    planned = sum(step.counts.canary * step.times for step in group.update.steps)
    return max(planned, hazards.canaries_under_way(group.job, group.update)) if is_service else 0


def _no_canary(group: GroupAnalysis) -> Fix:
    return Fix(edits.without_a_canary(group))


@rule("sticky-data-lost", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def sticky_data_lost(group: GroupAnalysis) -> Iterator[Concern]:
    """The new allocations do not get the data that a sticky disk or volume was meant to keep.

    A sticky or migrating `ephemeral_disk` passes only from an allocation to the one that replaces
    it. So its data is lost with a canary, a stop, a lower count, a renamed or removed group, and a
    move to another node without `migrate`. A renamed task loses its `local/`. A sticky host volume
    keeps its data, but a canary or a renamed group may be given another node's volume.

    It is information where the loss is surely meant or harmless: the job's file is deleted, a group
    is removed and none is added, a batch job stops, or the group's containers write to a volume and
    the job points none of them at `alloc` or `local`.
    """
    old = group.update.old
    if not old or not group.update.allocs.running:
        return
    for concern in _lost_disk(group, old):
        is_unused = hazards.writes_to_a_volume(old) and not may_write_to_the_disk(old)
        yield concern._replace(severity=SEVERITY_INFO) if is_unused else concern
    yield from _sticky_volumes(group, old)


def _lost_disk(group: GroupAnalysis, old: GroupVersion) -> Iterator[Concern]:
    new = group.update.new
    if new and hazards.keeps_disk(new) and hazards.canaries_under_way(group.job, group.update):
        yield from _disk_of_a_canary(group, new, min(_canaries(group), _outdated(group)))
    elif hazards.keeps_disk(old) and _stopped(group):
        yield _stopped_disk(group, old)
    if new and group.update.counts.destructive:
        yield from _replaced_disk(group, old, new)


def _stopped(group: GroupAnalysis) -> int:
    """How many allocations stop. A canary that is withdrawn never had the group's data."""
    withdrawn = (one for one in group.update.allocs.live if one.reason is Reason.UNPROMOTED_CANARY)
    return group.update.counts.stop - total(withdrawn)


def _stopped_disk(group: GroupAnalysis, old: GroupVersion) -> Concern:
    job, update, name = group.job, group.update, quote(group.update.name)
    at, fix = At(old.at.child("ephemeral_disk"), in_current=True), Fix(_COPY_FIRST)
    detail, is_meant = _ONLY_TO_A_REPLACEMENT, is_batch(job.job) or job.is_deleted
    if job.will_stop:
        message = f"if the job starts again, group {name} will not get its ephemeral_disk back"
        if job.job.type == "system":
            message = message.replace("will not", "may not", 1)
            detail = "a node hands it on only until the stopped allocation is garbage-collected"
        fix = Fix(f"{_COPY_FIRST}, or update the job without stopping it")
    elif heir := heir_of(group):
        message = f"group {quote(heir.group.name)} does not get the ephemeral_disk of group {name}"
        fix = Fix(f"{KEEP_THE_NAME}, or {_COPY_FIRST}")
    elif not update.new:
        message = f"the ephemeral_disk of group {name} is lost with the group"
        fix = Fix(f"keep the group, or {_COPY_FIRST}")
        is_meant = is_meant or not _adds_a_group(job)  # an added one may be this one, rewritten
    else:
        is_uncounted = job.counts_per_node or update.is_count_unknown
        count = "the allocations" if is_uncounted else plural(_stopped(group), "allocation")
        message = f"group {name} loses the ephemeral_disk of {count} that this update stops"
        fix = Fix(f"{_keep_them(group)}, or {_COPY_FIRST}")
    severity = SEVERITY_INFO if is_meant else SEVERITY_WARNING
    return Concern(at, message, fix, [detail], severity)


@remembered
def _adds_a_group(job: JobUpdate) -> bool:
    return any(group.new and not group.old for group in job.groups)


def _keep_them(group: GroupAnalysis) -> str:
    allocs = group.update.allocs
    if allocs.because(Reason.SURPLUS) and not runs_on_every_node(group.job.job):
        return f"keep count = {allocs.running}"
    return "undo the edit that stops them"


def _replaced_disk(group: GroupAnalysis, old: GroupVersion, new: GroupVersion) -> Iterator[Concern]:
    name, counts = quote(group.update.name), group.update.counts
    at = At(new.at.child("ephemeral_disk"))
    if not hazards.keeps_disk(new):
        if hazards.keeps_disk(old):
            message = f"the ephemeral_disk of group {name} is no longer sticky, so its data is lost"
            fix = Fix(f"keep it sticky, or {_COPY_FIRST}")
            yield Concern(at, message, fix, ["the new version decides whether a disk is handed on"])
        return
    if not hazards.canaries_under_way(group.job, group.update):
        # Canaries fill the places that the group has gained before they retire old allocations.
        retired = min(_canaries(group) - counts.place, counts.destructive)
        yield from _disk_of_a_canary(group, new, retired)
    if hazards.leaves_disk_behind(old, new):
        verb = "moves" if group.update.allocs.displaced else "may move"
        message = f"group {name} {verb} to other nodes, and its ephemeral_disk stays behind"
        detail = "with other datacenters or another node pool, Nomad does not prefer the old node"
        yield Concern(at, message, Fix(edits.MIGRATE_THE_DISK), [detail])
    yield from _renamed_tasks(old, new)


def _outdated(group: GroupAnalysis) -> int:
    """How many allocations run an earlier version than that of the deployment under way."""
    version = group.job.history.version
    return total(one for one in group.update.allocs.live if one.condition.version != version)


def _disk_of_a_canary(group: GroupAnalysis, new: GroupVersion, retired: int) -> Iterator[Concern]:
    """`retired` is the number of old allocations whose places the canaries take."""
    if retired > 0:
        message = (
            f"a canary of group {quote(group.update.name)} starts with an empty ephemeral_disk"
        )
        stopped = plural(retired, "allocation")
        detail = f"promotion stops {stopped} with no replacement, and the data is lost"
        yield Concern(At(new.at.child("update", "canary")), message, _no_canary(group), [detail])


def _renamed_tasks(old: GroupVersion, new: GroupVersion) -> Iterator[Concern]:
    """A task that goes is taken to be renamed if one with its driver and its lifecycle comes."""
    added = {
        (task.driver, task.lifecycle.hook): index
        for index, task in enumerate(new.group.tasks)
        if task.name not in old.tasks and not mesh.is_proxy(task)
    }
    for name, task in old.tasks.items():
        index = added.get((task.driver, task.lifecycle.hook))
        if index is not None and name not in new.tasks and not mesh.is_proxy(task):
            message = f"task {quote(name)} is renamed or replaced, and its local/ is lost"
            fix = Fix("keep the task's name, or move what is needed to alloc/data first")
            detail = "the ephemeral_disk hands on alloc/data, and each local/ by its task's name"
            yield Concern(At(new.at.child("tasks", index)), message, fix, [detail])


def _sticky_volumes(group: GroupAnalysis, old: GroupVersion) -> Iterator[Concern]:
    if group.update.new and _canaries(group):
        side, who, fix = group.update.new, "a canary of group", _no_canary(group)
    elif heir := heir_of(group):
        side, who, fix = heir, "group", Fix(KEEP_THE_NAME)
    else:
        return
    held = {one.source for one in old.group.volumes.values() if one.sticky}
    for name, volume in hazards.volumes(side):
        if volume.sticky and volume.source in held:
            message = (
                f"{who} {quote(side.group.name)} may get another node's volume {quote(name)},"
                " without the data"
            )
            detail = "a sticky volume binds only a replacement within the same group"
            yield Concern(At(side.at.child("volumes", name)), message, fix, [detail])


@rule("single-writer-volume", SEVERITY_WARNING, SEVERITY_ERROR, SEVERITY_INFO, does_harm=True)
def single_writer_volume(group: GroupAnalysis) -> Iterator[Concern]:
    """Two allocations need a volume that only one can use at a time.

    Nomad does place a second allocation of one job on such a CSI volume, and it then waits until
    the first has ended. That is an error for a canary, and for two groups of a service job. It is a
    warning for a system job that may run on several nodes.

    With a `single-node-single-writer` host volume, the second allocation goes to another node's
    volume of that name, which holds other data. That is a warning for a canary, and information for
    a higher count.
    """
    new = group.update.new
    if not new or not group.update.allocs.wanted:
        return
    old = group.update.old if group.update.allocs.running else None
    for name, volume in hazards.volumes(new):
        held = hazards.volumes_by_identity(old).get(hazards.identity(volume), []) if old else []
        at = At(new.at.child("volumes", name))
        if held and _canaries(group):
            yield from _canary_claim(group, name, volume, held[0], at)
        if hazards.has_one_claim(volume) and not any(map(hazards.has_one_claim, held)):
            yield from _new_claim(group, name, volume, at)
        elif hazards.has_one_writer_per_node(volume) and not volume.per_alloc:
            count, had = new.group.count, group.update.allocs.running if held else 0
            if new.job.type == "service" and had <= 1 < count:
                message = (
                    f"group {quote(new.group.name)} needs {count} nodes that each have their own"
                    f" volume {quote(name)}"
                )
                fix = Fix("create the volume on that many nodes; they share no data")
                yield Concern(at, message, fix, severity=SEVERITY_INFO)


def _canary_claim(
    group: GroupAnalysis, name: str, volume: Volume, held: Volume, at: At
) -> Iterator[Concern]:
    canary = f"a canary of group {quote(group.update.name)}"
    if hazards.blocks(held, volume):
        message = f"{canary} cannot claim volume {quote(name)} while the old allocation holds it"
        detail = "Nomad places the canary, which never starts, so the deployment cannot succeed"
        # With the mode changed, the volume may be in the new one already, through another job.
        severity = SEVERITY_ERROR if hazards.has_one_claim(volume) else SEVERITY_WARNING
        yield Concern(at, message, _no_canary(group), [detail], severity)
    elif hazards.has_one_writer_per_node(volume) and not volume.sticky:
        message = f"{canary} cannot use volume {quote(name)} beside the old allocation"
        detail = "it waits for another node with a volume of that name, which holds other data"
        yield Concern(at, message, _no_canary(group), [detail])


def _new_claim(group: GroupAnalysis, name: str, volume: Volume, at: At) -> Iterator[Concern]:
    job, own = group.job.job, quote(group.update.name)
    if job.type == "system" and _may_run_on_several_nodes(group):
        message = f"only one node's allocation of group {own} can claim volume {quote(name)}"
        fix = Fix(f"{ONE_NODE}, or use a volume that allows several writers")
        yield Concern(at, message, fix, ["on every other node the allocation waits for ever"])
    if job.type == "service" and (found := _rival(group, volume)):
        rival, theirs = found
        message = f"groups {quote(rival)} and {own} cannot both claim volume {quote(name)}"
        fix = Fix(f"give each group a volume of its own, or {ONE_GROUP}")
        detail = "whichever claims it second never starts"
        is_certain = hazards.blocks(theirs, volume) and hazards.blocks(volume, theirs)
        yield Concern(at, message, fix, [detail], SEVERITY_ERROR if is_certain else 0)


def _may_run_on_several_nodes(group: GroupAnalysis) -> bool:
    side = group.update.side
    owners = (side.job.constraints, side.group.constraints)
    constraints = (c for one in (*owners, *(t.constraints for t in side.group.tasks)) for c in one)
    may_be_pinned = any(
        one.operator in ("=", "==", "is")
        and ("unique." in one.attribute or not one.attribute.startswith("${attr."))
        for one in constraints
    )
    return not may_be_pinned and (group.job.counts_per_node or group.update.allocs.wanted > 1)


class _Claim(NamedTuple):
    side: GroupVersion
    volume: Volume
    hears: bool  # whether its own group starts to claim the volume, and so looks for a rival


@remembered
def _claims(job: JobUpdate) -> dict[object, list[_Claim]]:
    """By volume, in the groups' order. Of those that are alike, two stand for all."""
    found: dict[object, list[_Claim]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for group in job.groups:
        if not (group.new and group.allocs.wanted):
            continue
        had = hazards.volumes_by_identity(group.old) if group.old and group.allocs.running else {}
        for key, volumes in hazards.volumes_by_identity(group.new).items():
            for volume in volumes:
                was_held = any(hazards.blocks(one, volume) for one in had.get(key, ()))
                hears = hazards.has_one_claim(volume) and not was_held
                seen[kind := (key, volume.access_mode, volume.read_only, hears)] += 1
                if seen[kind] <= 2:
                    found[key].append(_Claim(group.new, volume, hears))
    return found


def _rival(group: GroupAnalysis, volume: Volume) -> tuple[str, Volume] | None:
    """Another group that claims the volume. Of two that both start to, only the later hears."""
    own = group.update.side.at
    for side, theirs, hears in _claims(group.job)[hazards.identity(volume)]:
        conflict = hazards.blocks(theirs, volume) or hazards.blocks(volume, theirs)
        if conflict and side.at != own and (side.at < own or not hears):
            return side.group.name, theirs
    return None
