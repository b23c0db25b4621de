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
        at = ROOT.child("groups", index)
        completion.complete_group(admitted, group, at)
        constraints.add_partitions(admitted, group, at)
        connect.inject(admitted, group, at)
        expose.inject(admitted, group, at)
    constraints.add_implied(admitted)
    identities.inject(admitted)
    return admitted
