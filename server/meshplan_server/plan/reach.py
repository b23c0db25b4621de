"""Which nodes a job's datacenters and node pool let it use."""

from collections.abc import Iterable

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import Node


def datacenters_overlap(old: Job, new: Job) -> bool:
    olds, news = set(old.datacenters), set(new.datacenters)
    return bool(olds & news) or any(
        _patterns_overlap(pattern, other)
        for ours, theirs in ((olds, news), (news, olds))
        for pattern in _wildcards(ours)
        for other in theirs
    )


def datacenters_cover(old: Job, new: Job) -> bool:
    """Whether every datacenter of the old job is surely one of the new job's."""
    patterns = _wildcards(new.datacenters)
    others = set(old.datacenters).difference(new.datacenters)
    return all(any(_matches(pattern, name) for pattern in patterns) for name in others)


def _wildcards(datacenters: Iterable[str]) -> list[str]:
    return [name for name in datacenters if "*" in name]


def pools_overlap(old: Job, new: Job) -> bool:
    return _pool(old) == _pool(new) or "all" in (old.node_pool, new.node_pool)


def pools_cover(old: Job, new: Job) -> bool:
    return _pool(new) in (_pool(old), "all")


def in_datacenters(job: Job, node: Node) -> bool:
    return any(_matches(pattern, node["Datacenter"]) for pattern in job.datacenters)


def in_pool(job: Job, node: Node) -> bool:
    return _pool(job) in ("all", node.get("NodePool") or "default")


def may_use(job: Job, node: Node) -> bool:
    ready = node.get("Status", "ready") == "ready"
    eligible = node.get("SchedulingEligibility", "eligible") == "eligible"
    return ready and eligible and in_datacenters(job, node) and in_pool(job, node)


def _pool(job: Job) -> str:
    return job.node_pool or "default"


def _matches(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return pattern == name
    head, *middle, tail = pattern.split("*")
    if not name.startswith(head):
        return False
    position = len(head)
    for piece in middle:
        position = name.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return name[position:].endswith(tail)


def _patterns_overlap(a: str, b: str) -> bool:
    if "*" not in a or "*" not in b:
        return _matches(a, b) or _matches(b, a)
    # Two wildcards can absorb anything, so only the fixed ends can disagree.
    heads = sorted((a.partition("*")[0], b.partition("*")[0]), key=len)
    tails = sorted((a.rpartition("*")[2], b.rpartition("*")[2]), key=len)
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])
