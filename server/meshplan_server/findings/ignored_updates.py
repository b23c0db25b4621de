"""A rule about the settings of an `update` block that have no part in any rollout."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.group_pb2 import UpdateStrategy
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import block_of, durations
from meshplan_server.schema.durations import nanoseconds
from meshplan_server.schema.paths import is_set
from meshplan_server.task_start.group import GroupStart

_FIELDS = block_of(UpdateStrategy()).by_name
# This is the default. Nomad's examples write it out, and it is widely copied from there.
_USUAL_STAGGER = 30 * durations.SECOND
_SAFEGUARDS = (
    *("min_healthy_time", "auto_revert", "canary", "auto_promote", "health_check"),
    *("healthy_deadline", "progress_deadline"),
)


@rule("ignored-in-rollout", SEVERITY_WARNING, SEVERITY_INFO)
def ignored_in_rollout(group: GroupStart) -> Iterator[Concern]:
    """Rollouts go faster, or with fewer safeguards, than the `update` block says.

    - `stagger` sets the pace only for a system job before Nomad 1.11. In every other case the next
      allocation is replaced once the last has been healthy for `min_healthy_time`.
    - Before Nomad 1.11 a system job reads only `max_parallel` and `stagger`, and only from the
      job's own `update` block.
    - With `max_parallel = 0` a service job has no deployment, so `auto_revert` does nothing.

    It is information in the plan of a new job, whose first submission replaces nothing, and for a
    system job's `stagger` if no Nomad version is given. A `stagger` of 30s or less is common and
    harmless, so it is reported only when it is edited, as information.
    """
    for concern in _ignored(group):
        yield concern._replace(severity=SEVERITY_INFO) if group.in_new_job else concern


def _ignored(group: GroupStart) -> Iterator[Concern]:
    if not (group.group.count and group.group.HasField("update")):
        return
    if group.job.type == "system" and not group.target.has(Trait.SYSTEM_DEPLOYMENTS):
        yield from _without_deployments(group)
    elif group.group.update.max_parallel:
        yield from _stagger(group)
    elif group.job.type == "service" and group.group.update.auto_revert:
        cause = "auto_revert does nothing: with max_parallel = 0 there is no deployment to fail"
        fix = "for a deployment that still replaces all at once, set max_parallel to the count"
        yield Concern(_where_written(group, "auto_revert"), cause, Fix(fix))


def _where_written(group: GroupStart, name: str) -> At:
    return At(group.side.admitted.provenance(group.at.child("update", name)).written_at)


def _stagger(group: GroupStart) -> Iterator[Concern]:
    update, is_service = group.group.update, group.job.type == "service"
    wait = nanoseconds(update.stagger)
    if update.health_check == "manual" or wait <= nanoseconds(update.min_healthy_time):
        return  # the rollout is at least as slow as its author asks
    if is_service and group.group.count <= update.max_parallel and not update.canary:
        return  # one round replaces every allocation
    is_usual, at = wait <= _USUAL_STAGGER, _where_written(group, "stagger")
    if is_usual and not (
        _edits_stagger(group) and is_set(group.side.admitted.written.job, at.path)
    ):
        return
    text = quote(durations.text(update.stagger))
    ignorer = "a service job" if is_service else "from Nomad 1.11 a system job"
    fix = f"set min_healthy_time = {text} instead"
    if 2 * wait > nanoseconds(update.healthy_deadline):
        fix += ", and raise healthy_deadline and progress_deadline by as much"
    detail = (
        "the next allocation is replaced once the last has been healthy for"
        f" {durations.text(update.min_healthy_time)}"
    )
    cause = f"{ignorer} ignores stagger, so a rollout does not wait {text} between allocations"
    severity = SEVERITY_WARNING if is_service else group.target.severity_of_a_release_difference
    yield Concern(at, cause, Fix(fix), [detail], SEVERITY_INFO if is_usual else severity)


def _edits_stagger(group: GroupStart) -> bool:
    was = group.previous.group if group.previous else None
    return bool(was and was.HasField("update") and was.update.stagger != group.group.update.stagger)


def _without_deployments(group: GroupStart) -> Iterator[Concern]:
    """A value that is the default asks for nothing, and a server writes those out."""
    own, shared = group.group.update, group.job.update
    detail = (
        "the rollout goes on by the clock, whether or not the new allocations are healthy"
        if shared.max_parallel
        else "with no max_parallel in the job's own update block, all are replaced at once"
    )
    fix = (
        "in the job's own update block, set max_parallel, and a stagger that leaves time to see"
        " a failure and run `nomad job revert`"
    )
    pace = ["max_parallel"] if own.max_parallel != shared.max_parallel else []
    if _is_chosen(own, "stagger") and own.stagger != shared.stagger:
        pace.append("stagger")
    safeguards = [name for name in _SAFEGUARDS if _is_chosen(own, name)]
    for names, where in ((pace, " in a group's update block"), (safeguards, "")):
        if names:
            listed = ", ".join(map(quote, names))
            cause = f"before Nomad 1.11 a system job ignores {listed}{where}"
            yield Concern(_where_written(group, names[0]), cause, Fix(fix), [detail])


def _is_chosen(block: UpdateStrategy, name: str) -> bool:
    value = getattr(block, name)
    is_zero = not (value if isinstance(value, int | str) else value.ByteSize())
    return not is_zero and value != _FIELDS[name].default
