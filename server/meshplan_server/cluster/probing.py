"""Tells the constraints by which a caller could read a private node's meta piece by piece."""

import re
from collections.abc import Iterator

from meshplan.v1.common_pb2 import Constraint
from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster.operators import ORDERS

# A version may end in any text, which is put in order letter by letter. One like this has none.
_PLAIN_VERSION = re.compile(r"v?[0-9]{1,4}(?:\.[0-9]{1,4}){0,2}")

Test = tuple[str, str, str]


def as_test(constraint: Constraint) -> Test:
    return constraint.attribute, constraint.operator, constraint.value


def tests_of(job: Job) -> Iterator[Test]:
    yield from map(as_test, job.constraints)
    for group in job.groups:
        yield from map(as_test, group.constraints)
        yield from (as_test(one) for task in group.tasks for one in task.constraints)


def tells_of_a_part(constraint: Constraint, left: str | None, right: str | None) -> bool:
    """Whether its answer for these two values tells more of a node's meta than a whole guess."""
    if left is None or right is None:
        return False
    sides = (constraint.attribute, left), (constraint.value, right)
    metas = [value for side, value in sides if side.startswith("${meta.")]
    if constraint.operator in ("version", "semver"):
        return not all(map(_PLAIN_VERSION.fullmatch, metas))
    return bool(metas) and (constraint.operator == "regexp" or constraint.operator in ORDERS)
