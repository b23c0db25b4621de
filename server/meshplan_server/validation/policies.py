"""The rules for a group's `update`, `migrate`, `restart` and `reschedule` blocks."""

from meshplan.v1.common_pb2 import RestartPolicy
from meshplan.v1.group_pb2 import MigrateStrategy, ReschedulePolicy, UpdateStrategy
from meshplan_server.base.advice import OR_A_CANARY
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.durations import SECOND, nanoseconds
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import CONFLICT, Report, time_text
from meshplan_server.validation.scope import GroupScope

_SHORTEST_RESTART_INTERVAL = 5 * SECOND
_SHORTEST_RESCHEDULE_INTERVAL = 15 * SECOND
_SHORTEST_RESCHEDULE_DELAY = 5 * SECOND


def check_policies(report: Report, scope: GroupScope) -> None:
    group, at, job_type = scope.group, scope.at, report.job_type
    if group.HasField("update"):
        if job_type in ("service", "system"):
            _check_update(report, group.update, at.child("update"))
        else:
            report.not_for_job_type(at.child("update"), "an update block")
    if group.HasField("migrate"):
        if job_type == "service":
            _check_migrate(report, group.migrate, at.child("migrate"))
        else:
            report.not_for_job_type(at.child("migrate"), "a migrate block")
    # Nomad does not check a task's own restart block.
    _check_restart(report, group.restart, at.child("restart"))
    if scope.written.HasField("reschedule") or report.written.HasField("reschedule"):
        refuses = job_type == "sysbatch" and report.has(Trait.SYSBATCH_REFUSES_RESCHEDULE)
        if refuses or job_type == "system":
            report.not_for_job_type(at.child("reschedule"), "a reschedule block")
        else:
            _check_reschedule(report, group.reschedule, at.child("reschedule"))


def _check_update(report: Report, update: UpdateStrategy, at: Path) -> None:
    report.one_of(at, "health_check", update.health_check, ("checks", "task_states", "manual"))
    report.at_least(at, "max_parallel", update.max_parallel, 0)
    report.at_least(at, "canary", update.canary, 0)
    if update.auto_promote and not update.canary:
        cause = "auto_promote is set, but there are no canaries to promote"
        fix = f"set auto_promote = false{OR_A_CANARY}"
        report.error(CONFLICT, at.child("auto_promote"), cause, fix)
    report.lasts(at, "stagger", update.stagger, 1)
    healthy = report.lasts(at, "min_healthy_time", update.min_healthy_time)
    deadline = report.lasts(at, "healthy_deadline", update.healthy_deadline, 1)
    progress = report.lasts(at, "progress_deadline", update.progress_deadline)
    if healthy >= deadline > 0:
        _out_of_order(report, at, ("min_healthy_time", healthy), ("healthy_deadline", deadline))
    if deadline >= progress > 0:
        _out_of_order(report, at, ("healthy_deadline", deadline), ("progress_deadline", progress))


def _check_migrate(report: Report, migrate: MigrateStrategy, at: Path) -> None:
    report.at_least(at, "max_parallel", migrate.max_parallel, 0)
    if migrate.health_check or migrate.max_parallel > 0:
        report.one_of(at, "health_check", migrate.health_check, ("checks", "task_states"))
    healthy = report.lasts(at, "min_healthy_time", migrate.min_healthy_time)
    deadline = report.lasts(at, "healthy_deadline", migrate.healthy_deadline)
    if healthy > deadline >= 0:
        _out_of_order(report, at, ("min_healthy_time", healthy), ("healthy_deadline", deadline))


def _out_of_order(
    report: Report, at: Path, shorter: tuple[str, int], longer: tuple[str, int]
) -> None:
    first, second = (f"{field} ({time_text(total)})" for field, total in (shorter, longer))
    path = report.blame(at, shorter[0], longer[0])
    fix = f"lower {shorter[0]}, or raise {longer[0]}"
    report.error(CONFLICT, path, f"{first} must be shorter than {second}", fix)


def _check_restart(report: Report, restart: RestartPolicy, at: Path) -> None:
    attempts, mode = restart.attempts, restart.mode
    report.one_of(at, "mode", mode, ("fail", "delay"))
    if mode == "delay" and not attempts:
        cause = 'with no attempts, mode "delay" could mean always or never restarting'
        fix = 'allow an attempt, or set mode to "fail"'
        report.error(CONFLICT, at.child("attempts"), cause, fix)
    interval = report.lasts(at, "interval", restart.interval, _SHORTEST_RESTART_INTERVAL)
    needed = _as_int64(attempts * nanoseconds(restart.delay))
    if needed > interval >= _SHORTEST_RESTART_INTERVAL:
        _too_many_attempts(report, at, attempts, needed, interval)


def _check_reschedule(report: Report, policy: ReschedulePolicy, at: Path) -> None:
    attempts, function = policy.attempts, policy.delay_function
    if attempts <= 0 and not policy.unlimited:
        return  # it is turned off, and Nomad looks no further
    known = len(report.problems)
    if attempts > 0 and policy.unlimited:
        cause = "attempts sets a limit, but unlimited is true (as it is by default for a service)"
        fix = "set unlimited = false and an interval, or attempts = 0"
        report.error(CONFLICT, report.blame(at, "attempts", "unlimited"), cause, fix)
    report.one_of(at, "delay_function", function, ("constant", "exponential", "fibonacci"))
    delay = report.lasts(at, "delay", policy.delay, _SHORTEST_RESCHEDULE_DELAY)
    ceiling = nanoseconds(policy.max_delay)
    if function in ("exponential", "fibonacci"):
        report.lasts(at, "max_delay", policy.max_delay, _SHORTEST_RESCHEDULE_DELAY)
        if delay > ceiling >= _SHORTEST_RESCHEDULE_DELAY:
            _out_of_order(report, at, ("delay", delay), ("max_delay", ceiling))
    if policy.unlimited:
        return
    interval = report.lasts(at, "interval", policy.interval, _SHORTEST_RESCHEDULE_INTERVAL)
    if len(report.problems) == known:
        needed = _INTERVAL_NEEDED[function](attempts, delay, ceiling)
        if needed > interval:
            _too_many_attempts(report, at, attempts, needed, interval)


def _too_many_attempts(report: Report, at: Path, attempts: int, needed: int, interval: int) -> None:
    cause = (
        f"{attempts} attempts and their delays do not fit in an interval of {time_text(interval)}"
    )
    whole_seconds = -(-needed // SECOND) * SECOND
    fix = f"raise interval to {time_text(whole_seconds)}, or lower attempts or delay"
    report.error(CONFLICT, report.blame(at, "interval", "attempts", "delay"), cause, fix)


# Nomad's estimates are not the sums of the delays: below the ceiling, only the last one counts.


def _constant(attempts: int, delay: int, ceiling: int) -> int:
    return _as_int64(attempts * delay)


def _exponential(attempts: int, delay: int, ceiling: int) -> int:
    estimate = longest = 0
    # After 63 doublings Nomad's arithmetic has overflowed for good, and nothing more is added.
    for doublings in range(min(attempts, 63)):
        wait = _as_int64(delay << doublings)
        estimate = wait if wait <= ceiling else _as_int64(estimate + ceiling)
        longest = max(longest, estimate)
    return longest + 1  # here alone, an exact fit is refused


def _fibonacci(attempts: int, delay: int, ceiling: int) -> int:
    wait, following = delay, delay
    for left in range(attempts - 1, 0, -1):
        if following > ceiling:
            return _as_int64(left * ceiling)
        wait, following = following, wait + following
    return wait


_INTERVAL_NEEDED = {"constant": _constant, "exponential": _exponential, "fibonacci": _fibonacci}


def _as_int64(number: int) -> int:
    """Nomad's sums wrap around, which lets some very large numbers of attempts through."""
    return (number + 2**63) % 2**64 - 2**63
