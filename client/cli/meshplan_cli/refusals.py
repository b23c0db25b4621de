"""What becomes of a job that asks for a file which the plan may not read."""

from typing import NamedTuple

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.plan_service_pb2 import FleetJob


class LoadedJob(NamedTuple):
    """A job with the files that may be read, and an error for each path that may not."""

    job: JobInput
    refusals: list[Diagnostic]


def unreadable(error: OSError, name: str) -> Diagnostic:
    cause = f"{display_name(error.filename or name)} cannot be read: {error.strerror}"
    return Diagnostic(severity=SEVERITY_ERROR, code="unreadable-file", message=cause, input=name)


def refused_job(old: LoadedJob | None, new: LoadedJob | None, is_tolerant: bool) -> FleetJob | None:
    """The job as invalid, or None if it can be planned. A refusal counts like any other error."""
    before, after = (side.refusals if side else [] for side in (old, new))
    if not after and (is_tolerant or not before):
        return None
    return FleetJob(
        status=FLEET_JOB_STATUS_INVALID,
        current_file=old.job.file.name if old else "",
        desired_file=new.job.file.name if new else "",
        diagnostics=after or before,
        tolerated=is_tolerant and bool(before) and is_untouched(old, new),
    )


def is_untouched(old: LoadedJob | None, new: LoadedJob | None) -> bool:
    """Whether both sides have the job, with the same text, values and files."""
    return old is not None and new is not None and _substance(old) == _substance(new)


def _substance(loaded: LoadedJob) -> tuple[object, ...]:
    file = loaded.job.file
    values = [one.data for one in file.variable_files]
    files = {one.name: one.data for one in file.files}
    return file.data, file.text, dict(file.variables), values, files, len(loaded.refusals)
