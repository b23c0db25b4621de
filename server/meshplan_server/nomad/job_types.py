"""What follows from a job's type."""

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import JobSummary


def runs_on_every_node(job: Job | JobSummary) -> bool:
    return job.type in ("system", "sysbatch")


def is_batch(job: Job) -> bool:
    return job.type in ("batch", "sysbatch")


def launches_children(job: Job) -> bool:
    """Such a job has no allocations of its own. A dispatched child keeps its parent's block."""
    return job.HasField("periodic") or (job.HasField("parameterized") and not job.dispatched)
