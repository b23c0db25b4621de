"""Reads what a scheduling pass did from the allocations, since the plan endpoint can mislead."""

from collections import Counter, defaultdict

_UPDATED = "alloc is being updated due to job update"


def live(allocations):
    return [allocation for allocation in allocations if allocation["DesiredStatus"] == "run"]


def is_canary(allocation):
    return bool((allocation["DeploymentStatus"] or {}).get("Canary"))


def work_between(before, after, per_node):
    """By group, the counters that are not zero. Both lists are of allocation stubs."""
    work, known = defaultdict(Counter), {allocation["ID"]: allocation for allocation in before}
    for allocation in after:
        counts, old = work[allocation["TaskGroup"]], known.get(allocation["ID"])
        if old is None:
            counts["canary" if is_canary(allocation) else "place"] += 1
            # A system job's canary takes the place of the old allocation on its node.
            if per_node and is_canary(allocation):
                counts.update(destructive=-1, place=1)
        elif old["DesiredStatus"] != "run":
            continue
        elif allocation["DesiredStatus"] == "run":
            counts["ignore" if old["JobVersion"] == allocation["JobVersion"] else "in_place"] += 1
        elif allocation["DesiredDescription"] == _UPDATED:
            counts.update(destructive=1, place=-1)
        else:
            counts["stop"] += 1
    return without_zeros(work)


def counters(counts):
    """Of a Counts message."""
    return {field.name: number for field, number in counts.ListFields()}


def without_zeros(by_group):
    kept = {name: {k: n for k, n in sorted(c.items()) if n} for name, c in by_group.items()}
    return {name: counts for name, counts in sorted(kept.items()) if counts}
