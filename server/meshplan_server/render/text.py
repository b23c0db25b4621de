"""One job's plan for the terminal, with the answer first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING, Assumption
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_FITS
from meshplan.v1.plan_service_pb2 import ParseJobResponse, PlanUpdateResponse
from meshplan_server.base.text import quote
from meshplan_server.findings.remedies import NOT_IN_EFFECT
from meshplan_server.render import registrations, words
from meshplan_server.render.changes import change_lines, outline_lines
from meshplan_server.render.lines import Line, Tone, sign, tone_of, written
from meshplan_server.render.runbook import runbook_lines

_UNTIL = {pb.ACTION_RESTART: "restarted", pb.ACTION_REPLACE: "replaced"}
_VERDICT_TONES = {
    pb.ACTION_IN_PLACE: Tone.CHANGED,
    pb.ACTION_REPLACE: Tone.REMOVED,
    pb.ACTION_CREATE: Tone.ADDED,
    pb.ACTION_STOP: Tone.REMOVED,
    pb.ACTION_UNKNOWN: Tone.ERROR,
}
_FIT_TONES = {FIT_VERDICT_FITS: Tone.ADDED, FIT_VERDICT_DEPENDS: Tone.CHANGED}
_WIDEST_NAME = 32
_PLAIN_REASONS = ("up-to-date", "new-version", "tasks-changed", "not-wanted")
# Most plans have these, so together they get one line.
_USUAL_ASSUMPTIONS = {
    "running-at-count": "all run at their count",
    "placements-succeed": "new allocations fit and become healthy",
    "placements-healthy": "new allocations become healthy",
    "counts-per-node": "counts are per node",
    "same-token": "the same ACL token submits",
    "consul-echo": "Consul behaves as 1.7.3 does",
    "only-these-jobs": "no other jobs offer or call",
}


def plan_lines(plan: PlanUpdateResponse) -> Iterator[Line]:
    yield heading(plan, f"Nomad {words.release(plan.target)}")
    yield from body_lines(plan)
    yield from findings_lines(plan)
    suppressed = [(one.finding, one.reason) for one in plan.suppressed]
    yield from footnotes(suppressed, plan.preexisting, assumption_texts(plan.assumptions))
    yield from runbook_lines(plan.runbook)


def validation_text(name: str, reply: ParseJobResponse) -> str:
    """For a job that the server accepts."""
    alarms = words.severity_counts(reply.findings)
    lines: list[Line] = [
        [f"{name}: valid for Nomad {reply.target.nomad_version}", f", with {alarms}" * bool(alarms)]
    ]
    lines += [line for finding in reply.findings for line in finding_lines(finding)]
    suppressed = [(one.finding, one.reason) for one in reply.suppressed]
    lines += footnotes(suppressed, (), assumption_texts(reply.assumptions))
    return written(lines + [[]] * (len(lines) > 1))


def findings_lines(plan: PlanUpdateResponse) -> Iterator[Line]:
    for finding in plan.findings:
        if not is_said_in_brief(finding):
            yield from finding_lines(finding)


def is_said_in_brief(finding: pb.Finding) -> bool:
    """Nearly every replacement of a single instance has this one, so its verdict says it."""
    return finding.code == "service-gap" and finding.severity < SEVERITY_WARNING


def heading(plan: PlanUpdateResponse, *facts: str) -> Line:
    job = plan.job
    notes = [f"namespace {quote(job.namespace)}"] * (job.namespace != "default") + [*facts]
    notes += ["counts are per node"] * plan.counts_per_node + ["no change"] * (not plan.job_changes)
    return [(f"job {quote(job.id)}", Tone.STRONG), *(f" · {note}" for note in notes)]


def body_lines(plan: PlanUpdateResponse) -> Iterator[Line]:
    """The job's own changes, and then its groups: first those in which something changes."""
    if plan.standing.summary:
        is_settled = plan.standing.state == pb.JOB_STATE_SETTLED
        yield [(plan.standing.summary, Tone.QUIET if is_settled else Tone.WARNING)]
    changes: dict[str, list[pb.Change]] = defaultdict(list)
    for change in plan.changes:
        changes[change.group].append(change)
    of_the_job = [change for change in changes.pop("", ()) if change.path.text]
    yield from change_lines(of_the_job, {})
    verdicts, job_edits = Verdicts(plan), {change.path.text: change for change in of_the_job}

    width = min(max((len(quote(group.name)) for group in plan.groups), default=0), _WIDEST_NAME)
    for group in sorted(plan.groups, key=lambda group: group.unchanged):
        tone = Tone.QUIET if group.unchanged else _VERDICT_TONES.get(group.action, Tone.CHANGED)
        caveat = verdicts.not_in_effect(group)
        yield []
        yield [
            (f"group {quote(group.name):<{width}}", Tone.STRONG),
            "   ",
            (verdicts.of(group), tone),
            (f"   {caveat}" if caveat else "", Tone.ERROR),
            (
                f"   {fit}" if (fit := fit_verdict(group)) else "",
                _FIT_TONES.get(group.fit.verdict, Tone.ERROR),
            ),
        ]
        yield from change_lines(changes[group.name], job_edits)
        yield from _from_earlier_versions(group)
        yield from outline_lines(group.outline)
        yield from _group(group)


class Verdicts:
    """What is said beside each group's name."""

    def __init__(self, plan: PlanUpdateResponse) -> None:
        self._launches = plan.job.launches_children
        self._is_stopped = self._launches and any(map(_stops, plan.changes))
        self._with_gap = {one.group for one in plan.findings if is_said_in_brief(one)}
        self._lacking = {
            one.group
            for one in plan.findings
            if one.severity >= SEVERITY_WARNING and one.remedy in NOT_IN_EFFECT
        }

    def of(self, group: pb.GroupPlan) -> str:
        if self._launches and not group.unchanged:
            return "is launched no more" if self._is_stopped else "applies from the next launch"
        return words.verdict(group) + ", with a gap in service" * (group.name in self._with_gap)

    def not_in_effect(self, group: pb.GroupPlan) -> str:
        """Said only where a finding shows that it matters."""
        if group.action not in (pb.ACTION_NONE, pb.ACTION_IN_PLACE) or group.needs not in _UNTIL:
            return ""
        return f"NOT IN EFFECT until {_UNTIL[group.needs]}" if group.name in self._lacking else ""


def fit_verdict(group: pb.GroupPlan) -> str:
    """That a group fits is not said if it starts no allocation."""
    fit = group.fit
    if fit.verdict == FIT_VERDICT_BLOCKS:
        return f"BLOCKS at {fit.reached} of {fit.wanted}" if fit.wanted else "BLOCKS"
    if fit.verdict == FIT_VERDICT_DEPENDS:
        return "MAY BLOCK"
    return "fits" if fit.verdict == FIT_VERDICT_FITS and _starts(group) else ""


def _starts(group: pb.GroupPlan) -> bool:
    return any(s.counts.place or s.counts.destructive or s.counts.canary for s in group.rollout)


def finding_lines(finding: pb.Finding) -> Iterator[Line]:
    label = f"{words.severity(finding.severity)}[{finding.code}]"
    yield []
    yield [(label, tone_of(finding.severity)), f" {finding.message}"]
    yield from ([f"  {detail}"] for detail in finding.details)
    if finding.range.line:
        yield [(f"  at {words.position(finding.range)}", Tone.QUIET)]
    if finding.fix:
        yield ["  ", ("fix:", Tone.STRONG), f" {finding.fix}"]
    if finding.command and finding.command not in finding.fix:
        yield [f"    {finding.command}"]


def assumption_text(assumption: Assumption) -> str:
    return f"group {quote(assumption.group)}: " * bool(assumption.group) + assumption.message


def is_usual(assumption: Assumption) -> bool:
    return assumption.code in _USUAL_ASSUMPTIONS


def assumption_texts(assumptions: Sequence[Assumption]) -> list[str]:
    usual = dict.fromkeys(_USUAL_ASSUMPTIONS[one.code] for one in assumptions if is_usual(one))
    others = [assumption_text(one) for one in assumptions if not is_usual(one)]
    return others + ["; ".join(usual)] * bool(usual)


def preexisting_text(findings: Sequence[pb.Finding]) -> str:
    """Empty if there is none."""
    counts = words.severity_counts(findings) or words.plural(len(findings), "note")
    return f"not from this change: {counts}; `meshplan validate` lists them" * bool(findings)


def footnotes(
    suppressed: Iterable[tuple[pb.Finding, str]],
    preexisting: Sequence[pb.Finding],
    assumptions: Iterable[str],
) -> Iterator[Line]:
    notes = [f"suppressed [{found.code}] {found.message}: {why}" for found, why in suppressed]
    notes += filter(None, [preexisting_text(preexisting)])
    notes += [f"assumed: {assumption}" for assumption in assumptions]
    if notes:
        yield []
        yield from ([(note, Tone.QUIET)] for note in notes)


def _stops(change: pb.Change) -> bool:
    return change.path.text == "stop" and change.after.bool_value


def _from_earlier_versions(group: pb.GroupPlan) -> Iterator[Line]:
    """The plan's own changes are from the current job, and do not show these causes."""
    causes: dict[int, list[pb.Change]] = defaultdict(list)
    for cause in group.causes:
        if cause.HasField("from_version") and cause.kind != pb.CHANGE_KIND_UNCHANGED:
            causes[cause.from_version].append(cause)
    for version, changes in causes.items():
        yield [(f"  From version {version}", Tone.INFO)]
        yield from (["  ", *line] for line in change_lines(changes, {}))


def _fates(group: pb.GroupPlan) -> Iterator[Line]:
    """Only where the verdict does not say it all."""
    kinds = {(one.version, one.reason) for one in group.allocations}
    if len(kinds) > 1 or any(reason not in _PLAIN_REASONS for _, reason in kinds):
        for index, one in enumerate(group.allocations):
            yield [" " * 13 if index else ("  Allocations", Tone.INFO), f"  {words.fate(one)}"]


def _group(group: pb.GroupPlan) -> Iterator[Line]:
    for note in dict.fromkeys(_other_causes(group)):
        yield ["  ", sign("!"), f" {note}"]
    yield from _fates(group)
    if len(group.rollout) > 1 or any(step.times > 1 for step in group.rollout):
        yield [("  Rollout", Tone.INFO), f"  {' → '.join(map(words.step, group.rollout))}"]
    if group.fit.reasons and not group.fit.verdict and _starts(group):
        yield [("  Fit", Tone.INFO), f"  not known: {'; '.join(group.fit.reasons)}"]
    if bystanders := [task.name for task in group.tasks if task.bystander]:
        yield [("  Also restarts", Tone.INFO), f"  {words.names(bystanders)}, though unchanged"]
    for index, (symbol, text) in enumerate(registrations.change_lines(group.registrations)):
        yield [" " * 8 if index else ("  Consul", Tone.INFO), "  ", sign(symbol), f" {text}"]


def _other_causes(group: pb.GroupPlan) -> Iterator[str]:
    """What forces the group's action, apart from its own changes."""
    for cause in group.causes:
        if group.unchanged and cause.reason != "scaling-block":
            continue
        if cause.kind == pb.CHANGE_KIND_UNCHANGED:
            own = cause.reason != "new-job-version"
            if own or not cause.HasField("from_version"):
                yield cause.note if own else "because of the job's own changes"
        elif (
            not cause.group
            and not cause.HasField("from_version")
            and group.action != pb.ACTION_IN_PLACE
            and cause.path.text not in ("", "stop")
        ):
            yield f"because of the job's {words.path(cause.path)}"
    if group.causes_left_out and group.action != pb.ACTION_IN_PLACE:
        yield f"because of {group.causes_left_out} more of the job's changes"
