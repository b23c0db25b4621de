"""Reads from a record which groups the change displaced, and how each of them ended."""

from collections import defaultdict

from tests.histories.generator import PER_NODE
from tests.node_changes.change import group_of
from tests.node_changes.clients import is_live


def ready_nodes(record):
    return [node["Name"] for node in record["cluster"]["nodes"] if node["Status"] == "ready"]


def live_groups(record):
    """The live allocations before the change, by group."""
    groups = defaultdict(list)
    for one in filter(is_live, record["cluster"]["allocations"]):
        if one["NodeName"] in ready_nodes(record):
            groups[group_of(one)].append(one)
    return groups


def is_leaving(record, allocation):
    return allocation["NodeName"] in record["drain"] + record["lose"]


def displaced(record):
    """The same, of the groups that have an allocation on the nodes."""
    return {
        name: allocations
        for name, allocations in live_groups(record).items()
        if any(is_leaving(record, one) for one in allocations)
    }


def ends_short(record, run, allocations):
    """Whether the group of these allocations ends with fewer than it had.

    Canaries that are promoted meanwhile, by `auto_promote`, are not counted on top of the rest.
    A system or sysbatch group is short only if it is missing from a node that stays.
    """
    name = group_of(allocations[0])
    if allocations[0]["JobType"] not in PER_NODE:
        canaries = sum((one["DeploymentStatus"] or {}).get("Canary", False) for one in allocations)
        had = len(allocations) - (canaries if name in run["promoted"] else 0)
        return run["after"].get(name, 0) < had
    draining = [node["Name"] for node in record["cluster"]["nodes"] if node["DrainStrategy"]]
    staying = {one["NodeName"] for one in allocations if not is_leaving(record, one)}
    at_end = {node for group, node, _ in run["at_end"] if group == name}
    return bool(staying - at_end - set(draining))


def short_groups(record, run):
    """The types of the displaced and the evicted groups that end short, by name."""
    touched = {*displaced(record), *run["evicted"].values()}
    return {
        name: allocations[0]["JobType"]
        for name, allocations in live_groups(record).items()
        if name in touched and ends_short(record, run, allocations)
    }


def is_deploying(record, allocation):
    """Whether the deployment of the allocation's job goes on while the nodes leave.

    A pause does not hold a system job back, once something evaluates it.
    """
    going = ("running", "paused") if allocation["JobType"] == "system" else ("running",)
    return any(
        (one["Namespace"], one["JobID"]) == (allocation["Namespace"], allocation["JobID"])
        and one["Status"] in going
        for job in record["jobs"]
        if (one := job["deployment"])
    )


def competes(record, allocations):
    """Whether other groups want room while this one ends short, or fills a system job's gap."""
    name, had = group_of(allocations[0]), {one["NodeName"] for one in allocations}
    has_rivals = any(
        other != name and theirs[0]["JobType"] not in PER_NODE
        for other, theirs in displaced(record).items()
    )
    if allocations[0]["JobType"] in PER_NODE:
        places = [node for run in record["runs"] for one, node, _ in run["at_end"] if one == name]
        return has_rivals and not had.issuperset(places)
    return has_rivals and any(ends_short(record, run, allocations) for run in record["runs"])


def chance_has_a_part(record, allocations):
    """Whether another run could give other counts for the group of these allocations."""
    is_evicted = any(group_of(allocations[0]) in run["evicted"].values() for run in record["runs"])
    return is_evicted or is_deploying(record, allocations[0]) or competes(record, allocations)


def may_be_chance(record):
    """Whether the runs so far give reason to think that another could end otherwise."""
    return any(run["evicted"] for run in record["runs"]) or any(
        chance_has_a_part(record, allocations) for allocations in displaced(record).values()
    )
