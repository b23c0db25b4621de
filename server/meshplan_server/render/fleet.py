"""A fleet's plan for the terminal, and the summaries that Markdown shares with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.plan_pb2 import (
    JOB_STATE_AWAITING_PROMOTION,
    JOB_STATE_DEPLOYING,
    JOB_STATE_FAILED,
    JOB_STATE_PAUSED,
    Finding,
    JobSummary,
)
from meshplan.v1.plan_service_pb2 import FleetJob, PlanFleetResponse
from meshplan_server.base.text import first_few, plural
from meshplan_server.findings.repository import pack_stops_jobs
from meshplan_server.render import assumptions, conclusion, text, words
from meshplan_server.render.diagnostics import diagnostics_text, without_repeats
from meshplan_server.render.lines import Line, Part, Tone, sign
from meshplan_server.render.outages import HAS_CALLERS, Impact, caller_names
from meshplan_server.render.routes import route_lines
from meshplan_server.render.runbook import runbook_lines

STATUSES = {
    pb.FLEET_JOB_STATUS_INVALID: ("!", "not planned"),
    pb.FLEET_JOB_STATUS_REMOVED: ("-", "removed"),
    pb.FLEET_JOB_STATUS_CHANGED: ("~", "changed"),
    pb.FLEET_JOB_STATUS_ADDED: ("+", "added"),
    pb.FLEET_JOB_STATUS_UNCHANGED: ("=", "unchanged"),
}
# How a headline says that an unchanged job's deployment has not ended well.
_OPEN_DEPLOYMENTS = {
    JOB_STATE_FAILED: "failed",
    JOB_STATE_PAUSED: "paused",
    JOB_STATE_AWAITING_PROMOTION: "awaiting promotion",
    JOB_STATE_DEPLOYING: "still running",
}
_WIDEST_NAME, _MOST_NAMES, _MOST_FILES, MOST_UNMANAGED = 40, 3, 5, 20
UNMANAGED = "running, and not planned here; their calls and services count"
_ALREADY_BROKEN = "broken before this change; `meshplan validate` says why"


def fleet_lines(fleet: PlanFleetResponse, with_errors: bool, verbose: bool) -> Iterator[Line]:
    """A whole plan. Without `with_errors`, it only names the jobs that could not be planned."""
    coverage, impact = conclusion.Coverage(fleet), Impact(fleet)
    jobs, findings = jobs_to_show(fleet, impact), all_findings(fleet)
    alarms = [finding for _, finding in findings if text.is_alarm(finding)]
    yield from conclusion.headline_lines(_headline(fleet, alarms, impact), fleet, alarms)
    yield from ([(age, Tone.WARNING)] for age in snapshot_ages(fleet))
    # The plan of a single job follows at once, and would only repeat its row.
    is_one_plan = len(jobs) == 1 and jobs[0].HasField("plan")
    yield from _rows([] if is_one_plan else jobs, coverage, impact)
    yield from _about_all_jobs(fleet)
    yield from route_lines(fleet.routes, only_job(fleet), verbose)
    yield from text.findings_lines(filter(text.is_alarm, map(_across, fleet.findings)))
    for job in jobs:
        if job.HasField("plan") or (job.diagnostics and with_errors):
            yield from [[]] if is_one_plan else [[], [("─" * 40, Tone.QUIET)]]
            view = text.View(coverage.is_partial(job.job), verbose, impact.callers_of(job))
            yield from job_lines(job, view)
            yield from text.findings_lines(filter(text.is_alarm, job.plan.findings))
    yield from conclusion.not_checked_lines(fleet)
    for job_name, note in notes_among(findings, verbose):
        yield from text.finding_lines(note, "" if is_one_plan else job_name)
    older = text.preexisting_text(all_preexisting(fleet), verbose)
    yield from text.footnotes(all_suppressed(fleet), older, all_assumptions(fleet, verbose))
    yield from runbook_lines(fleet.runbook)


def _headline(fleet: PlanFleetResponse, alarms: list[Finding], impact: Impact) -> Line:
    facts = text.alarm_counts(alarms)
    if impact.outages:
        facts.append((impact.headline_fact(), Tone.WARNING))
    facts.append(versions(fleet.summary))
    return [(totals(fleet), Tone.STRONG), *(part for fact in facts for part in (" · ", fact))]


def _rows(jobs: list[FleetJob], coverage: conclusion.Coverage, impact: Impact) -> Iterator[Line]:
    names = row_names(jobs)
    width = min(max(map(len, names), default=0), _WIDEST_NAME)
    for job, name in zip(jobs, names, strict=True):
        outcome = _outcome(job, coverage.is_partial(job.job), impact)
        yield ["  ", sign(STATUSES[job.status][0]), f" {name:<{width}}   ", *outcome]


def _about_all_jobs(fleet: PlanFleetResponse) -> Iterator[Line]:
    if fleet.summary.order:
        stages = (", ".join(map(words.job, stage.jobs)) for stage in fleet.summary.order)
        yield [("  Order", Tone.INFO), f"  {' → '.join(stages)}"]
    if names := unmanaged(fleet):
        yield [("  Left alone", Tone.INFO), f"  {first_few(names, MOST_UNMANAGED)}: {UNMANAGED}"]
    for names, cause in not_read(fleet):
        yield [("  Not read", Tone.INFO), f"  {first_few(names, _MOST_FILES)}: {cause}"]


def jobs_to_show(fleet: PlanFleetResponse, impact: Impact) -> list[FleetJob]:
    """The jobs that change or need attention. Those that need the most care come first."""

    def rank(job: FleetJob) -> tuple[object, ...]:
        worst = max((finding.severity for finding in impact.findings(job)), default=0)
        harm = sum(1 + len(outage.callers) for outage in impact.outages_of(job))
        is_planned = job.status != pb.FLEET_JOB_STATUS_INVALID
        return is_planned, -max(worst, 1), -harm, list(STATUSES).index(job.status), name_of(job)

    def is_shown(job: FleetJob) -> bool:
        if job.status == pb.FLEET_JOB_STATUS_UNCHANGED:
            warns = any(map(text.is_alarm, job.plan.findings))
            return warns or has_open_deployment(job) or bool(job.plan.runbook)
        return job.status in STATUSES and not job.tolerated

    return sorted(filter(is_shown, fleet.jobs), key=rank)


def only_job(fleet: PlanFleetResponse) -> JobSummary | None:
    return fleet.jobs[0].job if len(fleet.jobs) == 1 else None


def has_open_deployment(job: FleetJob) -> bool:
    """Whether the job is unchanged, and its deployment has failed or has not ended."""
    is_unchanged = job.status == pb.FLEET_JOB_STATUS_UNCHANGED
    return is_unchanged and job.plan.standing.state in _OPEN_DEPLOYMENTS


def unmanaged(fleet: PlanFleetResponse) -> list[str]:
    """The jobs that are left alone. Those that nomad-pack may stop are named by their finding."""
    of_packs = (one for one in fleet.findings if one.finding.code == pack_stops_jobs.code)
    stopped = {words.job(job) for found in of_packs for job in found.related_jobs}
    names = (name_of(job) for job in fleet.jobs if job.status == pb.FLEET_JOB_STATUS_UNMANAGED)
    return sorted(name for name in names if name not in stopped)


def not_read(fleet: PlanFleetResponse) -> list[tuple[list[str], str]]:
    """The names of what was not read, by cause. What may hide a change is in `not_checked`."""
    causes: dict[str, dict[str, None]] = defaultdict(dict)
    for one in fleet.passed_over:
        if not (one.may_hide_changes or one.required):
            causes[one.message][one.name] = None
    for job in fleet.jobs:
        if job.tolerated:
            cause = _ALREADY_BROKEN if job.desired_file else "removed, and broken before that"
            causes[cause][job.desired_file or job.current_file or name_of(job)] = None
    return [(list(names), cause) for cause, names in causes.items()]


def name_of(job: FleetJob) -> str:
    if job.job.id:
        return words.job(job.job)
    return _in(job.job.environment, job.desired_file or job.current_file or "a job")


def row_names(jobs: list[FleetJob]) -> list[str]:
    """The name of each job, with its file if another of the jobs has the same ID."""
    uses = Counter(map(name_of, jobs))
    return [
        f"{name_of(job)} ({job.desired_file or job.current_file})"
        if uses[name_of(job)] > 1
        else name_of(job)
        for job in jobs
    ]


def totals(fleet: PlanFleetResponse) -> str:
    summary = fleet.summary
    counts = {
        "not planned": summary.invalid - summary.tolerated,
        "changed": summary.changed,
        "added": summary.added,
        "removed": summary.removed,
    }
    total = sum(counts.values()) + summary.unchanged + summary.tolerated
    parts = [f"{count} {status}" for status, count in counts.items() if count]
    is_in_doubt = any(one.may_hide_changes for one in fleet.passed_over) or any(
        job.tolerated and not job.desired_file for job in fleet.jobs
    )
    if is_in_doubt:
        parts.append("changes that were not read")
    if not parts:
        good_news = "no change" if total else "nothing to plan"
        parts.append(conclusion.qualified(good_news, bool(fleet.not_checked)))
    states = Counter(job.plan.standing.state for job in fleet.jobs if has_open_deployment(job))
    for state, said in _OPEN_DEPLOYMENTS.items():
        if states[state]:
            parts.append(f"{plural(states[state], 'deployment')} {said}")
    if summary.tolerated:
        parts.append(f"{summary.tolerated} already broken")
    return f"{plural(total, 'job')}: {', '.join(parts)}"


def versions(summary: pb.FleetSummary) -> str:
    """The Nomad releases that were planned for. Empty if no target is known."""
    targets = (summary.target, *(target for _, target in sorted(summary.environments.items())))
    known = dict.fromkeys(words.release(target) for target in targets if target.nomad_version)
    return f"Nomad {', '.join(known)}" if known else ""


def all_findings(fleet: PlanFleetResponse) -> list[tuple[str, Finding]]:
    """Every finding, the worst first, with its job's name unless its message names the job."""
    found = [("", _across(one)) for one in fleet.findings]
    found += [(name_of(job), one) for job in fleet.jobs for one in job.plan.findings]
    return sorted(found, key=lambda pair: -pair[1].severity)


def notes_among(findings: list[tuple[str, Finding]], verbose: bool) -> list[tuple[str, Finding]]:
    """The notes to list. The callers that a finding across jobs names are shown with the group."""
    return [
        (job_name, finding)
        for job_name, finding in findings
        if text.is_note(finding, verbose) and (verbose or job_name or finding.code != HAS_CALLERS)
    ]


def all_suppressed(fleet: PlanFleetResponse) -> list[tuple[str, str, str]]:
    """The code, the message and the reason of all that was suppressed."""
    found = [(one.finding, one.suppression_reason) for one in fleet.suppressed]
    found += [(one.finding, one.reason) for job in fleet.jobs for one in job.plan.suppressed]
    findings = [(finding.code, finding.message, reason) for finding, reason in found]
    return findings + conclusion.suppressed_entries(fleet)


def all_preexisting(fleet: PlanFleetResponse) -> list[Finding]:
    return [one for job in fleet.jobs for one in job.plan.preexisting]


def snapshot_ages(fleet: PlanFleetResponse) -> list[str]:
    of_jobs = (assumption for job in fleet.jobs for assumption in job.plan.assumptions)
    return assumptions.snapshot_ages([*fleet.summary.assumptions, *of_jobs])


def all_assumptions(fleet: PlanFleetResponse, verbose: bool) -> list[str]:
    """Each assumption once, with the jobs that it is about unless that is all of them."""
    planned = [job for job in fleet.jobs if job.HasField("plan")]
    coverage = conclusion.Coverage(fleet)
    about: dict[str, dict[str, None]] = defaultdict(dict)
    general = coverage.not_repeated(fleet.summary.assumptions)
    for job in planned:
        own = coverage.not_repeated(job.plan.assumptions, job.job)
        for assumption in assumptions.worth_showing(own, verbose):
            if assumptions.is_general(assumption):
                general.append(assumption)
            elif assumption not in fleet.summary.assumptions:
                about[assumptions.sentence(assumption)][name_of(job)] = None
    idle = [
        name_of(job) for job in fleet.jobs if job.HasField("stand_ins") and not job.HasField("plan")
    ]
    # The stand-ins of untouched jobs matter most where the plan says that nothing changes.
    if idle and (verbose or not planned):
        names = first_few([*dict.fromkeys(idle)], _MOST_NAMES)
        general.append(Assumption(message=f"{_stand_ins_of_the_rest(fleet)} ({names})"))
    return [
        message if len(jobs) == len(planned) else f"{message} ({first_few([*jobs], _MOST_NAMES)})"
        for message, jobs in about.items()
    ] + list(dict.fromkeys(assumptions.sentences(general, verbose)))


def _stand_ins_of_the_rest(fleet: PlanFleetResponse) -> str:
    names: dict[str, None] = {}
    for used in (job.stand_ins for job in fleet.jobs if not job.HasField("plan")):
        names.update(dict.fromkeys(f"var.{name}" for name in used.variables))
        names.update(dict.fromkeys(f"file {path}" for path in used.files))
        if used.template:
            names[f"{used.template} placeholders"] = None
    return f"not known, and taken not to change: {first_few(list(names), _MOST_FILES)}"


def _across(found: pb.MeshFinding) -> Finding:
    finding = Finding()
    finding.CopyFrom(found.finding)
    finding.message = _in(found.job.environment, finding.message)
    return finding


def _in(environment: str, said: str) -> str:
    return f"{environment}: {said}" if environment else said


def job_lines(job: FleetJob, view: text.View) -> Iterator[Line]:
    """A job's plan without its findings, or why there is none."""
    if job.status == pb.FLEET_JOB_STATUS_INVALID:
        yield [(name_of(job), Tone.STRONG), " · ", ("not planned", Tone.ERROR)]
    else:
        file = job.desired_file or job.current_file
        status = STATUSES[job.status][1] if job.plan.job_changes else ""
        yield text.heading(job.plan, filter(None, (job.job.environment, status, file)), view)
        yield from text.body_lines(job.plan, view, is_spaced=False)
    # Warnings about the old version are no news to the author of the new one.
    warnings = (one for one in job.plan.diagnostics if one.input != "current")
    if problems := diagnostics_text([*without_repeats(job.diagnostics), *warnings]):
        yield []
        yield from ([line] for line in problems.splitlines())


def without_groups(job: FleetJob, is_partial: bool) -> str:
    """What happens to a job in which no group changes."""
    if job.job.launches_children and job.status == pb.FLEET_JOB_STATUS_CHANGED:
        return "a new version, which applies from the next launch"
    return {
        pb.FLEET_JOB_STATUS_ADDED: "a new job, which starts no allocation yet",
        pb.FLEET_JOB_STATUS_REMOVED: "stopped, with no allocation of its own",
        pb.FLEET_JOB_STATUS_UNCHANGED: conclusion.qualified("no change", is_partial),
    }.get(job.status, "a new version, in which no group changes")


def _outcome(job: FleetJob, is_partial: bool, impact: Impact) -> Line:
    """What is said beside a job's name in the list of jobs."""
    if job.status == pb.FLEET_JOB_STATUS_INVALID:
        return [("NOT PLANNED: it has errors", Tone.ERROR)]
    said, verdicts = text.Verdicts(job.plan, is_partial), []
    groups = list(filter(said.is_affected, job.plan.groups))
    for group in groups:
        verdict = ", ".join(filter(None, (said.of(group), said.fit(group))))
        verdicts.append(verdict if len(job.plan.groups) == 1 else f"{group.name}: {verdict}")
    if len(verdicts) > _MOST_NAMES:
        verdicts[_MOST_NAMES:] = [plural(len(verdicts) - _MOST_NAMES, "more group")]
    line: list[Part] = ["; ".join(verdicts) or without_groups(job, is_partial)]
    if groups and job.plan.counts_per_node:
        line.append(" on each node")
    if any(map(said.not_in_effect, job.plan.groups)):
        line.append(("   NOT IN EFFECT", Tone.ERROR))
    if callers := sorted({name for outage in impact.outages_of(job) for name in outage.callers}):
        line.append((f"   OUTAGE for {caller_names(callers)}", Tone.WARNING))
    for alarms in text.alarm_counts(impact.findings(job)):
        line += ["   ", alarms]
    if has_open_deployment(job):
        line.append((f"   {job.plan.standing.summary}", Tone.WARNING))
    return line
