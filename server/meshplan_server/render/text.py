"""One job's plan for the terminal, with the answer first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_FITS
from meshplan.v1.plan_service_pb2 import ParseJobResponse, PlanUpdateResponse
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.findings.remedies.refreshing import NOT_IN_EFFECT
from meshplan_server.render import assumptions, conclusion, registrations, words
from meshplan_server.render.changes import by_group, change_lines, outline_lines
from meshplan_server.render.lines import Line, Part, Tone, sign, tone_of, written
from meshplan_server.render.outages import SERVICE_GAP, caller_names
from meshplan_server.render.routes import route_lines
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
_LAUNCH_FITS = {FIT_VERDICT_BLOCKS: "NEVER PLACED", FIT_VERDICT_DEPENDS: "MAY WAIT"}
_WIDEST_NAME, _MOST_IDLE_GROUPS = 32, 5
_PLAIN_REASONS = ("up-to-date", "new-version", "tasks-changed", "not-wanted")


class View(NamedTuple):
    """What the text of a job depends on, beside its plan."""

    is_partial: bool  # something about the job was not checked
    verbose: bool
    callers: Mapping[str, list[str]]  # by the name of the group that they call


def plan_lines(plan: PlanUpdateResponse, verbose: bool) -> Iterator[Line]:
    view = View(bool(plan.not_checked), verbose, {})
    facts = [*alarm_counts(plan.findings), f"Nomad {words.release(plan.target)}"]
    yield from conclusion.headline_lines(heading(plan, facts, view), plan, plan.findings)
    yield from ([(age, Tone.WARNING)] for age in assumptions.snapshot_ages(plan.assumptions))
    yield from body_lines(plan, view, is_spaced=True)
    yield from route_lines(plan.routes, plan.job, verbose)
    yield from findings_lines(filter(is_alarm, plan.findings))
    yield from conclusion.not_checked_lines(plan)
    yield from findings_lines(one for one in plan.findings if is_note(one, verbose))
    yield from _own_footnotes(plan, plan.preexisting, verbose)
    yield from runbook_lines(plan.runbook)


def validation_text(name: str, reply: ParseJobResponse) -> str:
    """The result of validating a job that Nomad's servers accept."""
    has_error = any(finding.severity == SEVERITY_ERROR for finding in reply.findings)
    verdict = "accepted by" if has_error else "valid for"
    start = f"{name}: {verdict} Nomad {reply.target.nomad_version}"
    if not reply.HasField("job"):
        start = f"{name}: not read"
    if alarms := words.severity_counts(reply.findings):
        start += f", but has {alarms}" if has_error else f", with {alarms}"
    lines = [
        *conclusion.headline_lines([start], reply, says_pass=False),
        *findings_lines(filter(is_alarm, reply.findings)),
        *conclusion.not_checked_lines(reply),
        *findings_lines(one for one in reply.findings if not is_alarm(one)),
        *_own_footnotes(reply, (), verbose=True),
    ]
    return written([*lines, []] if len(lines) > 1 else lines)


def not_checked_text(reply: conclusion.ConcludedReply) -> str:
    """What a reply did not check, by itself."""
    suppressed = conclusion.suppressed_entries(reply)
    return written([*conclusion.not_checked_lines(reply), *footnotes(suppressed, "", ())])


def _own_footnotes(
    reply: PlanUpdateResponse | ParseJobResponse, preexisting: Sequence[pb.Finding], verbose: bool
) -> Iterator[Line]:
    suppressed = [(one.finding.code, one.finding.message, one.reason) for one in reply.suppressed]
    suppressed += conclusion.suppressed_entries(reply)
    assumed = conclusion.Coverage(reply).not_repeated(reply.assumptions)
    older = preexisting_text(preexisting, verbose)
    return footnotes(suppressed, older, assumptions.sentences(assumed, verbose))


def is_alarm(finding: pb.Finding) -> bool:
    return finding.severity >= SEVERITY_WARNING


def is_note(finding: pb.Finding, verbose: bool) -> bool:
    """Whether a finding is listed as a note. The verdict already mentions a gap in service."""
    return not is_alarm(finding) and (verbose or finding.code != SERVICE_GAP)


def alarm_counts(findings: Sequence[pb.Finding]) -> list[Part]:
    """How many errors and warnings there are, in the tone of the worst. Empty if there is none."""
    counts = words.severity_counts(findings)
    return [(counts, tone_of(max(one.severity for one in findings)))] if counts else []


def heading(plan: PlanUpdateResponse, facts: Iterable[Part], view: View) -> Line:
    """The line that names a job."""
    notes = list(facts)
    if plan.HasField("reverts_to"):
        notes.insert(0, f"revert to version {plan.reverts_to}")
    if plan.job.namespace != "default":
        notes.insert(0, f"namespace {quote(plan.job.namespace)}")
    if plan.counts_per_node:
        notes.append("counts are per node")
    if not plan.job_changes:
        notes.append(conclusion.no_change(plan, view.is_partial))
    name = (f"job {quote(plan.job.id)}", Tone.STRONG)
    return [name, *(part for note in notes for part in (" · ", note))]


def body_lines(plan: PlanUpdateResponse, view: View, *, is_spaced: bool) -> Iterator[Line]:
    """The job's own changes, and then its groups. With `is_spaced`, a blank line precedes each."""
    if plan.standing.summary:
        is_settled = plan.standing.state == pb.JOB_STATE_SETTLED
        yield [(plan.standing.summary, Tone.QUIET if is_settled else Tone.WARNING)]
    changes = by_group(plan.changes)
    yield from change_lines(changes[""], {})
    for lines in _groups(plan, changes, view):
        yield from [[], *lines] if is_spaced else lines


def _groups(
    plan: PlanUpdateResponse, changes: Mapping[str, list[pb.Change]], view: View
) -> Iterator[list[Line]]:
    """The lines of each group, those that change first. Several idle groups share one line."""
    job_edits = {change.path.text: change for change in changes[""]}
    verdicts, idle = Verdicts(plan, view.is_partial), []
    width = min(max((len(quote(group.name)) for group in plan.groups), default=0), _WIDEST_NAME)
    for group in sorted(plan.groups, key=lambda group: not verdicts.is_affected(group)):
        lines = [
            _verdict_line(group, verdicts, width),
            *change_lines(changes[group.name], job_edits),
            *_from_earlier_versions(group),
            *outline_lines(group.outline),
            *_group(group, changes[group.name], view),
        ]
        if len(lines) == 1 and verdicts.is_idle(group) and not view.verbose:
            idle.append((quote(group.name), lines))
        else:
            yield lines
    if len(idle) == 1:
        yield idle[0][1]
    elif idle:
        names = first_few([name for name, _ in idle], _MOST_IDLE_GROUPS)
        said = verdicts.qualified(words.NOTHING_CHANGES)
        yield [[(f"groups {names}", Tone.STRONG), "   ", (said, Tone.QUIET)]]


def _verdict_line(group: pb.GroupPlan, verdicts: "Verdicts", width: int) -> Line:
    tone = _VERDICT_TONES.get(group.action, Tone.CHANGED)
    if not verdicts.is_affected(group):
        tone = Tone.QUIET
    caveat, fit = verdicts.not_in_effect(group), verdicts.fit(group)
    return [
        (f"group {quote(group.name):<{width}}", Tone.STRONG),
        "   ",
        (verdicts.of(group), tone),
        (f"   {caveat}" if caveat else "", Tone.ERROR),
        (f"   {fit}" if fit else "", _FIT_TONES.get(group.fit.verdict, Tone.ERROR)),
    ]


class Verdicts:
    """What is said beside each group's name."""

    def __init__(self, plan: PlanUpdateResponse, is_partial: bool) -> None:
        self._plan, self._is_partial = plan, is_partial
        self._is_idle = not plan.job_changes and not any(group.rollout for group in plan.groups)
        self._launches = plan.job.launches_children
        # The job's new `stop`, if the plan changes that.
        self._stop = next((c.after.bool_value for c in plan.changes if c.path.text == "stop"), None)
        self._with_gap = {one.group for one in plan.findings if one.code == SERVICE_GAP}
        self._lacking = {
            one.group for one in plan.findings if is_alarm(one) and one.remedy in NOT_IN_EFFECT
        }

    def is_affected(self, group: pb.GroupPlan) -> bool:
        """Whether the group changes, or whether it is launched does."""
        comes_or_goes = group.HasField("outline") or self._stop is not None
        return not group.unchanged or (self._launches and comes_or_goes)

    def _of_launches(self, group: pb.GroupPlan) -> str:
        if self._stop:
            return "is launched no more; what is already launched runs on"
        if group.HasField("outline"):
            return "is new, and runs at each launch"
        return "applies from the next launch" if self._stop is None else "is launched again"

    def of(self, group: pb.GroupPlan) -> str:
        if self._launches and self.is_affected(group):
            return self._of_launches(group)
        if group.unchanged and group.HasField("outline"):
            return "is new, and starts no allocation yet"
        verdict = words.verdict(group)
        if pace := words.pace(group):
            verdict += f" ({pace})"
        if group.name in self._with_gap:
            if group.action == pb.ACTION_UNKNOWN:
                return f"{verdict}; a replacement would leave a gap in service"
            return f"{verdict}, with a gap in service"
        return self.qualified(verdict)

    def qualified(self, verdict: str) -> str:
        """The verdict, with a caveat if it says of a job that was not all checked that it stays."""
        if self._is_idle:
            return conclusion.no_change(self._plan, self._is_partial, verdict)
        return verdict

    def is_idle(self, group: pb.GroupPlan) -> bool:
        """Whether there is no more to say of a group than that nothing changes in it."""
        stays = words.verdict(group).startswith(words.NOTHING_CHANGES)
        is_launched_anew = self._launches and self.is_affected(group)
        return stays and not (is_launched_anew or self.not_in_effect(group) or self.fit(group))

    def not_in_effect(self, group: pb.GroupPlan) -> str:
        """The warning that a change is not in effect, if a finding shows that it matters."""
        if group.action not in (pb.ACTION_NONE, pb.ACTION_IN_PLACE) or group.needs not in _UNTIL:
            return ""
        return f"NOT IN EFFECT until {_UNTIL[group.needs]}" if group.name in self._lacking else ""

    def fit(self, group: pb.GroupPlan) -> str:
        """Whether the rollout fits. Empty if that is unknown, or the group starts no allocation."""
        fit = group.fit
        if self._launches and fit.verdict in _LAUNCH_FITS:
            return _LAUNCH_FITS[fit.verdict]
        if self._launches and fit.verdict == FIT_VERDICT_FITS and self.is_affected(group):
            return conclusion.qualified("fits now", self._is_partial)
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


def findings_lines(findings: Iterable[pb.Finding]) -> Iterator[Line]:
    return (line for finding in findings for line in finding_lines(finding))


def finding_lines(finding: pb.Finding, job_name: str = "") -> Iterator[Line]:
    label = f"{words.severity(finding.severity)}[{finding.code}]"
    whose = f"{job_name}: " if job_name else ""
    yield []
    yield [(label, tone_of(finding.severity)), f" {whose}{finding.message}"]
    yield from ([f"  {detail}"] for detail in finding.details)
    if finding.range.line:
        yield [(f"  at {words.position(finding.range)}", Tone.QUIET)]
    if finding.fix:
        yield ["  ", ("fix:", Tone.STRONG), f" {finding.fix}"]
    if finding.command and finding.command not in finding.fix:
        yield [f"    {finding.command}"]


def preexisting_text(findings: Sequence[pb.Finding], verbose: bool) -> str:
    """The line that counts the findings that the current job has too. It may be empty."""
    counts = words.severity_counts(findings)
    if findings and verbose and not counts:
        counts = plural(len(findings), "note")
    return f"not from this change: {counts}; `meshplan validate` lists them" if counts else ""


def footnotes(
    suppressed: Iterable[tuple[str, str, str]], preexisting: str, assumed: Iterable[str]
) -> Iterator[Line]:
    notes = [f"suppressed [{code}] {message}: {reason}" for code, message, reason in suppressed]
    notes += filter(None, [preexisting])
    notes += [f"assumed: {assumption}" for assumption in assumed]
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


def _group(group: pb.GroupPlan, edits: Sequence[pb.Change], view: View) -> Iterator[Line]:
    for note in dict.fromkeys(other_causes(group)):
        yield ["  ", sign("!"), f" {note}"]
    if not group.count_unknown:
        yield from _fates(group)
    needs_steps = words.has_steps(group) and (view.verbose or not words.pace(group))
    if needs_steps and (steps := words.rollout(group)):
        yield [("  Rollout", Tone.INFO), f"  {steps}"]
    if group.fit.reasons and not group.fit.verdict and _starts(group):
        yield [("  Fit", Tone.INFO), f"  not known: {'; '.join(group.fit.reasons)}"]
    if callers := view.callers.get(group.name):
        yield [("  Called by", Tone.INFO), f"  {caller_names(callers)}"]
    if view.verbose and (bystanders := [task.name for task in group.tasks if task.bystander]):
        yield [("  Also restarts", Tone.INFO), f"  {words.names(bystanders)}, though unchanged"]
    in_consul = registrations.change_lines(
        group.registrations, edits, count_unknown=group.count_unknown, verbose=view.verbose
    )
    for index, (symbol, text) in enumerate(in_consul):
        yield [" " * 8 if index else ("  Consul", Tone.INFO), "  ", sign(symbol), f" {text}"]


def other_causes(group: pb.GroupPlan) -> Iterator[str]:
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
