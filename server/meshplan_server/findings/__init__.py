"""Rules that weigh the harm of an update."""

from meshplan.v1.plan_pb2 import Finding
from meshplan_server.masking import Masker
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis


def find(update: JobUpdate, groups: list[GroupAnalysis], masker: Masker) -> list[Finding]:
    return []
