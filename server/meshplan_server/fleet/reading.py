"""Reads one version of a job once, for pairing it, planning it and placing it in the mesh."""

from dataclasses import dataclass, field

from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.input_pb2 import JobInput, StandIns
from meshplan.v1.input_pb2 import Target as GivenTarget
from meshplan.v1.job_pb2 import Job
from meshplan.v1.runbook_pb2 import Submission
from meshplan.v1.terraform_pb2 import TerraformResource
from meshplan_server import jobspec
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.encoding import bytes_of
from meshplan_server.base.problems import has_errors
from meshplan_server.callers.model import JobKey
from meshplan_server.hcl.unrendered.conditions import Conditions
from meshplan_server.intake import Intake, JobPair, target_of
from meshplan_server.masking import Masker
from meshplan_server.pipeline.roster import SeenJob


@dataclass
class JobVersion:
    given: JobInput
    seen: SeenJob | None = None  # unset if the file could not be read that far
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # Also unset once it has been let go to save memory.
    admitted: AdmittedJob | None = None
    stand_ins: StandIns | None = None
    was_salvaged: bool = False  # it has errors, and is as much of the job as could be read
    terraform: TerraformResource | None = None
    submission: Submission | None = None

    @property
    def key(self) -> JobKey | None:
        return self.seen.key if self.seen else None

    @property
    def is_broken(self) -> bool:
        return has_errors(self.diagnostics)


def read_version(
    given: JobInput,
    side: str,
    given_target: GivenTarget,
    masker: Masker,
    conditions: Conditions | None,
) -> JobVersion:
    """`side` is "current" or "desired"."""
    intake = Intake(masker, conditions)
    if side == "current":
        admitted = intake.read_running(given, given_target, side)
    else:
        written = intake.read(given, side, submission=1)
        target = target_of(given_target, written, None)
        admitted = intake.submitted(written, target, side, submission=1)
    return version_of(given, admitted, intake.diagnostics)


def version_of(
    given: JobInput, admitted: AdmittedJob | None, diagnostics: list[Diagnostic]
) -> JobVersion:
    version = JobVersion(given, diagnostics=diagnostics, admitted=admitted)
    if admitted:
        unknowns = admitted.written.unknowns if admitted.written.has_stand_ins else None
        version.seen, version.stand_ins = SeenJob.of(admitted), unknowns.used if unknowns else None
    return version


def as_pair(
    old: JobVersion | None, new: JobVersion | None, given_target: GivenTarget, intake: Intake
) -> JobPair:
    """Leaves the diagnostics of the two in `intake`. Raises InvalidInputError."""
    versions, intake.diagnostics = [one for one in (old, new) if one], []
    admitted = [one.admitted for one in versions if one.admitted]
    # What a job from a server shows of the target holds for its partner, which was admitted alone.
    is_stored = any(one.written.is_stored for one in admitted)
    if len(admitted) < len(versions) or (is_stored and not (old and old.was_salvaged)):
        current, desired = (one.given if one else None for one in (old, new))
        return intake.pair(current, desired, given_target)
    for one in admitted:
        intake.masker.learn(one.written)
    intake.diagnostics += [diagnostic for one in versions for diagnostic in one.diagnostics]
    before, after = (one.admitted if one else None for one in (old, new))
    return intake.checked(before, after)


def are_identical(one: JobInput, other: JobInput) -> bool:
    """Whether the two differ in nothing but their names, and what of them may be shown."""
    return _same_text(one, other) and _nameless(one) == _nameless(other)


def give_the_same_job(old: JobVersion, new: JobVersion) -> bool:
    """Whether one text gives one job, although its variables or files may differ."""
    if not _same_text(old.given, new.given):
        return False
    return are_identical(old.given, new.given) or _as_written(old) == _as_written(new)


def _as_written(version: JobVersion) -> tuple[Job, object]:
    """With the same values for what is random on both sides, and how unknown ones are made."""
    written = version.admitted.written if version.admitted else None
    if not written or written.has_volatile_values:
        written = jobspec.read(version.given)
    unknowns = written.unknowns
    return written.job, (unknowns.recipes, unknowns.used) if unknowns else None


def _same_text(one: JobInput, other: JobInput) -> bool:
    return bytes_of(one.file) == bytes_of(other.file)


def _nameless(given: JobInput) -> JobInput:
    bare = JobInput()
    bare.CopyFrom(given)
    if bare.HasField("file"):
        bare.file.name = ""
        for mark in ("public", "public_variables", "public_texts"):
            bare.file.ClearField(mark)
        for values in bare.file.variable_files:
            values.name = ""
        for one in (*bare.file.variable_files, *bare.file.files):
            one.public = False
        # Git and the disk list a folder in different orders, and the order means nothing.
        bare.file.files.sort(key=lambda one: one.name)
    return bare
