"""The table of a pull request's comment: each group's edits, what Nomad does, and what is wrong."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import STEP_KIND_MANUAL_PROMOTION, Finding, GroupPlan
from meshplan.v1.plan_service_pb2 import FleetJob
from meshplan_server.base.text import plural
from meshplan_server.render import brief_edits, conclusion, text
from meshplan_server.render import fleet as summaries
from meshplan_server.render.changes import by_group
from meshplan_server.render.escapes import code, sentence
from meshplan_server.render.outages import Impact, Outage

MARKS = {SEVERITY_ERROR: "❌", SEVERITY_WARNING: "⚠️"}
HEAD = "| Job | Edits | What Nomad does | Findings |\n|---|---|---|---|\n"
_MOST_EDITS = 3


def rows(jobs: list[FleetJob], coverage: conclusion.Coverage, impact: Impact) -> Iterator[str]:
    for job, plain_name in zip(jobs, summaries.row_names(jobs), strict=True):
        name = code(plain_name)
        if job.status == pb.FLEET_JOB_STATUS_INVALID:
            yield _row(name, [], "**not planned: it has errors**", [MARKS[SEVERITY_ERROR]])
            continue
        if job.status != pb.FLEET_JOB_STATUS_CHANGED:
            name += f" ({summaries.STATUSES[job.status][1]})"
        yield from _rows_of_a_job(job, name, coverage.is_partial(job.job), impact)


def _rows_of_a_job(job: FleetJob, name: str, is_partial: bool, impact: Impact) -> Iterator[str]:
    """A row for each group that changes. The first also has the edits outside the groups."""
    plan, changes, findings = job.plan, by_group(job.plan.changes), impact.findings(job)
    job_edits = {change.path.text: change for change in changes[""]}
    is_removed = job.status == pb.FLEET_JOB_STATUS_REMOVED
    outside = [] if is_removed else list(map(code, brief_edits.of_the_job(changes[""])))
    verdicts = text.Verdicts(plan, is_partial)
    groups = [
        one for one in plan.groups if verdicts.is_affected(one) or verdicts.not_in_effect(one)
    ]
    if summaries.has_open_deployment(job):
        standing = f"{MARKS[SEVERITY_WARNING]} {sentence(plan.standing.summary)}"
        yield _row(name, [], standing, _marks(findings))
    elif not groups:
        new = (one for group in plan.groups for one in brief_edits.of_a_group(group, (), {}))
        edits = [*outside, *map(code, new)]
        yield _row(name, edits, summaries.without_groups(job, is_partial), _marks(findings))
    outages = {outage.group: outage for outage in impact.outages_of(job)}
    # A finding about the job, or about a group that has no row, goes to the first row.
    findings_by_group, names = defaultdict(list), {group.name for group in groups}
    for finding in findings if groups else ():
        owner = finding.group if finding.group in names else groups[0].name
        findings_by_group[owner].append(finding)
    for group in groups:
        own = brief_edits.of_a_group(group, changes[group.name], job_edits)
        whose = "" if len(plan.groups) == 1 else " in the job"
        edits = [*map(code, own), *(edit + whose for edit in outside)]
        edits = edits or list(map(sentence, dict.fromkeys(text.other_causes(group))))
        outside = []
        does = _what_nomad_does(group, verdicts, plan.counts_per_node)
        marks = _marks(findings_by_group[group.name], outages.get(group.name))
        label = name if len(plan.groups) == 1 else f"{name} › {code(group.name)}"
        yield _row(label, edits, does, marks)


def _what_nomad_does(group: GroupPlan, verdicts: text.Verdicts, is_per_node: bool) -> str:
    does = verdicts.of(group) + (" on each node" if is_per_node else "")
    if any(step.kind == STEP_KIND_MANUAL_PROMOTION for step in group.rollout):
        does += ", with canaries that wait for promotion"
    if caveat := verdicts.not_in_effect(group):
        does += f", **{caveat}**"
    if fit := verdicts.fit(group):
        does += f", {fit}" if fit.islower() else f", **{fit}**"
    return does


def _marks(findings: Iterable[Finding], outage: Outage | None = None) -> list[str]:
    alarms = sorted(filter(text.is_alarm, findings), key=lambda one: -one.severity)
    marks = list(dict.fromkeys(f"{MARKS[one.severity]} {code(one.code)}" for one in alarms))
    if outage and outage.callers:
        callers = plural(len(outage.callers), "caller")
        return [*marks, f"{MARKS[SEVERITY_WARNING]} **outage** for {callers}"]
    return [*marks, "**outage**"] if outage else marks


def _row(name: str, edits: list[str], does: str, marks: list[str]) -> str:
    if (left := len(edits) - _MOST_EDITS) > 1:
        edits = [*edits[:_MOST_EDITS], f"and {plural(left, 'more edit')}"]
    return f"| {name} | {'<br>'.join(edits)} | {does} | {'<br>'.join(marks)} |"
