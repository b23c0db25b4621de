"""Rules for replacements that nothing needs."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE, CHANGE_KIND_REORDERED, FATE_REPLACED
from meshplan_server.base.advice import RENAME_THE_TASK
from meshplan_server.base.text import quote
from meshplan_server.diff import Difference
from meshplan_server.diff.difference import only_line_endings_differ
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad import mesh
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.reasons import STILL_STOPPING, Reason

_BY_THE_NODE = (Reason.NODE_EXCLUDED, Reason.NODE_INFEASIBLE, Reason.NODE_REFUSES)
_OUTSIDE_THE_JOB = "none within the job: make the edit together with one that needs a replacement"


def _why(cause: Difference) -> tuple[str, str]:
    """What the cause is, and how to avoid it; the second is empty if that cannot be done."""
    field, path = cause.field.full_name, cause.path
    if cause.reason == "services-of-one-name":
        return cause.note, "give the services different names, or put the Connect one first"
    if cause.reason == "partial-dns-block":
        return cause.note, "write all three lists, with [] for those that are empty"
    if cause.reason == "devices-of-one-name":
        return cause.note, "give each request a name of its own"
    if cause.reason:
        is_passing = STILL_STOPPING in cause.note
        return cause.note, "submit the job once that allocation has ended" if is_passing else ""
    if field == "Network.ports":
        if cause.kind != CHANGE_KIND_REORDERED:
            return (
                (
                    "the label of the port that Nomad generates for an exposed check is a"
                    " hash of the check"
                ),
                "give the check a port of its own, which costs one last replacement",
            )
        moved = [old for old, new in zip(cause.before, cause.after, strict=True) if old != new]
        if all(mesh.is_generated_port(str(label)) for label in moved):
            return (
                "Nomad adds ports in the order of the Connect services",
                "put the services back in their old order",
            )
        return "Nomad compares ports in their order", "put the ports back in their old order"
    if cause.kind == CHANGE_KIND_REORDERED:
        blocks = f"{cause.field.title} blocks"
        return (
            f"Nomad compares {blocks} in their order",
            f"put the {blocks} back in their old order",
        )
    if field in ("Network.mode", "SidecarService.port"):
        return (
            f"Nomad tells a default {cause.field.title} that is written out from one that is not",
            "leave the line as it was",
        )
    if field == "Template.data":
        return (
            "only a comment in the template differs",
            "move the comment out of the template, into the job file",
        )
    if "gateway" in path:
        return (
            "Nomad replaces a gateway for any edit, though Consul applies this one while it runs",
            "",
        )
    return f"Nomad replaces a group for any change of {cause.field.title}", ""


@rule("needless-replacement", SEVERITY_WARNING, SEVERITY_INFO)
def needless_replacement(group: GroupAnalysis) -> Iterator[Concern]:
    """Nomad replaces a group, although its tasks and proxies are given nothing new.

    The usual causes are ports, templates or Connect services in another order, a default that is
    written out, a comment in a template, and an edit to an exposed check that has no port. A node
    also refuses an update in place while an allocation that is still stopping overfills it. It is a
    warning where undoing a stray edit, or waiting, avoids the replacement. It is information where
    nothing does, and for a template's comment, which its author meant to edit.
    """
    update = group.update
    if (
        update.action != ACTION_REPLACE
        or group.level >= ACTION_REPLACE
        or not update.counts.destructive
    ):
        return
    replaced = (one for one in update.cohorts if one.fate == FATE_REPLACED)
    if all(
        one.reason in _BY_THE_NODE and STILL_STOPPING not in one.condition.refusal
        for one in replaced
    ):
        return  # they have to leave their nodes
    reasons: dict[tuple[str, str], Difference] = {}
    for cause, _ in update.causes:
        reasons.setdefault(_why(cause), cause)
    avoidable = all(remedy for _, remedy in reasons)
    message = f"group {quote(update.name)} is replaced, although its tasks get nothing new"
    fix = "; ".join(remedy for _, remedy in reasons) if avoidable else _OUTSIDE_THE_JOB
    at = At.of(next(iter(reasons.values())))
    details = [why for why, _ in reasons]
    is_meant = any(cause.field.full_name == "Template.data" for cause in reasons.values())
    severity = SEVERITY_WARNING if avoidable and not is_meant else SEVERITY_INFO
    yield Concern(at, message, Fix(fix), details, severity)


@rule("line-endings-replace", SEVERITY_WARNING)
def line_endings_replace(group: GroupAnalysis) -> Iterator[Concern]:
    """A group is replaced only because the job file has other line endings.

    Nomad keeps the carriage returns inside a heredoc, so saving a file with CRLF changes its
    templates and scripts.
    """
    update = group.update
    if update.action == ACTION_REPLACE and all(
        only_line_endings_differ(d) for d, _ in update.causes
    ):
        message = f"group {quote(update.name)} is replaced, although only line endings differ"
        fix = Fix("save the file with the line endings that it had; .gitattributes can pin them")
        yield Concern(At.of(update.causes[0].difference), message, fix)


@rule("replaced-at-every-submission", SEVERITY_INFO, SEVERITY_WARNING)
def replaced_at_every_submission(group: GroupAnalysis) -> Iterator[Concern]:
    """A random value replaces the group each time that the job is submitted.

    It is information for `uuidv4()` or `bcrypt()`, since that is the usual way to force a new
    deployment. It is a warning if a task has the name that Nomad gives a sidecar, because the
    sidecar then gets a random name.
    """
    after = group.job.after
    if group.update.action != ACTION_REPLACE or not after:
        return
    random = [d for d, _ in group.update.causes if d.new_path and after.is_random(d.new_path)]
    if random:
        message = f"group {quote(group.update.name)} is replaced at every submission, edited or not"
        fix, severity = "unless that is the aim, pass the value in as a variable", SEVERITY_INFO
        if random[0].field.full_name == "Group.tasks":
            fix, severity = f"{RENAME_THE_TASK} that has the sidecar's name", SEVERITY_WARNING
        yield Concern(At.of(random[0]), message, Fix(fix), ["this value is random"], severity)
