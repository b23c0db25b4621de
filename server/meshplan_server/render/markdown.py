"""A plan as a comment on a pull request.

Its first screen holds the conclusion, the harm and the edits. The details follow, folded.
"""

import re
from collections.abc import Iterable, Iterator

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.audit_pb2 import AuditRegistrationsResponse
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE, CONCLUSION_PASS
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.nodes_pb2 import DisplacedGroup, NodeLoss, PlanNodesResponse
from meshplan.v1.plan_pb2 import CHANGE_KIND_ADDED, Finding
from meshplan.v1.plan_service_pb2 import FleetJob, PlanFleetResponse, PlanUpdateResponse
from meshplan_server.base.text import first_few, plural
from meshplan_server.render import assumptions, audit, conclusion, nodes, routes, table, text, words
from meshplan_server.render import fleet as summaries
from meshplan_server.render.escapes import code, fenced, html_code, prose, sentence
from meshplan_server.render.fitting import Section, fitted
from meshplan_server.render.lines import Tone, plain
from meshplan_server.render.mermaid import graph
from meshplan_server.render.outages import Impact, Outage, caller_names
from meshplan_server.render.runbook import runbook_markdown
from meshplan_server.render.table import MARKS

_INFORMATION = "\N{INFORMATION SOURCE}\N{VARIATION SELECTOR-16}"
_SIGNED = re.compile(r"^(  | {6})([+!-]) ")
_LONGEST_LINE, _MOST_LINES, _MOST_FILES, _LONGEST_NAME = 500, 300, 10, 60
# So many stand above the table. Any more would push the edits off the first screen.
_FINDINGS_ON_TOP, _OUTAGES_ON_TOP = 3, 5
_UNFOLDED_ROUTES = 10
_SHARE_OF_THE_RUNBOOK = 0.9  # it cannot be cut short, and grows with the number of jobs
_GROUPS_HEAD = "| Group | Before | Lowest | After | What happens |\n|---|--:|--:|--:|---|\n"
_LOSSES_HEAD = "| Node | Verdict | Groups | Services that go down |\n|---|---|---|---|\n"
_MOST_IN_A_CELL = 5


def plan_markdown(plan: PlanUpdateResponse, max_bytes: int, verbose: bool) -> str:
    is_new = any(not one.path.text and one.kind == CHANGE_KIND_ADDED for one in plan.changes)
    job = FleetJob(job=plan.job, plan=plan, status=pb.FLEET_JOB_STATUS_CHANGED)
    if is_new or not plan.job_changes:
        job.status = pb.FLEET_JOB_STATUS_ADDED if is_new else pb.FLEET_JOB_STATUS_UNCHANGED
    fleet = PlanFleetResponse(
        jobs=[job],
        summary=pb.FleetSummary(target=plan.target),
        conclusion=plan.conclusion,
        conclusion_reasons=plan.conclusion_reasons,
        not_checked=plan.not_checked,
        suppressed_not_checked=plan.suppressed_not_checked,
        routes=plan.routes,
        runbook=plan.runbook,
    )
    status = summaries.STATUSES[job.status][1]
    if not plan.job_changes:
        status = conclusion.no_change(plan, bool(plan.not_checked))
    if plan.HasField("reverts_to"):
        status += f" by a revert to version {plan.reverts_to}"
    name = code(words.shortened(words.job(plan.job), _LONGEST_NAME))
    return _document(f"job {name}: {status}", fleet, max_bytes, verbose)


def fleet_markdown(fleet: PlanFleetResponse, max_bytes: int, verbose: bool) -> str:
    return _document(summaries.totals(fleet), fleet, max_bytes, verbose)


def audit_markdown(reply: AuditRegistrationsResponse, max_bytes: int, verbose: bool) -> str:
    def block(lines: Iterable[str]) -> str:
        return fenced(map(words.printable, lines), "text")

    warns = bool(reply.warnings) or any(text.is_alarm(edit.finding) for edit in reply.stale_edits)
    head = _head("meshplan audit", reply, [audit.headline(reply)], warns)
    footnotes = list(map(plain, audit.footnotes(reply, verbose)))[1:]
    ages = assumptions.snapshot_ages(reply.assumptions)
    sections = [
        _reasons(reply.conclusion_reasons),
        Section("age of the replies", list(map(prose, ages)), 0),
        Section("count of what was compared", [audit.extent(reply.audited)], 0),
        _not_checked(reply),
        Section("drift", list(map(block, audit.entries(reply))), 1),
        Section("list of what was passed over", [block(footnotes)] if footnotes else [], 2),
    ]
    return fitted(head, sections, max_bytes)


def nodes_markdown(reply: PlanNodesResponse, max_bytes: int, verbose: bool) -> str:
    findings, facts = nodes.findings_of(reply), nodes.headline_facts(reply)
    alarms = [_finding("", one) for one in findings if text.is_alarm(one)]
    notes = [_finding("", one) for one in findings if not text.is_alarm(one)]
    groups, others = nodes.groups_to_list(reply, verbose)
    ages = assumptions.snapshot_ages(reply.assumptions)
    runbook = [runbook_markdown(reply.runbook, afterwards="")] if reply.runbook else []
    names = [sentence(nodes.node_names(reply, verbose))] if len(reply.nodes) > 1 else []
    sections = [
        _reasons(conclusion.reasons(reply, findings)),
        Section("age of the snapshot", list(map(prose, ages)), 0),
        Section("list of the nodes", names, 1),
        Section("row", list(map(_displaced_row, groups)), 1, "\n", _GROUPS_HEAD),
        Section("count of the other groups", [f"And {others}."] if groups and others else [], 1),
        Section("node", list(map(_loss_row, reply.losses)), 1, "\n", _LOSSES_HEAD),
        Section("hint", [f"{nodes.HOW_TO_LOOK_CLOSER}."] if reply.losses else [], 2),
        _not_checked(reply),
        Section("finding", alarms, 2),
        Section("group's details", list(filter(None, map(_displaced_notes, groups))), 3),
        _assumed(nodes.assumed(reply, verbose)),
        *_folded_findings(notes, nodes.suppressed(reply)),
        Section("runbook", runbook, 0),
    ]
    said = [prose(nodes.title(reply)), *(fact for fact, _ in facts)]
    warns = bool(alarms) or any(tone is not Tone.ADDED for _, tone in facts)
    head = _head("meshplan", reply, [*said, words.severity_counts(findings)], warns)
    return fitted(head, sections, max_bytes)


def _displaced_row(group: DisplacedGroup) -> str:
    name, counts, outcome = nodes.row(group)
    return f"| {code(name)} | {' | '.join(counts)} | {', '.join(map(_stressed, outcome))} |"


def _displaced_notes(group: DisplacedGroup) -> str:
    items = [
        f"- **{label}:** {'<br>'.join(map(sentence, lines))}" for label, lines in nodes.notes(group)
    ]
    return "\n".join([code(nodes.name_of(group)), *items]) if items else ""


def _loss_row(loss: NodeLoss) -> str:
    lists = map(code, nodes.short_groups(loss)), map(sentence, nodes.lasting_outages(loss))
    cells = [code(nodes.loss_name(loss)), _stressed(nodes.loss_verdict(loss))]
    for items in map(list, lists):
        if (left := len(items) - _MOST_IN_A_CELL) > 0:
            items[_MOST_IN_A_CELL:] = [f"and {left} more"]
        cells.append("<br>".join(items))
    return f"| {' | '.join(cells)} |"


def _stressed(said: nodes.Said) -> str:
    phrase, tone = said
    return phrase if tone is Tone.ADDED else f"**{phrase}**"


def _document(title: str, fleet: PlanFleetResponse, max_bytes: int, verbose: bool) -> str:
    coverage, impact = conclusion.Coverage(fleet), Impact(fleet)
    findings, jobs = summaries.all_findings(fleet), summaries.jobs_to_show(fleet, impact)
    alarms = [finding for _, finding in findings if text.is_alarm(finding)]
    route_rows = routes.rows(fleet.routes, summaries.only_job(fleet))
    outages = [_route_outage(row) for row in route_rows if row.change.outage]
    has_outages = bool(outages or impact.outages)
    outages += filter(None, map(_outage, impact.outages))
    other_routes = [f"- {_route(row)}" for row in route_rows if not row.change.outage]
    more_routes = other_routes[_UNFOLDED_ROUTES:]
    explained = [_finding(*one) for one in findings if text.is_alarm(one[1])]
    broken = [job for job in jobs if job.status == pb.FLEET_JOB_STATUS_INVALID]
    planned = jobs[len(broken) :]

    def details(job: FleetJob) -> str:
        return _details(
            job, text.View(coverage.is_partial(job.job), verbose, impact.callers_of(job))
        )

    reasons = conclusion.reasons(fleet, alarms)
    if fleet.conclusion == CONCLUSION_PASS and jobs and not reasons:
        reasons = [_why_it_passes(fleet, bool(alarms), has_outages)]
    # What was not checked is the reason for an INCOMPLETE, and otherwise a limit of the answer.
    not_checked, is_incomplete = _not_checked(fleet), fleet.conclusion == CONCLUSION_INCOMPLETE
    first_screen = [
        _reasons(reasons),
        Section("age of the snapshot", list(map(prose, summaries.snapshot_ages(fleet))), 0),
        *([not_checked] if is_incomplete else []),
        Section("finding", explained[:_FINDINGS_ON_TOP], 0),
        Section("outage", outages[:_OUTAGES_ON_TOP], 0),
        Section("row", list(table.rows(jobs, coverage, impact)), 2, "\n", table.HEAD),
        Section("job with errors", list(map(details, broken)), 0),
        *([] if is_incomplete else [not_checked]),
        Section("finding", explained[_FINDINGS_ON_TOP:], 1),
        Section("outage", outages[_OUTAGES_ON_TOP:], 1),
        Section("route", other_routes[:_UNFOLDED_ROUTES], 2, "\n", "**Routes**\n\n"),
        _folded("route", plural(len(more_routes), "more route"), more_routes, 6, "\n"),
    ]
    notes = [_finding(*one) for one in summaries.notes_among(findings, verbose)]
    folded = [
        Section("job's plan", list(map(details, planned)), 5),
        _folded("graph", "Who calls whom", list(filter(None, [graph(fleet.links)])), 4),
        *_folded_findings(notes, summaries.all_suppressed(fleet)),
    ]
    runbooks = [runbook_markdown(fleet.runbook)] if fleet.runbook else []
    facts = [title, words.severity_counts(alarms), impact.headline_fact()]
    facts.append(words.shortened(summaries.versions(fleet.summary), _LONGEST_NAME))
    warns = bool(alarms or outages) or any(map(summaries.has_open_deployment, fleet.jobs))
    runbook = Section("runbook", runbooks, 1, first_share=_SHARE_OF_THE_RUNBOOK)
    sections = [*first_screen, *_lists(fleet, verbose), *folded, runbook]
    return fitted(_head("meshplan", fleet, facts, warns), sections, max_bytes)


def _head(name: str, reply: conclusion.ConcludedReply, facts: list[str], warns: bool) -> str:
    """The heading. It has a green mark only if the reply passes and leaves nothing to look at."""
    mark = MARKS[SEVERITY_ERROR]
    if reply.conclusion <= CONCLUSION_PASS:
        is_clean = reply.conclusion == CONCLUSION_PASS and not (warns or reply.not_checked)
        mark = "✅" if is_clean else MARKS[SEVERITY_WARNING]
    parts = [f"{name}: {conclusion.name(reply) or 'no conclusion'}", *facts]
    return f"### {mark} {' · '.join(filter(None, (*parts, conclusion.not_checked_count(reply))))}"


def _why_it_passes(fleet: PlanFleetResponse, has_warnings: bool, has_outages: bool) -> str:
    # A warning about the job's file is no finding, and trips no gate.
    of_files = any(one.input != "current" for job in fleet.jobs for one in job.plan.diagnostics)
    said = "no error was found" if has_warnings or of_files else "no error or warning was found"
    if fleet.not_checked:
        said += " in what was checked"
    if set_aside := len(fleet.suppressed) + sum(len(job.plan.suppressed) for job in fleet.jobs):
        said += f", apart from {plural(set_aside, 'suppressed finding')}"
    elif words.severity_counts(summaries.all_preexisting(fleet)):
        said += ", apart from what the jobs had before"
    if has_warnings:
        return f"{said}; this gate lets warnings pass"
    return f"{said}; this gate lets an outage pass" if has_outages else said


def _reasons(reasons: Iterable[str]) -> Section:
    return Section("reason", [f"> {sentence(reason)}" for reason in reasons], 0, "\n>\n")


def _not_checked(reply: conclusion.ConcludedReply) -> Section:
    entries = [
        f"- {code(like.code)} {sentence(like.what)}\n  - **Why:** {sentence(like.why)}"
        + (f"\n  - **Fix:** {sentence(like.fix)}" if like.fix else "")
        for like in conclusion.like_entries(reply.not_checked)
    ]
    return Section("thing not checked", entries, 0, "\n", "**Not checked**\n\n")


def _outage(outage: Outage) -> str:
    """What goes down and who calls it. Empty if no caller is known: the table says the rest."""
    job, group, callers, calls = outage
    what = f"job {code(summaries.name_of(job))}"
    if len(job.plan.groups) > 1:
        what = f"group {code(group)} of {what}"
    start = f"{MARKS[SEVERITY_WARNING]} **Outage:** {what} is down while it is replaced"
    if callers:
        return f"{start}, and is called by {caller_names(map(code, callers))}."
    lines = [f"{start}, and has callers.", *(f"- {sentence(call)}" for call in calls)]
    return "\n".join(lines) if calls else ""


def _route_outage(row: routes.Row) -> str:
    return f"{MARKS[SEVERITY_WARNING]} **Route** {_route(row)}"


def _route(row: routes.Row) -> str:
    return f"{code(row.label)}: {sentence(f'{row.outcome} {row.whose}')}"


def _lists(fleet: PlanFleetResponse, verbose: bool) -> Iterator[Section]:
    """The short lists that follow the table, unfolded."""
    order = [
        f"{number}. {', '.join(code(words.job(job)) for job in stage.jobs)}"
        for number, stage in enumerate(fleet.summary.order, 1)
    ]
    yield Section("stage", order, 3, "\n", "**Roll out in this order**\n\n")
    not_read = [
        f"- {_some(names, _MOST_FILES)}: {prose(cause)}"
        for names, cause in summaries.not_read(fleet)
    ]
    yield Section("list of what was not read", not_read, 1, "\n", "**Not read**\n\n")
    yield _assumed(summaries.all_assumptions(fleet, verbose))
    if names := summaries.unmanaged(fleet):
        said = f"**Left alone:** {_some(names, summaries.MOST_UNMANAGED)}: {summaries.UNMANAGED}"
        yield Section("list of jobs left alone", [said], 4)
    if older := text.preexisting_text(summaries.all_preexisting(fleet), verbose):
        yield Section("count of older findings", [prose(older.capitalize())], 4)


def _assumed(sentences: list[str]) -> Section:
    items = [f"- {sentence(one)}" for one in sentences]
    return Section("assumption", items, 3, "\n", "**Assumed**\n\n")


def _folded_findings(notes: list[str], suppressed: list[tuple[str, str, str]]) -> list[Section]:
    set_aside = [
        f"- {code(name)} {prose(message)}. Reason: {prose(reason)}"
        for name, message, reason in suppressed
    ]
    return [
        _folded("note", plural(len(notes), "note"), notes, 7),
        _folded("suppressed finding", f"{len(set_aside)} suppressed", set_aside, 6, "\n"),
    ]


def _some(names: list[str], most: int) -> str:
    return first_few(list(map(code, names)), most)


def _folded(
    noun: str, title: str, items: list[str], priority: int, separator: str = "\n\n"
) -> Section:
    opening = f"<details><summary>{title}</summary>\n\n"
    return Section(noun, items, priority, separator, opening, "\n\n</details>")


def _finding(job: str, finding: Finding) -> str:
    mark = MARKS.get(finding.severity, _INFORMATION)
    whose = f" in {code(job)}" if job else ""
    place = f" (at {code(words.position(finding.range))})" if finding.range.line else ""
    lines = [f"{mark} **{finding.code}**{whose}: {sentence(finding.message)}{place}"]
    lines += [f"- {sentence(detail)}" for detail in finding.details]
    if finding.fix:
        lines.append(f"- **Fix:** {sentence(finding.fix)}")
    if finding.command and finding.command not in finding.fix:
        lines.append(f"- {code(finding.command)}")
    return "\n".join(lines)


def _details(job: FleetJob, view: text.View) -> str:
    """A job's plan as text, folded. The errors of a job that has no plan are in the open."""
    lines = [words.shortened(plain(line), _LONGEST_LINE) for line in summaries.job_lines(job, view)]
    if (left := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"… and {plural(left, 'more line')}"]
    # A diff is coloured by the first character of each line.
    body = fenced((_SIGNED.sub(r"\2\1 ", line) for line in lines), "diff")
    summary = f"{html_code(summaries.name_of(job))} {summaries.STATUSES[job.status][1]}"
    attributes = " open" if job.status == pb.FLEET_JOB_STATUS_INVALID else ""
    return f"<details{attributes}><summary>{summary}</summary>\n\n{body}\n\n</details>"
