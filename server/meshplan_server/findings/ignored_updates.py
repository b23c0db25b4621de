"""A rule about the settings of an `update` block that have no part in the rollout."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.group_pb2 import UpdateStrategy
from meshplan.v1.plan_pb2 import ORIGIN_DEFAULT
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.schema import block_of, durations
from meshplan_server.schema.durations import nanoseconds
from meshplan_server.schema.paths import ROOT

_FIELDS = block_of(UpdateStrategy()).by_name
# Nomad's examples write this in service jobs, from where it is widely copied.
_USUAL_STAGGER = 30 * durations.SECOND
_PACE = ("max_parallel", "stagger")
_SAFEGUARDS = (
    *("min_healthy_time", "auto_revert", "canary", "auto_promote", "health_check"),
    *("healthy_deadline", "progress_deadline"),
)


@rule("ignored-in-rollout", SEVERITY_WARNING)
def ignored_in_rollout(group: GroupAnalysis) -> Iterator[Concern]:
    """A rollout goes faster, or with fewer safeguards, than its `update` block says.

    `stagger` paces only a system job before Nomad 1.11. Elsewhere the next allocation is replaced
    once the last has been healthy for `min_healthy_time`. Before 1.11 a system job has no
    deployment: it reads only `max_parallel` and `stagger`, and only in the job's own block. With
    `max_parallel = 0` a service job has none either, so `auto_revert` does nothing.

    It is said when the update replaces allocations, or edits the setting. A service job's
    `stagger` of 30s or less, which is common and harmless, is passed over until it is edited.
    """
    job = group.job
    for concern in _of_group(job, group.update):
        # A setting of the whole job is reported with the first group that ignores it.
        position = 0 if concern.field.path.group else int(group.update.side.at[-1])
        earlier = (job.groups[index] for index in reversed(range(position)))
        if not any(one.at == concern.at for other in earlier for one in _of_group(job, other)):
            yield concern


def _of_group(job: JobUpdate, group: GroupUpdate) -> Iterator[Concern]:
    old, new = group.old, group.new
    if not (old and new and group.allocs.wanted):
        return
    if not group.counts.destructive and old.group.update == new.group.update:
        return
    if new.job.type == "system" and not job.target.has(Trait.SYSTEM_DEPLOYMENTS):
        yield from _without_deployments(group)
    elif new.group.update.max_parallel:
        yield from _stagger(group, is_per_node=job.counts_per_node)
    elif new.job.type == "service":
        yield from _auto_revert(group)


def _is_edited(group: GroupUpdate, name: str) -> bool:
    assert group.old
    return bool(getattr(group.old.group.update, name) != getattr(group.side.group.update, name))


def _is_chosen(admitted: AdmittedJob, block: UpdateStrategy, name: str) -> bool:
    """Whether a written block asks for something. JSON from Nomad spells out every default."""
    value, written = getattr(block, name), admitted.written
    if not (value if isinstance(value, int | str) else value.ByteSize()):
        return False
    return value != _FIELDS[name].default or not (written.is_api_json or written.is_stored)


def _stagger(group: GroupUpdate, *, is_per_node: bool) -> Iterator[Concern]:
    admitted = group.side.admitted
    update, is_service = group.side.group.update, group.side.job.type == "service"
    origin, at = admitted.provenance(group.side.at.child("update", "stagger"))
    if origin == ORIGIN_DEFAULT or update.health_check == "manual":
        return
    if not _is_chosen(admitted, at.parent.read(admitted.written.job), "stagger"):
        return
    wait = nanoseconds(update.stagger)
    if wait <= nanoseconds(update.min_healthy_time):
        return  # the rollout is at least as slow as its author asks
    rounds = sum(
        step.times for step in group.steps if step.counts.destructive or step.counts.canary
    )
    is_paced = rounds > 1 or (rounds and is_per_node)
    is_boilerplate = is_service and wait <= _USUAL_STAGGER
    if not _is_edited(group, "stagger") and (is_boilerplate or not is_paced):
        return
    text = durations.text(update.stagger)
    where = "in a service job" if is_service else "from Nomad 1.11"
    fix = f"set min_healthy_time = {quote(text)} instead"
    if 2 * wait > nanoseconds(update.healthy_deadline):
        fix += ", and raise healthy_deadline and progress_deadline by as much"
    detail = (
        "the next allocation is replaced once the last has been healthy for"
        f" {durations.text(update.min_healthy_time)}"
    )
    cause = f"stagger is ignored {where}, so the rollout does not wait {text} between rounds"
    yield Concern(At(at), cause, Fix(fix), [detail])


def _auto_revert(group: GroupUpdate) -> Iterator[Concern]:
    matters = group.counts.destructive or _is_edited(group, "auto_revert")
    if matters and group.side.group.update.auto_revert:
        _, at = group.side.admitted.provenance(group.side.at.child("update", "auto_revert"))
        cause = "auto_revert does nothing: with max_parallel = 0 there is no deployment to fail"
        fix = "for a deployment that still replaces all at once, set max_parallel to the count"
        yield Concern(At(at), cause, Fix(fix))


def _without_deployments(group: GroupUpdate) -> Iterator[Concern]:
    """Reports each `update` block once, since all its settings are ignored for the same reason."""
    admitted, shared = group.side.admitted, group.side.job.update
    for at in (ROOT.child("update"), group.side.at.child("update")):
        block = at.read(admitted.written.job)
        # A group's own pace is ignored too, which shows only where the job's is another.
        pace = [n for n in _PACE if at.group and getattr(block, n) != getattr(shared, n)]
        names = [name for name in (*pace, *_SAFEGUARDS) if _is_chosen(admitted, block, name)]
        if not names or not (group.counts.destructive or any(_is_edited(group, n) for n in names)):
            continue
        cause = f"before Nomad 1.11 a system job ignores {', '.join(names)}"
        cause += " in a group's update block" if at.group else ""
        detail = (
            "the rollout goes on by the clock, whether or not the new allocations are healthy"
            if shared.max_parallel
            else "with no max_parallel in the job's own update block, all are replaced at once"
        )
        fix = (
            "in the job's own update block, set max_parallel, and a stagger that leaves time to see"
            " a failure and run `nomad job revert`"
        )
        yield Concern(At(at.child(names[0])), cause, Fix(fix), [detail])
