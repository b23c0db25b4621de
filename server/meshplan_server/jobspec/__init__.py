"""Reads a job from HCL, from Nomad's JSON or from a message, and writes Nomad's JSON."""

from meshplan_server.jobspec.reading import WrittenJob, read
from meshplan_server.jobspec.to_json import to_json

__all__ = ["WrittenJob", "read", "to_json"]
