"""A plan for the terminal, with the answer first."""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan_server.render import registrations, words
from meshplan_server.schema.paths import quote

_UNTIL = {pb.ACTION_RESTART: "restarted", pb.ACTION_REPLACE: "replaced"}


def plan_text(plan: PlanUpdateResponse) -> str:
    return "".join(f"{words.printable(line).rstrip()}\n" for line in _lines(plan))


def _lines(plan: PlanUpdateResponse) -> Iterator[str]:
    job = plan.job
    facts = [f"job {quote(job.id)}", f"Nomad {plan.target.nomad_version}"]
    facts += [f"namespace {quote(job.namespace)}"] * (job.namespace != "default")
    facts += ["counts are per node"] * plan.counts_per_node + ["no change"] * (not plan.job_changes)
    yield " · ".join(facts)
    changes: dict[str, list[pb.Change]] = defaultdict(list)
    for change in plan.changes:
        changes[change.group].append(change)
    for change in changes.pop("", ()):
        yield _change(change)

    warned = {finding.group for finding in plan.findings if finding.severity >= SEVERITY_WARNING}
    width = max((len(quote(group.name)) for group in plan.groups), default=0)
    for group in plan.groups:
        verdict = words.verdict(group)
        if job.launches_children and not group.unchanged:
            verdict = "changes for the next launch"
        if group.action == pb.ACTION_IN_PLACE and group.needs in _UNTIL and group.name in warned:
            verdict += f"   NOT IN EFFECT until {_UNTIL[group.needs]}"
        yield ""
        yield f"group {quote(group.name):<{width}}   {verdict}"
        yield from _group(group, changes[group.name])

    for finding in plan.findings:
        yield ""
        yield f"{words.severity(finding.severity)}[{finding.code}] {finding.message}"
        yield from (f"  {detail}" for detail in finding.details)
        if finding.range.line:
            yield f"  at {words.position(finding.range)}"
        if finding.fix:
            yield f"  fix: {finding.fix}"
    if plan.assumptions:
        yield ""
        yield "Assumed:"
        for assumption in plan.assumptions:
            about = f"group {quote(assumption.group)}: " if assumption.group else ""
            yield f"  {about}{assumption.message}"


def _group(group: pb.GroupPlan, changes: list[pb.Change]) -> Iterator[str]:
    yield from map(_change, changes)
    if not group.unchanged or (group.causes and group.causes[0].reason == "scaling-block"):
        for cause in group.causes:
            if cause.kind == pb.CHANGE_KIND_UNCHANGED:
                yield (
                    f"  ! {cause.note}"
                    if cause.reason != "new-job-version"
                    else "  ! because of the job's own changes"
                )
            elif (
                not cause.group
                and group.action != pb.ACTION_IN_PLACE
                and cause.path.text not in ("", "stop")
            ):
                yield f"  ! because of the job's {words.path(cause.path)}"
    if len(group.rollout) > 1 or any(step.times > 1 for step in group.rollout):
        yield f"  Rollout  {' → '.join(map(words.step, group.rollout))}"
    if bystanders := [task.name for task in group.tasks if task.bystander]:
        yield f"  Also restarts, though unchanged: {words.names(bystanders)}"
    label = "Consul"
    for sign, text in registrations.change_lines(group.registrations):
        yield f"  {label:<6}  {sign} {text}"
        label = ""


def _change(change: pb.Change) -> str:
    text = f"  {words.SIGNS[change.kind]} {words.path(change.path, in_group=True)}"
    before, after = words.value(change.before), words.value(change.after)
    shown = change.before if change.kind == pb.CHANGE_KIND_REMOVED else change.after
    if change.unknown:
        text += ": (another value at every submission)"
    elif change.kind in (pb.CHANGE_KIND_MODIFIED, pb.CHANGE_KIND_REORDERED):
        text += f": {before} → {after}"
    elif change.path.text and not shown.HasField("map_value"):
        text += f": {words.value(shown)}"
    if change.reason == "line-endings-only":
        text += "   (only line endings differ)"
    if change.origin == pb.ORIGIN_INJECTED:
        text += "   (added by Nomad)"
    if change.effect == pb.ACTION_REPLACE:
        text += "   forces replacement"
    return f"{text}     {words.position(change.after_range) or words.position(change.before_range)}"
