"""Makes what can be made of an old version that has errors, so that mending it can be planned."""

from dataclasses import replace

from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.input_pb2 import Target as GivenTarget
from meshplan_server import jobspec
from meshplan_server.admission import admit
from meshplan_server.fleet.reading import JobVersion, version_of
from meshplan_server.intake import target_of
from meshplan_server.pipeline.gate import Gate
from meshplan_server.pipeline.not_checked import OLD_VERSION_BROKEN, of_broken_old_version
from meshplan_server.pipeline.plan import Plan
from meshplan_server.validation.message import validate_message

_COMPARED = (
    "the old version has errors, so it is compared as far as it can be read; what runs may be"
    " an earlier one, or nothing"
)
_NOT_COMPARED = "the old version cannot be read, so the new one is checked but not compared"
_WANTS_A_VALUE = ("missing-file", "unset-variable")


def salvaged(broken: JobVersion, given_target: GivenTarget) -> JobVersion:
    """`broken` itself if no job can be made of it."""
    given = broken.given
    if any(one.code in _WANTS_A_VALUE for one in broken.diagnostics):
        given = JobInput()
        given.CopyFrom(broken.given)
        given.file.stand_ins.variables.append("*")
        given.file.stand_ins.files.append("*")
    written = jobspec.read(given)
    is_too_large = any(one.code == "limit-exceeded" for one in broken.diagnostics)
    if is_too_large or not written.job.id or not written.job.groups:
        return broken
    if any(problem.is_error for problem in validate_message(written.job)):
        return broken
    written.assumptions.append(Assumption(code=OLD_VERSION_BROKEN, message=_COMPARED))
    admitted = admit(written, target_of(given_target, written, None))
    version = version_of(broken.given, admitted, [])
    version.was_salvaged = True
    return version


def as_mending(as_new: Plan, gate: Gate) -> Plan:
    """Turns the plan of a job as a new one into that of mending an unreadable old version."""
    return replace(
        as_new.without_a_verdict(),
        assumptions=[
            Assumption(code=OLD_VERSION_BROKEN, message=_NOT_COMPARED),
            *as_new.assumptions,
        ],
        not_checked=[*gate.marked([of_broken_old_version()], as_new.job), *as_new.not_checked],
    )
