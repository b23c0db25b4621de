"""The steps of admission, in the order in which their results depend on each other."""

from meshplan.v1.job_pb2 import Job
from meshplan_server.admission import (
    completion,
    connect,
    constraints,
    defaults,
    expose,
    identities,
    inheritance,
    limits,
)
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.kept import as_kept
from meshplan_server.jobspec import WrittenJob
from meshplan_server.nomad.target import Target
from meshplan_server.schema.paths import ROOT


def admit(written: WrittenJob, target: Target, submission: int = 0) -> AdmittedJob:
    """What submitting the job would store. Validation is a stage of its own."""
    admitted = AdmittedJob(written, target, submission)
    admitted.job = job = Job()
    job.CopyFrom(written.job)
    limits.enforce(admitted)
    inheritance.hand_down(admitted)
    defaults.apply(admitted, job, ROOT)
    completion.complete_job(admitted)
    for index, group in enumerate(job.groups):
        completion.complete_group(admitted, group, ROOT.child("groups", index))
    return _with_what_the_server_adds(admitted)


def admit_again(stored: WrittenJob, target: Target, submission: int = 0) -> AdmittedJob:
    """What a revert to this version would store.

    The version passes the server's own steps again, but not those that read a job from the API.
    """
    admitted = as_kept(stored, target)
    admitted.submission, admitted.is_from_an_older_release = submission, False
    admitted.job.ClearField("version_tag")
    connect.refuse_null_identities(admitted)
    return _with_what_the_server_adds(admitted)


def _with_what_the_server_adds(admitted: AdmittedJob) -> AdmittedJob:
    for index, group in enumerate(admitted.job.groups):
        at = ROOT.child("groups", index)
        constraints.add_partitions(admitted, group, at)
        connect.inject(admitted, group, at)
        expose.inject(admitted, group, at)
    constraints.add_implied(admitted)
    identities.inject(admitted)
    return admitted
