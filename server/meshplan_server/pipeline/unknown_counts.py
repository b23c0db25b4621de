"""Finds what holds at any count, for a job whose counts rest on stand-ins.

A stand-in for a count is a number that was made up, so a finding may hold only by chance. The rules
are run with one allocation and with many, and a finding stands if both runs give it.
"""

from collections.abc import Callable, Sequence

from meshplan.v1.plan_pb2 import Finding
from meshplan_server.admission import AdmittedJob

# Runs some rules on the versions of a job, and returns their findings in one or more lists.
Run = Callable[[Sequence[AdmittedJob | None]], Sequence[list[Finding]]]


def at_any_count(versions: Sequence[AdmittedJob | None], run: Run) -> list[list[Finding]]:
    groups = [group for version in versions if version for group in version.job.groups]
    # More than any number with which a rule may compare the count.
    many = 2 + max(max(g.count, g.update.canary, g.update.max_parallel) for g in groups)
    with_one, with_many = (
        run([version and version.with_unknown_counts_as(count) for version in versions])
        for count in (1, many)
    )
    return [_in_both(*lists) for lists in zip(with_one, with_many, strict=True)]


def _in_both(with_one: list[Finding], with_many: list[Finding]) -> list[Finding]:
    """Each has the advice for many allocations, which is safe for one too."""
    by_message = {(found.code, found.group, found.message): found for found in with_one}
    common = []
    for finding in with_many:
        if other := by_message.get((finding.code, finding.group, finding.message)):
            finding.severity = min(finding.severity, other.severity)
            finding.details[:] = [line for line in finding.details if line in other.details]
            common.append(finding)
    return common
