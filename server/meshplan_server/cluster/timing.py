"""Tells when a failed allocation is rescheduled, and when a disconnected one counts as lost."""

import enum
from datetime import UTC, datetime, timedelta

from meshplan.v1.group_pb2 import Group, ReschedulePolicy
from meshplan_server.cluster import Allocation
from meshplan_server.schema.durations import SECOND, nanoseconds

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SOON_ENOUGH = SECOND  # the scheduler treats a shorter wait as none


class Retry(enum.Enum):
    """Whether an allocation gets a successor now, later or never."""

    DUE = enum.auto()
    LATER = enum.auto()
    NEVER = enum.auto()


def retry_of(allocation: Allocation, group: Group, now: int | None) -> Retry:
    """When a failed allocation is rescheduled. `group` is of the version that it runs."""
    if allocation.desired_transition and allocation.desired_transition.force_reschedule:
        return Retry.DUE
    states = (allocation.task_states or {}).values()
    ends = (instant(state.finished_at) for state in states if state)
    failed_at = max(ends, default=0) or allocation.modify_time
    if (delay := _delay(allocation, group.reschedule, failed_at)) is None:
        return Retry.NEVER
    if now is None or not failed_at:  # Nomad books an evaluation for one that has to wait
        return Retry.LATER if allocation.followup_eval_id else Retry.DUE
    return Retry.DUE if failed_at + delay <= now + _SOON_ENOUGH else Retry.LATER


def retry_on_disconnect(allocation: Allocation, group: Group, now: int | None) -> Retry:
    """When an allocation gets a successor, if its node has only now lost touch."""
    delay = _delay(allocation, group.reschedule, now or 0)
    if delay is None or not is_replaced_when_silent(group):
        return Retry.NEVER
    return Retry.DUE if delay <= _SOON_ENOUGH else Retry.LATER


def is_replaced_when_silent(group: Group) -> bool:
    refuses = group.disconnect.HasField("replace") and not group.disconnect.replace
    return not (refuses or group.prevent_reschedule_on_lost)


def lost_after(group: Group) -> int:
    return nanoseconds(group.disconnect.lost_after) or nanoseconds(group.max_client_disconnect)


def silent_since(allocation: Allocation) -> int | None:
    """When the allocation's node lost touch. It is None for a stub, or after it has come back."""
    since = None
    for state in allocation.alloc_states or ():
        since = (since or instant(state.time)) if state.value == "unknown" else None
    return since


def _delay(allocation: Allocation, policy: ReschedulePolicy, failed_at: int) -> int | None:
    """The wait before the next reschedule, in nanoseconds. It is None if no attempt is left."""
    tracker = allocation.reschedule_tracker
    events = (tracker.events if tracker else None) or []
    times = [event.reschedule_time for event in events]
    waited = [event.delay for event in events]
    first, longest = nanoseconds(policy.delay), nanoseconds(policy.max_delay)
    delay = _grown(policy.delay_function, waited, first, longest)
    if events and policy.delay_function != "constant" and 0 < longest < delay:
        # One that outlived the longest delay starts from the first again.
        delay = first if failed_at - times[-1] > longest else longest
    if policy.attempts <= 0:
        return delay if policy.unlimited else None
    interval = nanoseconds(policy.interval)
    used = sum(failed_at - time < interval for time in times)
    return delay if not events or (used < policy.attempts and delay < interval) else None


def _grown(function: str, waited: list[int], first: int, longest: int) -> int:
    match function, waited:
        case "exponential", [*_, last]:
            return 2 * last
        case "fibonacci", [*_, before, last] if (before, last) != (longest, first):
            return before + last
    return first


def instant(text: str | None) -> int:
    """Reads one of Nomad's timestamps as nanoseconds since 1970, cut to whole microseconds.

    It gives 0 for a missing time, for Go's zero time, and for text that is no time with a zone.
    """
    try:
        since = datetime.fromisoformat(text or "") - _EPOCH
    except (ValueError, TypeError):
        return 0
    return max(since // timedelta(microseconds=1) * 1000, 0)
