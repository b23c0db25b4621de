"""Turns a request that sets `live` into one that tells of the cluster, by reading the cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from google.protobuf.message import Message

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Assumption
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Cluster, JobInput, Target
from meshplan.v1.job_pb2 import Job
from meshplan.v1.live_pb2 import Live
from meshplan.v1.nodes_pb2 import PlanNodesRequest
from meshplan.v1.runbook_pb2 import Submission
from meshplan_server import jobspec
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import quote
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.node_names import node_named
from meshplan_server.intake import Intake
from meshplan_server.intake.fleet_requests import files_in
from meshplan_server.intake.reverts import INVALID_REVERT
from meshplan_server.masking import Masker
from meshplan_server.reader.jobs import FoundJob
from meshplan_server.reader.on_nodes import OnNodes
from meshplan_server.reader.reading import Reading, Wanted
from meshplan_server.reader.reverts import version_to_revert_to

# It reads the cluster for jobs as they are written. It raises ReadError.
Read = Callable[[Live, Target, Wanted], Reading]
# A request into which a reading of the cluster is written.
Plannable = api.PlanUpdateRequest | FleetOptions | PlanNodesRequest

_NO_ID = "the job has no ID by which to find it in Nomad"
_STAND_INS = (
    "stand-ins take the place of some of its values, and only the true ones can be compared with"
    " what runs"
)


class _File(NamedTuple):
    """A file of a fleet, with as much of its job as could be read."""

    given: FleetFile
    written: Job

    @property
    def name(self) -> str:
        return _named_job(self.given).file.name


def complete_update(request: api.PlanUpdateRequest, read: Read) -> Reading:
    """Fills in the request, but for the reading's inventory and other jobs."""
    refuse_fields(request, "other_jobs")
    reading = (_read_to_revert if request.HasField("revert") else _read_for_its_job)(request, read)
    _add_job(request, reading.jobs[0])
    _add_cluster(request, reading)
    request.assumptions.extend(_about_the_version(reading))
    return reading


def _read_to_revert(request: api.PlanUpdateRequest, read: Read) -> Reading:
    """Also makes the stored version the request's desired job."""
    refuse_fields(request, "current", "desired")
    _check_cluster(request.cluster)
    revert = request.revert
    if not (revert.job_id and (revert.HasField("version") or revert.tag)):
        raise bad_input("revert", INVALID_REVERT, "a revert needs a job's ID, and a version or tag")
    reading = read(request.live, request.target, revert)
    request.desired.CopyFrom(version_to_revert_to(reading.jobs[0], revert))
    return reading


def _read_for_its_job(request: api.PlanUpdateRequest, read: Read) -> Reading:
    _check_jobs(request, "request")
    side = "desired" if request.HasField("desired") else "current"
    # The job is only read, since whether it is valid depends on the Nomad that will be asked.
    intake = Intake(Masker(request.show_secrets, request.masking).of_desired)
    written = intake.read(_named_job(request), side)
    intake.raise_errors()
    if written.has_stand_ins:
        raise bad_input(side, "stand-ins", _STAND_INS, "give the true values")
    if not written.job.id:
        raise bad_input(side, "missing-job", _NO_ID)

    reading = read(request.live, request.target, [_to_look_for(written, request)])
    [found] = reading.jobs
    if side == "current" and not found.stored:
        raise bad_input(side, "missing-job", f"{found.absence} to stop")
    return reading


def complete_fleet(
    options: FleetOptions, requests: Iterable[api.PlanFleetRequest], read: Read
) -> tuple[Reading, list[FleetFile], api.FleetNotes]:
    """Fills in the options as `complete_update` does, and gives the files that can be planned."""
    _check_cluster(options.cluster)
    notes = api.FleetNotes()
    local = list(_comparable(requests, notes))
    reading = read(options.live, options.target, [one.written for one in local if one.written.id])
    _add_cluster(options, reading)
    notes.assumptions.extend(_about_the_version(reading))
    files, answers = [], iter(reading.jobs)
    uses = Counter(job.key for job in reading.jobs if not job.other_region)
    for file in local:
        file.given.tolerate_old_errors = False  # only a revision tells which errors are old
        is_to_stop = not file.given.HasField("desired")
        if not file.written.id:
            if is_to_stop:
                _note_as_invalid(file, _NO_ID, notes)
            else:
                files.append(file.given)  # the plan says what is wrong with it
        elif (found := next(answers)).other_region:
            message = f"in region {quote(found.other_region)}; plan it with --region"
            notes.passed_over.add(
                name=file.name, code="other-region", message=message, may_hide_changes=True
            )
        elif found.failure or (is_to_stop and not found.stored):
            _note_as_invalid(file, str(found.failure or f"{found.absence} to stop"), notes)
        elif is_to_stop and uses[found.key] > 1:
            cause = f"job {quote(found.written.id)} is to be stopped, and is in this plan twice"
            _note_as_invalid(file, cause, notes)
        else:
            _add_job(file.given, found)
            files.append(file.given)
    return reading, files, notes


def complete_nodes(request: PlanNodesRequest, read: Read) -> Reading:
    """Fills in the request as `complete_update` does, with the jobs that run on its nodes."""
    refuse_fields(request, "jobs", "cluster")
    if request.live.without_fit:
        cause = "a plan for nodes needs the nodes and their load, which `without_fit` leaves out"
        raise bad_input("live", "not-with-live", cause, "leave it out")

    def choose(nodes: Nodes) -> Iterable[str]:
        if request.lose_any:
            return nodes
        named = (("drain", request.drain), ("lose", request.lose))
        return [node_named(nodes, name, field).id for field, names in named for name in names]

    reading = read(request.live, request.target, OnNodes(choose))
    for found in reading.jobs:
        if found.stored:
            request.jobs.add(job=found.stored.as_input(), cluster=found.state)
    _add_cluster(request, reading)
    request.assumptions.extend(_about_the_version(reading))
    return reading


def refuse_fields(request: Message, *names: str) -> None:
    """Raises InvalidInputError if a request sets a field that the reading is to fill in."""
    for field, _ in request.ListFields():
        if field.name in names:
            cause = f"`{field.name}` cannot be set together with `live`, which reads the cluster"
            raise bad_input(field.name, "not-with-live", cause, "leave it out")


def _check_jobs(request: api.PlanUpdateRequest | FleetFile, name: str) -> None:
    if request.HasField("current") == request.HasField("desired"):
        cause = "with `live`, give only `desired`, or to stop a job only `current`"
        code = "not-with-live" if request.HasField("current") else "missing-job"
        raise bad_input(name, code, cause)
    _check_cluster(request.cluster)


def _check_cluster(cluster: Cluster) -> None:
    """A request may still suppose that the job is stopped, and say how many nodes it expects."""
    read = set(cluster.DESCRIPTOR.fields_by_name) - {"job_stopped", "node_count"}
    refuse_fields(cluster, *read)


def _named_job(request: api.PlanUpdateRequest | FleetFile) -> JobInput:
    return request.desired if request.HasField("desired") else request.current


def _to_look_for(written: jobspec.WrittenJob, request: api.PlanUpdateRequest | FleetFile) -> Job:
    """The groups of a job that is to stop, or that has errors, ask nothing of the cluster."""
    if request.HasField("desired") and written.is_readable:
        return written.job
    job = Job()
    job.CopyFrom(written.job)
    job.ClearField("groups")
    return job


def _comparable(requests: Iterable[api.PlanFleetRequest], notes: api.FleetNotes) -> Iterator[_File]:
    """The files of a fleet. One that needs stand-ins is noted instead."""
    for sent in files_in(requests, notes.MergeFrom):
        given = FleetFile()
        given.CopyFrom(sent)
        _check_jobs(given, "file")
        refuse_fields(given, "terraform", "unmanaged")
        written = jobspec.read(_named_job(given))
        file = _File(given, _to_look_for(written, given))
        if written.has_stand_ins:
            notes.passed_over.add(
                name=file.name,
                code="stand-ins",
                message=_STAND_INS,
                may_hide_changes=True,
                required=True,
            )
        else:
            yield file


def _add_job(request: api.PlanUpdateRequest | FleetFile, found: FoundJob) -> None:
    if found.stored:
        request.current.CopyFrom(found.stored.as_input())
    request.cluster.MergeFrom(found.state)
    if not request.HasField("submission"):
        names = [values.name for values in request.desired.file.variable_files]
        request.submission.CopyFrom(Submission(variable_files=names))
    request.submission.ClearField("check_index")
    if (index := found.stored.modify_index if found.stored else 0) is not None:
        request.submission.check_index = index


def _add_cluster(request: Plannable, reading: Reading) -> None:
    request.ClearField("live")
    request.target.CopyFrom(reading.target)
    request.consul.MergeFrom(reading.consul)
    request.cluster.MergeFrom(reading.cluster)


def _about_the_version(reading: Reading) -> Iterator[Assumption]:
    planned, running = reading.target.nomad_version, reading.servers_version
    if running and planned != str(running):
        message = f"this plan is for Nomad {planned}, as configured, but the servers run {running}"
        yield Assumption(code="other-nomad-version", message=message)


def _note_as_invalid(file: _File, cause: str, notes: api.FleetNotes) -> None:
    job = notes.invalid_jobs.add(status=FLEET_JOB_STATUS_INVALID)
    if file.given.HasField("desired"):
        job.desired_file = file.name
    else:
        job.current_file = file.name or file.written.id  # a job to stop may have only its ID
    message = f"{file.name}: {cause}" if file.name else cause
    job.diagnostics.add(severity=SEVERITY_ERROR, code="not-run", message=message, input=file.name)
