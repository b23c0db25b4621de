"""Recognises a job that nomad-pack submitted."""

from meshplan.v1.job_pb2 import Job


def is_of_a_pack(job: Job) -> bool:
    return "pack.name" in job.meta


def deployment_of(job: Job) -> str:
    """The name that the jobs of one `nomad-pack run` share. A launch only inherits it."""
    return "" if job.parent_id else job.meta.get("pack.deployment_name", "")
