"""One job's plan for the terminal, with the answer first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Assumption
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_FITS
from meshplan.v1.plan_service_pb2 import ParseJobResponse, PlanUpdateResponse
from meshplan_server.base.text import plural, quote
from meshplan_server.findings.remedies.refreshing import NOT_IN_EFFECT
from meshplan_server.render import conclusion, registrations, words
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
SNAPSHOT_AGE = "snapshot-age"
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
    is_partial = bool(plan.not_checked)
    start = heading(plan, [f"Nomad {words.release(plan.target)}"], is_partial)
    yield from conclusion.headline_lines(start, plan)
    yield from ([(age, Tone.WARNING)] for age in snapshot_ages(plan.assumptions))
    yield from body_lines(plan, is_partial)
    yield from findings_lines(plan)
    yield from conclusion.not_checked_lines(plan)
    yield from _own_footnotes(plan, plan.preexisting)
    yield from runbook_lines(plan.runbook)


def validation_text(name: str, reply: ParseJobResponse) -> str:
    """The result of validating a job that Nomad's servers accept."""
    has_error = any(finding.severity == SEVERITY_ERROR for finding in reply.findings)
    verdict = "accepted by" if has_error else "valid for"
    start = f"{name}: {verdict} Nomad {reply.target.nomad_version}"
    if alarms := words.severity_counts(reply.findings):
        start += f", but has {alarms}" if has_error else f", with {alarms}"
    lines = list(conclusion.headline_lines([start], reply))
    lines += [line for finding in reply.findings for line in finding_lines(finding)]
    lines += [*conclusion.not_checked_lines(reply), *_own_footnotes(reply, ())]
    return written([*lines, []] if len(lines) > 1 else lines)


def not_checked_text(reply: conclusion.ConcludedReply) -> str:
    """What a reply did not check, by itself."""
    suppressed = conclusion.suppressed_entries(reply)
    return written([*conclusion.not_checked_lines(reply), *footnotes(suppressed, (), ())])


def _own_footnotes(
    reply: PlanUpdateResponse | ParseJobResponse, preexisting: Sequence[pb.Finding]
) -> Iterator[Line]:
    suppressed = [(one.finding.code, one.finding.message, one.reason) for one in reply.suppressed]
    assumptions = conclusion.Coverage(reply).not_repeated(reply.assumptions)
    suppressed += conclusion.suppressed_entries(reply)
    return footnotes(suppressed, preexisting, assumption_texts(assumptions))


def findings_lines(plan: PlanUpdateResponse) -> Iterator[Line]:
    for finding in plan.findings:
        if not is_said_in_brief(finding):
            yield from finding_lines(finding)


def is_said_in_brief(finding: pb.Finding) -> bool:
    """Whether a finding is so common that the group's verdict mentions it, and nothing else."""
    return finding.code == "service-gap" and finding.severity < SEVERITY_WARNING


def heading(plan: PlanUpdateResponse, facts: Iterable[str], is_partial: bool) -> Line:
    """The line that names a job. `is_partial` says that something about it was not checked."""
    notes = list(facts)
    if plan.job.namespace != "default":
        notes.insert(0, f"namespace {quote(plan.job.namespace)}")
    if plan.counts_per_node:
        notes.append("counts are per node")
    if not plan.job_changes:
        notes.append(conclusion.no_change(plan, is_partial))
    return [(f"job {quote(plan.job.id)}", Tone.STRONG), *(f" · {note}" for note in notes)]


def body_lines(plan: PlanUpdateResponse, is_partial: bool) -> Iterator[Line]:
    """The job's own changes, and then its groups: first those in which something changes."""
    if plan.standing.summary:
        is_settled = plan.standing.state == pb.JOB_STATE_SETTLED
        yield [(plan.standing.summary, Tone.QUIET if is_settled else Tone.WARNING)]
    changes: dict[str, list[pb.Change]] = defaultdict(list)
    for change in plan.changes:
        changes[change.group].append(change)
    of_the_job = [change for change in changes.pop("", ()) if change.path.text]
    yield from change_lines(of_the_job, {})
    job_edits = {change.path.text: change for change in of_the_job}
    verdicts = Verdicts(plan, is_partial)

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
                f"   {fit}" if (fit := verdicts.fit(group)) else "",
                _FIT_TONES.get(group.fit.verdict, Tone.ERROR),
            ),
        ]
        yield from change_lines(changes[group.name], job_edits)
        yield from _from_earlier_versions(group)
        yield from outline_lines(group.outline)
        yield from _group(group)


class Verdicts:
    """What is said beside each group's name."""

    def __init__(self, plan: PlanUpdateResponse, is_partial: bool) -> None:
        self._plan, self._is_partial = plan, is_partial
        self._is_idle = not plan.job_changes and not any(group.rollout for group in plan.groups)
        self._launches = plan.job.launches_children
        self._is_stopped = any(c.path.text == "stop" and c.after.bool_value for c in plan.changes)
        self._with_gap = {one.group for one in plan.findings if is_said_in_brief(one)}
        self._lacking = {
            one.group
            for one in plan.findings
            if one.severity >= SEVERITY_WARNING and one.remedy in NOT_IN_EFFECT
        }

    def of(self, group: pb.GroupPlan) -> str:
        if self._launches and not group.unchanged:
            return "is launched no more" if self._is_stopped else "applies from the next launch"
        verdict = words.verdict(group)
        if group.name in self._with_gap:
            return f"{verdict}, with a gap in service"
        if self._is_idle:
            return conclusion.no_change(self._plan, self._is_partial, verdict)
        return verdict

    def not_in_effect(self, group: pb.GroupPlan) -> str:
        """The warning that a change is not in effect, if a finding shows that it matters."""
        if group.action not in (pb.ACTION_NONE, pb.ACTION_IN_PLACE) or group.needs not in _UNTIL:
            return ""
        return f"NOT IN EFFECT until {_UNTIL[group.needs]}" if group.name in self._lacking else ""

    def fit(self, group: pb.GroupPlan) -> str:
        """Whether the rollout fits. Empty if that is unknown, or the group starts no allocation."""
        fit = group.fit
        if fit.verdict == FIT_VERDICT_BLOCKS:
            has_numbers = fit.wanted and not group.count_unknown
            return f"BLOCKS at {fit.reached} of {fit.wanted}" if has_numbers else "BLOCKS"
        if fit.verdict == FIT_VERDICT_DEPENDS:
            return "MAY BLOCK"
        if fit.verdict == FIT_VERDICT_FITS and _starts(group):
            return conclusion.qualified("fits", self._is_partial)
        return ""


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
    if assumption.group:
        return f"group {quote(assumption.group)}: {assumption.message}"
    return assumption.message


def snapshot_ages(assumptions: Iterable[Assumption]) -> list[str]:
    """What a plan from saved replies says of their age. It is shown below the headline."""
    return list(dict.fromkeys(one.message for one in assumptions if one.code == SNAPSHOT_AGE))


def is_general(assumption: Assumption) -> bool:
    """Whether a plan of many jobs gives the assumption once, without naming the jobs."""
    return assumption.code in _USUAL_ASSUMPTIONS or assumption.code == SNAPSHOT_AGE


def assumption_texts(assumptions: Sequence[Assumption]) -> list[str]:
    usual = dict.fromkeys(filter(None, (_USUAL_ASSUMPTIONS.get(one.code) for one in assumptions)))
    others = [assumption_text(one) for one in assumptions if not is_general(one)]
    return [*others, "; ".join(usual)] if usual else others


def preexisting_text(findings: Sequence[pb.Finding]) -> str:
    """The line that counts the findings that the current job has too. Empty if there is none."""
    counts = words.severity_counts(findings) or plural(len(findings), "note")
    return f"not from this change: {counts}; `meshplan validate` lists them" if findings else ""


def footnotes(
    suppressed: Iterable[tuple[str, str, str]],
    preexisting: Sequence[pb.Finding],
    assumptions: Iterable[str],
) -> Iterator[Line]:
    notes = [f"suppressed [{code}] {message}: {reason}" for code, message, reason in suppressed]
    notes += filter(None, [preexisting_text(preexisting)])
    notes += [f"assumed: {assumption}" for assumption in assumptions]
    if notes:
        yield []
        yield from ([(note, Tone.QUIET)] for note in notes)


def _from_earlier_versions(group: pb.GroupPlan) -> Iterator[Line]:
    """The differences from the earlier versions that some allocations still run."""
    causes: dict[int, list[pb.Change]] = defaultdict(list)
    for cause in group.causes:
        if cause.HasField("from_version") and cause.kind != pb.CHANGE_KIND_UNCHANGED:
            causes[cause.from_version].append(cause)
    for version, changes in causes.items():
        yield [(f"  From version {version}", Tone.INFO)]
        yield from (["  ", *line] for line in change_lines(changes, {}))


def _fates(group: pb.GroupPlan) -> Iterator[Line]:
    """What becomes of a group's allocations, if its verdict does not say it all."""
    kinds = {(one.version, one.reason) for one in group.allocations}
    if len(kinds) > 1 or any(reason not in _PLAIN_REASONS for _, reason in kinds):
        for index, one in enumerate(group.allocations):
            yield [" " * 13 if index else ("  Allocations", Tone.INFO), f"  {words.fate(one)}"]


def _group(group: pb.GroupPlan) -> Iterator[Line]:
    for note in dict.fromkeys(_other_causes(group)):
        yield ["  ", sign("!"), f" {note}"]
    if not group.count_unknown:
        yield from _fates(group)
    has_steps = len(group.rollout) > 1 or any(step.times > 1 for step in group.rollout)
    if has_steps and (steps := words.rollout(group)):
        yield [("  Rollout", Tone.INFO), f"  {steps}"]
    if group.fit.reasons and not group.fit.verdict and _starts(group):
        yield [("  Fit", Tone.INFO), f"  not known: {'; '.join(group.fit.reasons)}"]
    if bystanders := [task.name for task in group.tasks if task.bystander]:
        yield [("  Also restarts", Tone.INFO), f"  {words.names(bystanders)}, though unchanged"]
    in_consul = registrations.change_lines(group.registrations, count_unknown=group.count_unknown)
    for index, (symbol, text) in enumerate(in_consul):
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
