"""Words a reply's conclusion and what it did not check, for every kind of reply and format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from typing import TypeAlias

from meshplan.v1.audit_pb2 import AuditRegistrationsResponse
from meshplan.v1.conclusion_pb2 import (
    CONCLUSION_FAIL,
    CONCLUSION_INCOMPLETE,
    CONCLUSION_PASS,
    NotChecked,
)
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Assumption
from meshplan.v1.nodes_pb2 import PlanNodesResponse
from meshplan.v1.plan_pb2 import Finding, JobSummary
from meshplan.v1.plan_service_pb2 import ParseJobResponse, PlanFleetResponse, PlanUpdateResponse
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.render import words
from meshplan_server.render.lines import Line, Tone

ConcludedReply: TypeAlias = (
    PlanUpdateResponse
    | PlanFleetResponse
    | PlanNodesResponse
    | ParseJobResponse
    | AuditRegistrationsResponse
)

_BAD_CONCLUSIONS = {CONCLUSION_FAIL: "FAIL", CONCLUSION_INCOMPLETE: "INCOMPLETE"}
_MOST_PLACES, _MOST_SUBJECTS = 3, 5


class Coverage:
    """Tells how a reply's `not_checked` bears on each of its jobs and assumptions."""

    def __init__(self, reply: ConcludedReply) -> None:
        self._jobs = {_name_of(entry.job) for entry in reply.not_checked}
        self._shown = {
            (job_name, entry.code, entry.group)
            for entry in (*reply.not_checked, *reply.suppressed_not_checked)
            for job_name in (_name_of(entry.job), None)
        }

    def is_partial(self, job: JobSummary) -> bool:
        """Whether something was not checked that concerns this job, or the whole reply."""
        return "" in self._jobs or _name_of(job) in self._jobs

    def not_repeated(
        self, assumptions: Iterable[Assumption], job: JobSummary | None = None
    ) -> list[Assumption]:
        """The assumptions of a job, or of the whole reply, that no entry shows already."""
        owners = ("", _name_of(job)) if job else (None,)
        return [
            assumption
            for assumption in assumptions
            if not any((one, assumption.code, assumption.group) in self._shown for one in owners)
        ]


def qualified(good_news: str, is_partial: bool) -> str:
    """Good news, such as "no change", with a caveat if something was not checked."""
    return f"{good_news} as far as checked" if is_partial else good_news


def no_change(plan: PlanUpdateResponse, is_partial: bool, in_words: str = "no change") -> str:
    """Says that a job stays as it is, unless the plan lacks something that it should have had."""
    if any(entry.required for entry in plan.not_checked):
        return "not known to stay as it is"
    return qualified(in_words, is_partial)


def name(reply: ConcludedReply) -> str:
    """The conclusion in words. Empty if the reply has none, as one from an old server."""
    if reply.conclusion == CONCLUSION_PASS:
        return qualified("PASS", bool(reply.not_checked))
    return _BAD_CONCLUSIONS.get(reply.conclusion, "")


def not_checked_count(reply: ConcludedReply) -> str:
    return f"{plural(len(reply.not_checked), 'thing')} not checked" if reply.not_checked else ""


def reasons(reply: ConcludedReply, findings: Iterable[Finding]) -> list[str]:
    """Why a reply does not pass, or that it passes in spite of errors."""
    errors = sum(finding.severity == SEVERITY_ERROR for finding in findings)
    if errors and reply.conclusion == CONCLUSION_PASS:
        return [f"the gate is set to pass in spite of {plural(errors, 'error')}"]
    return list(reply.conclusion_reasons)


def headline_lines(
    start: Line, reply: ConcludedReply, findings: Iterable[Finding] = (), *, says_pass: bool = True
) -> Iterator[Line]:
    """A headline that ends with the conclusion, and below it the reasons for that conclusion."""
    facts = [(not_checked_count(reply), Tone.WARNING)]
    if reply.conclusion != CONCLUSION_PASS:
        facts.append((name(reply), Tone.ERROR))
    elif says_pass:
        facts.append((name(reply), Tone.WARNING if reply.not_checked else Tone.ADDED))
    yield [*start, *(part for fact in facts if fact[0] for part in (" · ", fact))]
    yield from ([(reason, Tone.ERROR)] for reason in reasons(reply, findings))


def like_entries(entries: Iterable[NotChecked]) -> list[NotChecked]:
    """One entry for all that have one cause. Those that make the reply INCOMPLETE come first."""
    causes: dict[tuple[object, ...], list[NotChecked]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: not entry.required):
        cause = entry.code, entry.why, entry.fix, entry.required, entry.suppression_reason
        causes[cause].append(entry)
    return list(map(_merged, causes.values()))


def not_checked_lines(reply: ConcludedReply) -> Iterator[Line]:
    for like in like_entries(reply.not_checked):
        tone = Tone.ERROR if like.required else Tone.WARNING
        yield []
        yield [(f"not checked[{like.code}]", tone), f" {like.what}"]
        yield ["  ", ("why:", Tone.STRONG), f" {like.why}"]
        if like.fix:
            yield ["  ", ("fix:", Tone.STRONG), f" {like.fix}"]


def suppressed_entries(reply: ConcludedReply) -> list[tuple[str, str, str]]:
    """The code, the message and the reason of each set of like entries that was suppressed."""
    return [
        (like.code, f"not checked: {like.what}", like.suppression_reason)
        for like in like_entries(reply.suppressed_not_checked)
    ]


def _name_of(job: JobSummary) -> str:
    return words.job(job) if job.id else ""


def _place_of(entry: NotChecked) -> str:
    job = _name_of(entry.job)
    if not entry.group:
        return job
    return f"job {quote(job)} group {quote(entry.group)}" if job else f"group {quote(entry.group)}"


def _merged(alike: list[NotChecked]) -> NotChecked:
    """The first entry, with a `what` that names every subject with its jobs and groups."""
    places_by_subject: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in alike:
        places_by_subject[entry.what][_place_of(entry)] = None
    subjects = []
    for subject, places in places_by_subject.items():
        named = first_few([place for place in places if place], _MOST_PLACES)
        subjects.append(f"{subject} ({named})" if named else subject)
    merged = copy(alike[0])
    merged.what = first_few(subjects, _MOST_SUBJECTS)
    return merged
