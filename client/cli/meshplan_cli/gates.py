"""Decides whether a finished plan fails the run."""

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, ACTION_STOP, ACTION_UNKNOWN
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse


def trips(gate: str, plan: PlanUpdateResponse) -> bool:
    """Each gate but `never` also trips on an error, and an unknown verdict counts as the worst."""
    if gate == "never":
        return False
    actions = {group.action for group in plan.groups}
    least = SEVERITY_WARNING if gate == "warning" else SEVERITY_ERROR
    return (
        any(finding.severity >= least for finding in plan.findings)
        or (gate == "change" and (plan.job_changes or not actions <= {ACTION_NONE}))
        or (
            gate == "replace"
            and not actions.isdisjoint((ACTION_REPLACE, ACTION_STOP, ACTION_UNKNOWN))
        )
    )
