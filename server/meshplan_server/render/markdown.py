"""A plan as a comment on a pull request: the answer on top, and the details folded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.audit_pb2 import AuditRegistrationsResponse
from meshplan.v1.conclusion_pb2 import CONCLUSION_PASS
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import CHANGE_KIND_ADDED, Finding
from meshplan.v1.plan_service_pb2 import FleetJob, PlanFleetResponse, PlanUpdateResponse
from meshplan_server.base.text import first_few, plural
from meshplan_server.render import audit, conclusion, text, words
from meshplan_server.render import fleet as summaries
from meshplan_server.render.escapes import code, fenced, html_code, prose
from meshplan_server.render.lines import inert, plain
from meshplan_server.render.mermaid import graph
from meshplan_server.render.runbook import runbook_markdown

_MARKS = {SEVERITY_ERROR: "❌", SEVERITY_WARNING: "⚠️"}
_INFORMATION = "\N{INFORMATION SOURCE}\N{VARIATION SELECTOR-16}"
_TABLE_HEAD = "| Job | Group | What Nomad does | Findings |\n|---|---|---|---|\n"
_SIGNED = re.compile(r"^(  | {6})([+!-]) ")
_LONGEST_LINE, _MOST_LINES, _MOST_FILES = 500, 300, 10
_ROOM_FOR_NOTES = 400


class _Section(NamedTuple):
    """Items that may be left out, the last first, when the whole is too long."""

    noun: str
    items: list[str]
    priority: int
    separator: str = "\n\n"
    opening: str = ""
    closing: str = ""


def plan_markdown(plan: PlanUpdateResponse, max_bytes: int) -> str:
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
    )
    status = summaries.STATUSES[job.status][1]
    if not plan.job_changes:
        status = conclusion.no_change(plan, bool(plan.not_checked))
    name = code(words.shortened(words.job(plan.job), 60))
    return _document(f"job {name}: {status}", fleet, max_bytes)


def fleet_markdown(fleet: PlanFleetResponse, max_bytes: int) -> str:
    return _document(summaries.totals(fleet), fleet, max_bytes)


def audit_markdown(reply: AuditRegistrationsResponse, max_bytes: int) -> str:
    def block(lines: Iterable[str]) -> str:
        return fenced(map(words.printable, lines), "text")

    mark = "" if reply.conclusion == CONCLUSION_PASS else f"{_MARKS[SEVERITY_ERROR]} "
    facts = [audit.headline(reply), *(fact for fact, _ in conclusion.headline_facts(reply))]
    head = f"### {mark}meshplan audit · {' · '.join(facts)}\n\n{audit.extent(reply.audited)}"
    footnotes = list(map(plain, audit.footnotes(reply)))[1:]
    sections = [
        _Section("age of the replies", list(map(prose, text.snapshot_ages(reply.assumptions))), 0),
        *_conclusion_sections(reply),
        _Section("drift", list(map(block, audit.entries(reply))), 1),
        _Section("list of what was passed over", [block(footnotes)] if footnotes else [], 2),
    ]
    return _fitted(head, sections, max_bytes)


def _document(title: str, fleet: PlanFleetResponse, max_bytes: int) -> str:
    findings, jobs = summaries.all_findings(fleet), summaries.jobs_to_show(fleet)
    coverage = conclusion.Coverage(fleet)
    broken = [job for job in jobs if job.status == pb.FLEET_JOB_STATUS_INVALID]
    planned = jobs[len(broken) :]
    alarms = [_finding(*one) for one in findings if one[1].severity >= SEVERITY_WARNING]
    minor = (one for one in findings if one[1].severity < SEVERITY_WARNING)
    notes = [_finding(*one) for one in minor if not text.is_said_in_brief(one[1])]
    old = text.preexisting_text(summaries.all_preexisting(fleet))
    order = [
        f"{number}. {', '.join(code(words.job(job)) for job in stage.jobs)}"
        for number, stage in enumerate(fleet.summary.order, 1)
    ]
    suppressed = [
        f"- {code(name)} {prose(message)}. Reason: {prose(reason)}"
        for name, message, reason in summaries.all_suppressed(fleet)
    ]
    assumed = [f"- {prose(assumption)}" for assumption in summaries.all_assumptions(fleet)]
    not_read = [
        f"- {_some(names, _MOST_FILES)}: {prose(cause)}"
        for names, cause in summaries.not_read(fleet)
    ]
    unmanaged = [
        f"**Left alone:** {_some(names, summaries.MOST_UNMANAGED)}: {summaries.UNMANAGED}"
        for names in filter(None, [summaries.unmanaged(fleet)])
    ]
    runbooks = [
        runbook_markdown(job.plan.runbook, summaries.name_of(job) if len(fleet.jobs) > 1 else "")
        for job in planned
        if job.plan.runbook
    ]
    reasons, not_checked = _conclusion_sections(fleet)
    sections = [
        reasons,
        _Section("age of the snapshot", list(map(prose, summaries.snapshot_ages(fleet))), 0),
        _Section("row", list(_rows(jobs, fleet, coverage)), 2, "\n", _TABLE_HEAD),
        _Section("job with errors", [_details(job, coverage, " open") for job in broken], 0),
        not_checked,
        _Section("finding", alarms, 1),
        _Section("list of what was not read", not_read, 1, "\n", "**Not read**\n\n"),
        _Section("list of jobs left alone", unmanaged, 4),
        _Section("stage", order, 3, "\n", "**Roll out in this order**\n\n"),
        _Section("graph", list(filter(None, [graph(fleet.links)])), 4),
        _Section("job's plan", [_details(job, coverage) for job in planned], 5),
        _Section("count of older findings", [prose(old.capitalize())] if old else [], 4),
        _folded("note", notes, 7, "\n\n"),
        _folded("suppressed finding", suppressed, 6, "\n"),
        _folded("assumption", assumed, 6, "\n"),
        _Section("runbook", runbooks, 1),
    ]
    return _fitted(_head(title, fleet, [one for _, one in findings]), sections, max_bytes)


def _head(title: str, fleet: PlanFleetResponse, findings: list[Finding]) -> str:
    worst = findings[0].severity if findings else SEVERITY_INFO
    if fleet.not_checked or any(map(summaries.has_open_deployment, fleet.jobs)):
        worst = max(worst, SEVERITY_WARNING)
    if fleet.conclusion > CONCLUSION_PASS:
        worst = SEVERITY_ERROR
    facts = [title, words.severity_counts(findings), summaries.versions(fleet.summary)]
    facts += [fact for fact, _ in conclusion.headline_facts(fleet)]
    mark = f"{_MARKS[worst]} " if worst in _MARKS else ""
    return f"### {mark}meshplan · {' · '.join(filter(None, facts))}"


def _conclusion_sections(reply: conclusion.ConcludedReply) -> tuple[_Section, _Section]:
    """The reasons for a reply's conclusion, and what it did not check."""
    reasons = [f"> {_sentence(reason)}" for reason in reply.conclusion_reasons]
    entries = [
        f"- {code(like.code)} {_sentence(like.what)}\n  - **Why:** {_sentence(like.why)}"
        + (f"\n  - **Fix:** {_sentence(like.fix)}" if like.fix else "")
        for like in conclusion.like_entries(reply.not_checked)
    ]
    return (
        _Section("reason", reasons, 0, "\n>\n"),
        _Section("thing not checked", entries, 0, "\n", "**Not checked**\n\n"),
    )


def _some(names: list[str], most: int) -> str:
    return first_few(list(map(code, names)), most)


def _folded(noun: str, items: list[str], priority: int, separator: str) -> _Section:
    opening = f"<details><summary>{plural(len(items), noun)}</summary>\n\n"
    return _Section(noun, items, priority, separator, opening, "\n\n</details>")


def _fitted(head: str, sections: list[_Section], max_bytes: int) -> str:
    """The document with as many items as fit, taken in the order of the sections' priorities.

    At first a section may take only a third of the room that is left, so that none crowds out the
    rest. A second pass gives out what remains.
    """
    head = inert(head)
    sections = [one._replace(items=list(map(inert, one.items))) for one in sections]
    room = max_bytes - _size(head) - _ROOM_FOR_NOTES
    taken = dict.fromkeys((section.noun for section in sections), 0)
    for share in (3, 1):
        for section in sorted(sections, key=lambda section: section.priority):
            floor = room - room // share
            for item in section.items[taken[section.noun] :]:
                frame = "" if taken[section.noun] else section.opening + section.closing + "\n\n"
                cost = _size(frame + item + section.separator)
                if room - cost < floor:
                    break
                room -= cost
                taken[section.noun] += 1
    blocks = [head] + [
        section.opening + section.separator.join(section.items[:count]) + section.closing
        for section in sections
        if (count := taken[section.noun])
    ]
    short = [
        f"{section.noun} ×{left}"
        for section in sections
        if (left := len(section.items) - taken[section.noun])
    ]
    if short:
        blocks.append(f"**Left out to fit:** {', '.join(short)}. `--format text` shows it all.")
    return "\n\n".join(blocks) + "\n"


def _size(markdown: str) -> int:
    return len(markdown.encode())


def _rows(
    jobs: list[FleetJob], fleet: PlanFleetResponse, coverage: conclusion.Coverage
) -> Iterator[str]:
    across: dict[bytes, list[Finding]] = {}
    for found in fleet.findings:
        across.setdefault(found.job.SerializeToString(), []).append(found.finding)
    for job, plain_name in zip(jobs, summaries.row_names(jobs), strict=True):
        name, plan = code(plain_name), job.plan
        if job.status == pb.FLEET_JOB_STATUS_INVALID:
            yield f"| {name} | | **not planned: it has errors** | {_MARKS[SEVERITY_ERROR]} |"
            continue
        if job.status != pb.FLEET_JOB_STATUS_CHANGED:
            name += f" ({summaries.STATUSES[job.status][1]})"
        findings = [*plan.findings, *across.get(job.job.SerializeToString(), ())]
        groups = [group for group in plan.groups if not group.unchanged]
        is_partial = coverage.is_partial(job.job)
        if summaries.has_open_deployment(job):
            standing = f"{_MARKS[SEVERITY_WARNING]} {_sentence(plan.standing.summary)}"
            yield f"| {name} | | {standing} | {_tally(findings)} |"
        elif not groups:
            yield f"| {name} | | {summaries.without_groups(job, is_partial)} | {_tally(findings)} |"
        verdicts, marks = text.Verdicts(plan, is_partial), _marks_by_group(findings)
        for group in groups:
            does = verdicts.of(group)
            if plan.counts_per_node:
                does += " on each node"
            if caveat := verdicts.not_in_effect(group):
                does += f", **{caveat}**"
            if fit := verdicts.fit(group):
                does += f", {fit}" if fit.islower() else f", **{fit}**"
            own = _tally(findings[index] for index in sorted(marks[group.name] + marks[""]))
            yield f"| {name} | {code(group.name)} | {does} | {own} |"


def _marks_by_group(findings: list[Finding]) -> dict[str, list[int]]:
    """Where each group's first finding of each code and severity is."""
    firsts = {(f.group, f.code, f.severity): at for at, f in reversed(list(enumerate(findings)))}
    places = defaultdict(list)
    for (group, *_), at in firsts.items():
        places[group].append(at)
    return places


def _tally(findings: Iterable[Finding]) -> str:
    marked = (
        f"{_MARKS[one.severity]} {code(one.code)}" for one in findings if one.severity in _MARKS
    )
    return " ".join(dict.fromkeys(marked))


def _finding(job: str, finding: Finding) -> str:
    mark = _MARKS.get(finding.severity, _INFORMATION)
    where = f" in {code(job)}" if job else ""
    lines = [f"{mark} **{finding.code}**{where}: {_sentence(finding.message)}"]
    lines += [f"- {_sentence(detail)}" for detail in finding.details]
    if finding.range.line:
        lines.append(f"- at {code(words.position(finding.range))}")
    if finding.fix:
        lines.append(f"- **Fix:** {_sentence(finding.fix)}")
    if finding.command and finding.command not in finding.fix:
        lines.append(f"- {code(finding.command)}")
    return "\n".join(lines)


def _sentence(sentence: str) -> str:
    return prose(words.shortened(sentence, 2 * _LONGEST_LINE))


def _details(job: FleetJob, coverage: conclusion.Coverage, attributes: str = "") -> str:
    whole = summaries.job_lines(job, coverage.is_partial(job.job))
    lines = [words.shortened(plain(line), _LONGEST_LINE) for line in whole]
    if (left := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"… and {plural(left, 'more line')}"]
    # A diff is coloured by the first character of each line.
    body = fenced((_SIGNED.sub(r"\2\1 ", line) for line in lines), "diff")
    summary = f"{html_code(summaries.name_of(job))} {summaries.STATUSES[job.status][1]}"
    return f"<details{attributes}><summary>{summary}</summary>\n\n{body}\n\n</details>"
