"""The parts of Nomad's replies that the planner reads, for those who fetch them."""

from meshplan_server.base.source import IN_NOMAD
from meshplan_server.cluster import records
from meshplan_server.cluster.replies import (
    AllocationReply,
    AllocationStub,
    AllocationSummary,
    DeploymentReply,
    NodeReply,
    first_problem,
    job_version,
)
from meshplan_server.cluster.shapes import Shape, WholeJob
from meshplan_server.nomad.versions import Version

__all__ = [
    "IN_NOMAD",
    "AllocationReply",
    "AllocationStub",
    "AllocationSummary",
    "DeploymentReply",
    "NodeReply",
    "Shape",
    "Version",
    "WholeJob",
    "first_problem",
    "job_version",
    "records",
]
