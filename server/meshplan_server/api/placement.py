"""Whether a replay reads the jobs' priorities, so that a caller need not always fetch them."""

from collections.abc import Iterable

from meshplan_server.cluster.decoding import preemption_in


def may_preempt(scheduler_json: str, job_types: Iterable[str]) -> bool:
    """Also if the scheduler's settings are not known. Raises InvalidInputError."""
    preemption = preemption_in(scheduler_json)
    return not preemption or any(getattr(preemption, kind, False) for kind in job_types)
