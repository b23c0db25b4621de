"""How values, paths, positions and verdicts are put in words, whatever the format."""

import json
import re
from collections import Counter
from collections.abc import Iterable

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Path, Severity, SourceRange
from meshplan.v1.input_pb2 import Target
from meshplan.v1.value_pb2 import Value
from meshplan_server.base.source import IN_NOMAD
from meshplan_server.base.text import plural, quote
from meshplan_server.schema import values

# Control characters, and those that reorder or hide the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]"
)
_STEP = re.compile(r'\.?([A-Za-z_][\w-]*)|\[("(?:[^"\\]|\\.)*")\]|(\[\d+\])')
_ONE_OF_MANY = re.compile(r"^(upstream|exposed_path)s ")
_LONGEST_VALUE = 100
NOTHING_CHANGES = "nothing changes"

_FATES = {
    pb.FATE_UNTOUCHED: "left alone",
    pb.FATE_IN_PLACE: "updated in place",
    pb.FATE_REPLACED: "replaced",
    pb.FATE_STOPPED: "stopped",
    pb.FATE_MIGRATED: "migrated",
    pb.FATE_RESCHEDULED: "placed anew",
}
# What happens to a group whose count is not known.
_VERDICTS_WITHOUT_COUNT = {
    pb.ACTION_IN_PLACE: "update all in place",
    pb.ACTION_REPLACE: "replace all",
    pb.ACTION_CREATE: "place all",
    pb.ACTION_STOP: "stop all",
}
_PAUSES = {
    pb.STEP_KIND_MANUAL_PROMOTION: "wait for promotion",
    pb.STEP_KIND_AUTOMATIC_PROMOTION: "promote when healthy",
}
SIGNS = {
    pb.CHANGE_KIND_ADDED: "+",
    pb.CHANGE_KIND_REMOVED: "-",
    pb.CHANGE_KIND_MODIFIED: "~",
    pb.CHANGE_KIND_REORDERED: "~",
    pb.CHANGE_KIND_UNCHANGED: "!",
}


def printable(text: str) -> str:
    """One line in which a user's text cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def severity(value: Severity.ValueType) -> str:
    return Severity.Name(value).removeprefix("SEVERITY_").lower()


def severities(explanation: pb.Explanation) -> str:
    return ", ".join(map(severity, explanation.severities))


def severity_counts(findings: Iterable[pb.Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    alarming = (severity for severity in (SEVERITY_ERROR, SEVERITY_WARNING) if counts[severity])
    return ", ".join(plural(counts[one], severity(one)) for one in alarming)


def position(at: SourceRange) -> str:
    if at.file.endswith(IN_NOMAD):
        return at.file
    return f"{at.file}:{at.line}" if at.line else ""


def value(given: Value, longest: int = _LONGEST_VALUE) -> str:
    return shortened(literal(values.load(given)), longest)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def literal(given: values.Plain) -> str:
    return json.dumps(given, ensure_ascii=False)


def trail(text: str) -> list[str]:
    """A printed path as its steps: `service["web"].tags` is `service "web"` and `tags`."""
    steps: list[str] = []
    for name, label, index in _STEP.findall(text):
        if name or not steps:
            steps.append(name or label or index)
        else:
            steps[-1] += f" {label}" if label else index
    return steps


def path(given: Path, *, in_group: bool = False) -> str:
    steps = trail(given.text)
    if in_group and len(steps) > 1 and given.segments[0].field == "groups":
        steps = steps[1:]
    return route(steps) or "the job"


def route(steps: list[str]) -> str:
    """Joins the steps of a path, and leaves out the blocks that a later step implies."""
    shown: list[str] = []
    for step in steps:
        if step == "proxy" or step.startswith("upstreams "):
            while shown and shown[-1] in ("connect", "sidecar_service", "proxy"):
                shown.pop()
        shown.append(_ONE_OF_MANY.sub(r"\1 ", step))
    return " › ".join("network" if step == "network[0]" else step for step in shown)


def job(summary: pb.JobSummary) -> str:
    """A job's name for people: its environment, its namespace unless "default", and its ID."""
    name = summary.id if summary.namespace == "default" else f"{summary.namespace}/{summary.id}"
    return f"{summary.environment}: {name}" if summary.environment else name


def counts(work: pb.Counts) -> str:
    parts = (
        (work.destructive, "replace {}"),
        (work.in_place, "update {} in place"),
        (work.canary, "start {} canary" if work.canary == 1 else "start {} canaries"),
        (work.place, "place {}"),
        (work.stop, "stop {}"),
    )
    return ", ".join(phrase.format(count) for count, phrase in parts if count)


def verdict(group: pb.GroupPlan) -> str:
    """What happens to a group over the whole rollout."""
    first = group.first_pass
    if group.action == pb.ACTION_UNKNOWN:
        return "UNKNOWN: meshplan cannot tell what Nomad will do"
    if group.unchanged and not (first.place or first.stop or first.canary):
        counted = f" (Nomad will count {plural(first.in_place, 'in-place update')})"
        return NOTHING_CHANGES + (counted if first.in_place and not group.count_unknown else "")
    if group.count_unknown:
        does = _VERDICTS_WITHOUT_COUNT.get(group.action, "place or stop to reach the count")
        return f"{does} (the count is not known)"
    if group.allocations:
        return _by_their_fates(group) or "no allocation is touched"
    kept = group.running - first.stop
    total = pb.Counts(stop=first.stop, in_place=first.in_place, place=first.place)
    if group.action == pb.ACTION_REPLACE and kept:
        total.destructive, total.place = kept - first.in_place, max(group.wanted - kept, 0)
    return counts(total) or "no allocation is touched"


def _by_their_fates(group: pb.GroupPlan) -> str:
    fates: Counter[int] = Counter()
    for one in group.allocations:
        fates[one.fate] += len(one.ids)
    passes = ((step.counts, step.times) for step in group.rollout)
    started = sum((one.place + one.destructive + one.canary) * times for one, times in passes)
    known = pb.Counts(
        destructive=fates[pb.FATE_REPLACED],
        in_place=fates[pb.FATE_IN_PLACE],
        place=max(started - fates[pb.FATE_REPLACED], 0),
        stop=fates[pb.FATE_STOPPED],
    )
    if not (unknown := fates[pb.FATE_UNKNOWN]):
        return counts(known)
    # The steps may start successors for them, which are no gain to the group.
    known.place = min(known.place, max(group.wanted - group.running + known.stop, 0))
    return ", ".join(filter(None, (counts(known), f"{unknown} UNKNOWN")))


def fate(given: pb.AllocationFate) -> str:
    """What becomes of some allocations, such as "2 on version 6 replaced later: ..."."""
    version = f" on version {given.version}" if given.HasField("version") else ""
    what = _FATES.get(given.fate, "UNKNOWN")
    if given.fate in (pb.FATE_REPLACED, pb.FATE_STOPPED) and not given.first_pass:
        what += " later"
    return f"{len(given.ids)}{version} {what}: {given.note}"


def rollout(group: pb.GroupPlan) -> str:
    """The steps of a group's rollout. Without a count, only its canaries and pauses are known."""
    steps = []
    for step in group.rollout:
        if step.kind != pb.STEP_KIND_SCHEDULE:
            steps.append(_PAUSES.get(step.kind, "STALL"))
        elif not group.count_unknown:
            steps.append(counts(step.counts) + (f" ×{step.times}" if step.times > 1 else ""))
        elif step.counts.canary:
            steps.append("start canaries")
    return " → ".join(steps)


def pace(group: pb.GroupPlan) -> str:
    """How many are replaced at a time, if that is all there is to say of the rollout's steps."""
    steps = group.rollout
    sizes = [step.counts.destructive for step in steps]
    is_even = len(set(sizes[:-1])) <= 1 and sizes[-1:] <= sizes[:1]
    only_replaces = all(
        size and step.counts == pb.Counts(destructive=size)
        for step, size in zip(steps, sizes, strict=True)
    )
    if has_steps(group) and is_even and only_replaces and not group.count_unknown:
        return f"{sizes[0]} at a time"
    return ""


def has_steps(group: pb.GroupPlan) -> bool:
    return len(group.rollout) > 1 or any(step.times > 1 for step in group.rollout)


def names(items: Iterable[str]) -> str:
    return ", ".join(map(quote, items))


def release(target: Target) -> str:
    return " → ".join(filter(None, (target.upgrade_from, target.nomad_version)))
