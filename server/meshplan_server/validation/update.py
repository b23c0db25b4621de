"""The updates that a server refuses, although each of the two jobs is valid."""

from collections.abc import Iterator

from meshplan.v1.job_pb2 import Job
from meshplan_server.base.advice import ANOTHER_ID, NEW_JOB_AND_A_STOP, PURGE
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.schema.paths import ROOT, Path

_PURGE_FIRST = f"{PURGE}, or {ANOTHER_ID}"


def validate_update(current: Job, desired: Job) -> Iterator[Problem[Path]]:
    """The paths are in the desired job."""
    for name, word in (("id", "ID"), ("namespace", "namespace"), ("region", "region")):
        old, new = getattr(current, name), getattr(desired, name)
        if old != new:
            cause = (
                f"this is not an update: the {word} is {quote(new)}, and the current job's is"
                f" {quote(old)}. Nomad would run both jobs"
            )
            yield Problem("different-jobs", ROOT.child(name), cause, NEW_JOB_AND_A_STOP)
            return
    if current.type != desired.type:
        cause = f"Nomad cannot change a job's type, here from {quote(current.type)}"
        yield Problem(
            "update-refused", ROOT.child("type"), f"{cause} to {quote(desired.type)}", _PURGE_FIRST
        )
    for block in ("periodic", "parameterized"):
        if current.HasField(block) != desired.HasField(block):
            verb = "remove it from" if current.HasField(block) else "add it to"
            cause = f"only one of the jobs has a {block} block, and Nomad cannot {verb} a job"
            yield Problem("update-refused", ROOT.child(block), cause, _PURGE_FIRST)
    if current.dispatched:
        cause = "the current job was launched by a dispatch, and Nomad cannot update such a job"
        yield Problem("update-refused", ROOT, cause, "update its parent, and dispatch that again")
