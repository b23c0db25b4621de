"""The one place where advice is weighed against the hazards of all that it touches.

Rules, the runbook and the audit say what they need, and take the words and commands from here.
"""

from meshplan_server.findings.remedies.costs import (
    stakes_at,
    weighed,
    weighed_problem,
    with_a_replacement,
)
from meshplan_server.findings.remedies.edits import (
    MIGRATE_THE_DISK,
    a_canary,
    against_a_gap,
    canary_off,
    max_parallel,
    one_at_a_time,
    without_a_canary,
)
from meshplan_server.findings.remedies.refreshing import (
    IF_A_TASK_ACTS_ON_IT,
    IF_A_TASK_NEEDS_IT,
    NOT_IN_EFFECT,
    UNLESS_GOING_BACK,
    UNLESS_UPGRADING,
    for_one_allocation,
    has_deployment,
    one_for_all,
    or_an_edit,
    refresh,
    replace_now,
    replacing_edit,
)
from meshplan_server.findings.remedies.submitting import (
    against_going_on,
    against_two_jobs,
    keep_count,
    resume,
)

__all__ = [
    "IF_A_TASK_ACTS_ON_IT",
    "IF_A_TASK_NEEDS_IT",
    "MIGRATE_THE_DISK",
    "NOT_IN_EFFECT",
    "UNLESS_GOING_BACK",
    "UNLESS_UPGRADING",
    "a_canary",
    "against_a_gap",
    "against_going_on",
    "against_two_jobs",
    "canary_off",
    "for_one_allocation",
    "has_deployment",
    "keep_count",
    "max_parallel",
    "one_at_a_time",
    "one_for_all",
    "or_an_edit",
    "refresh",
    "replace_now",
    "replacing_edit",
    "resume",
    "stakes_at",
    "weighed",
    "weighed_problem",
    "with_a_replacement",
    "without_a_canary",
]
