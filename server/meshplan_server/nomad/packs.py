"""Recognises a job that nomad-pack submitted."""

from meshplan.v1.job_pb2 import Job


def is_of_a_pack(job: Job) -> bool:
    return "pack.name" in job.meta
