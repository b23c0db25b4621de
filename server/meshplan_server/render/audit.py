"""An audit as text: the verdict, each drift with its cause and command, then what was left out."""

from collections import Counter
from collections.abc import Iterator

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1 import registration_pb2
from meshplan.v1.conclusion_pb2 import CONCLUSION_PASS
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.runbook_pb2 import StaleEdit
from meshplan_server.base.text import plural, quote
from meshplan_server.render import assumptions, conclusion, text, words
from meshplan_server.render.lines import Line, Tone

_KINDS = {
    pb.DRIFT_KIND_LEAKED: "leaked",
    pb.DRIFT_KIND_MISSING: "missing",
    pb.DRIFT_KIND_STALE: "stale",
    pb.DRIFT_KIND_STRANDED: "stranded",
}
_THINGS = {
    registration_pb2.REGISTRATION_KIND_NOMAD_SERVICE: "Nomad service",
    registration_pb2.REGISTRATION_KIND_SIDECAR: "sidecar",
    registration_pb2.REGISTRATION_KIND_CHECK: "check",
    registration_pb2.REGISTRATION_KIND_CONFIG_ENTRY: "config entry",
}


def audit_lines(reply: pb.AuditRegistrationsResponse, verbose: bool) -> Iterator[Line]:
    tone = Tone.ADDED if reply.conclusion == CONCLUSION_PASS else Tone.ERROR
    yield from conclusion.headline_lines([(headline(reply), tone)], reply)
    yield from ([(age, Tone.WARNING)] for age in assumptions.snapshot_ages(reply.assumptions))
    yield [extent(reply.audited)]
    for title, *facts in entries(reply):
        yield []
        yield [(title, Tone.STRONG)]
        yield from ([fact] for fact in facts)
    yield from conclusion.not_checked_lines(reply)
    yield from footnotes(reply, verbose)


def entries(reply: pb.AuditRegistrationsResponse) -> Iterator[list[str]]:
    """The lines of each thing that was found. A command that mends several is given once."""
    for warning in reply.warnings:
        title = f"{words.severity(warning.severity)}[{warning.code}] {warning.message}"
        yield [title, f"  fix:   {warning.fix}"]
    given: set[tuple[str, str]] = set()

    def command_lines(command: str, node: str = "") -> Iterator[str]:
        if (command, node) in given:
            yield "    (the command above mends this too)"
        elif command:
            given.add((command, node))
            if node:
                yield f"  run this on node {quote(node)}, against its own Consul agent:"
            yield f"    {command}"

    for edit in reply.stale_edits:
        yield [*_stale_edit_lines(edit), *command_lines(edit.finding.command)]
    for drift in reply.drifts:
        node = drift.consul_node if drift.run_on_node else ""
        yield [*_drift_lines(drift), *command_lines(drift.command, node)]


def footnotes(reply: pb.AuditRegistrationsResponse, verbose: bool) -> Iterator[Line]:
    """What was passed over and is not shown as not checked, and what was suppressed or assumed."""
    shown = {entry.code for entry in (*reply.not_checked, *reply.suppressed_not_checked)}
    if others := [omission for omission in reply.passed_over if omission.code not in shown]:
        yield from ([], ["passed over"])
    for omission in others:
        yield [f"  {omission.message}", f" ({omission.count})" if omission.count else ""]
    assumed = assumptions.sentences(reply.assumptions, verbose)
    yield from text.footnotes(conclusion.suppressed_entries(reply), "", assumed)


def headline(reply: pb.AuditRegistrationsResponse) -> str:
    """What the audit found. The conclusion is added to this."""
    counts = Counter(_KINDS.get(drift.kind, "other") for drift in reply.drifts)
    found = [f"{count} {kind}" for kind, count in sorted(counts.items())]
    severities = Counter(edit.finding.severity for edit in reply.stale_edits)
    if severities[SEVERITY_ERROR]:
        found.append(f"{plural(severities[SEVERITY_ERROR], 'edit')} not in effect")
    if found:
        said = f"DRIFT: {', '.join(found)}"
    elif reply.gaps:
        said = "not all audited: no drift in the rest"
    elif reply.without_consul or reply.not_checked:
        said = conclusion.qualified("clean: no drift", bool(reply.not_checked))
    else:
        said = "clean: Consul holds what the jobs call for"
    if warnings := severities[SEVERITY_WARNING] + len(reply.warnings):
        said += f", with {plural(warnings, 'warning')}"
    return f"{said} (Consul was not read)" if reply.without_consul else said


def extent(audited: pb.AuditCounts) -> str:
    config = f"{audited.config_entries} config entr{'y' if audited.config_entries == 1 else 'ies'}"
    said = (
        f"compared {plural(audited.services, 'service')} and {plural(audited.checks, 'check')} of"
        f" {plural(audited.allocations, 'allocation')}, and {config}"
    )
    if audited.histories:
        said += f"; traced the edits of {plural(audited.histories, 'allocation')}"
    return said


def _stale_edit_lines(edit: StaleEdit) -> Iterator[str]:
    finding, job = edit.finding, edit.job
    yield f"{words.severity(finding.severity)}[{finding.code}] {finding.message}"
    namespace = f" · namespace {quote(job.namespace)}" if job.namespace != "default" else ""
    yield f"  job {quote(job.id)}{namespace} · group {quote(finding.group)}"
    yield from (f"  {detail}" for detail in finding.details)
    yield _fix_line(finding.fix, finding.command)


def _fix_line(fix: str, command: str) -> str:
    """The fix without its command, which follows on a line of its own."""
    return "  fix:   " + fix.replace(f"run `{command}`", "run this")


def _drift_lines(drift: pb.Drift) -> Iterator[str]:
    subject = drift.expected if drift.HasField("expected") else drift.held
    holder = (
        "Nomad" if subject.kind == registration_pb2.REGISTRATION_KIND_NOMAD_SERVICE else "Consul"
    )
    thing = f"{_THINGS.get(subject.kind, 'service')} {quote(subject.name)}"
    if subject.kind == registration_pb2.REGISTRATION_KIND_CHECK and subject.service_name:
        thing += f" of {quote(subject.service_name)}"
    yield f"{_KINDS.get(drift.kind, 'drift')}[{drift.cause}] {thing}"
    places = (
        drift.job_id and f"job {quote(drift.job_id)}",
        drift.job_namespace not in ("", "default") and f"namespace {quote(drift.job_namespace)}",
        drift.allocation_id and f"allocation {drift.allocation_id[:8]}",
        drift.consul_node and f"Consul node {quote(drift.consul_node)}",
    )
    if where := " · ".join(place for place in places if place):
        yield f"  {where}"
    if drift.id:
        yield f"  id:    {drift.id}"
    for change in drift.fields:
        held = words.value(change.before) if change.HasField("before") else "nothing"
        wanted = words.value(change.after) if change.HasField("after") else "nothing"
        yield f"  ~ {' › '.join(words.trail(change.field))}: {holder} has {held}, the job {wanted}"
    yield f"  cause: {drift.message}"
    yield _fix_line(drift.fix, drift.command)
