"""Reads how a rollout ended, and says whether it could have ended otherwise."""

from collections import defaultdict

from tests.differential.observing import is_canary
from tests.histories.fates import IN_PLACE, REPLACED, STOPPED, UNTOUCHED, is_alive
from tests.histories.generator import PER_NODE
from tests.lab.playing import awaits_promotion, is_of

PICKS_NODES = "a system job with a distinct property"
LEAVES_NODES = "a system job leaves nodes"
MISLEADING_CLASS = "a misleading class"
_PREEMPTION_GAP = 10


def _reasons(failure):
    return failure and {
        "nodes_evaluated": failure["NodesEvaluated"],
        "filtered": failure["ConstraintFiltered"] or {},
        "exhausted": failure["DimensionExhausted"] or {},
    }


def _running(stored, allocations, group):
    """Those on the new version, and those on an older one."""
    mine = [one for one in allocations if one["TaskGroup"] == group and is_alive(one)]
    new = [one for one in mine if one["JobVersion"] == stored["Version"]]
    return new, [one for one in mine if one not in new]


def _keeps_its_slot(allocation):
    """A failed allocation that is not rescheduled, or not yet, leaves nothing to be placed."""
    is_last = allocation["DesiredStatus"] == "run" and not allocation["NextAllocation"]
    return is_last and allocation["ClientStatus"] == "failed"


def outcome(stored, at_end, probe, after_probe, draining=()):
    """By group. `probe` is one more pass, forced at the end, which shows what is still wanted.

    `at_end` and `after_probe` are the job's allocations, with those that have ended. `draining`
    has the IDs of the nodes that are being drained.
    """
    ends = {}
    for group in stored["TaskGroups"]:
        name, wanted = group["Name"], group["Count"]
        failure = (probe.get("FailedTGAllocs") or {}).get(name)
        new, old = _running(stored, at_end, name)
        further, _ = _running(stored, after_probe, name)
        is_nowhere = stored["Type"] in PER_NODE and not (new or old)
        if stored["Type"] in PER_NODE:  # a node that does not qualify is no failure, unless all are
            short = 1 + failure["CoalescedFailures"] if failure and failure["NodesExhausted"] else 0
            wanted = len(further) + short
            old = [one for one in old if one["NodeID"] not in draining]  # no rollout touches these
        elif not failure:
            wanted -= sum(_keeps_its_slot(one) for one in after_probe if one["TaskGroup"] == name)
        ends[name] = {
            "wanted": wanted,
            "placed": len(new),
            "old_running": len(old),
            "nodes": sorted(one["NodeName"] for one in new),
            "blocked": bool(old) or len(new) < wanted or is_nowhere,
            "another_pass_helps": len(further) > len(new),
            "reasons": _reasons(failure),
        }
    return ends


def never_promoted(stored, deployment):
    """The groups whose deployment still waits for canaries, and so cannot finish."""
    is_current = deployment and deployment["JobVersion"] == stored["Version"]
    states = deployment["TaskGroups"] if is_current and deployment["Status"] == "running" else {}
    return {name for name, state in states.items() if awaits_promotion(state)}


def fates(stored, before, at_end):
    """For each allocation that was alive: its group, and the fates that are true of it.

    One that is updated in place can meet a second fate, as when a promoted canary replaces it.
    """

    def slot(one):
        return one["Name"], one["NodeID"] if stored["Type"] in PER_NODE else None

    known, now = {one["ID"] for one in before}, {one["ID"]: one for one in at_end}
    filled = {slot(one) for one in at_end if one["ID"] not in known}
    filled |= {slot(one) for one in before if is_alive(one) and is_canary(one)}
    wanted, words = [one for one in before if one["DesiredStatus"] == "run"], {}
    for old in filter(is_alive, before):
        one = now[old["ID"]]
        if one["DesiredStatus"] == "run":
            true = []
        elif one["NextAllocation"]:
            true = [REPLACED]
        elif slot(one) not in filled:
            true = [STOPPED]
        else:  # Nomad links no canary to its predecessor, so it is unclear who succeeds whom
            has_namesake = sum(slot(other) == slot(one) for other in wanted) > 1
            true = [REPLACED, STOPPED] if has_namesake or is_canary(old) else [REPLACED]
        if one["JobVersion"] != old["JobVersion"]:
            true.insert(0, IN_PLACE)
        true = true or [UNTOUCHED]
        words[one["ID"]] = {"group": one["TaskGroup"], "true": true}
    return words


def evictions(before, at_end, own):
    """The IDs of the allocations, of those that were alive, that made way for one of `own`."""
    there, evictors = {one["ID"] for one in before if is_alive(one)}, {one["ID"] for one in own}
    return sorted(
        one["ID"]
        for one in at_end
        if one["ID"] in there and one["PreemptedByAllocation"] in evictors
    )


def _has_misleading_class(nodes):
    """Nodes of one computed class answer for each other, even in what the class leaves out."""
    kinds = defaultdict(set)
    for node in nodes:
        resources = node["NodeResources"]
        left_out = (
            sorted(name for name, driver in node["Drivers"].items() if driver["Healthy"]),
            sorted(node["HostNetworks"] or ()),
            [network["Mode"] for network in resources["Networks"]],
            [sum(one["Healthy"] for one in d["Instances"]) for d in resources["Devices"] or ()],
        )
        kinds[node["ComputedClass"]].add(repr(left_out))
    return any(len(kind) > 1 for kind in kinds.values())


def _can_preempt(stored, cluster):
    switches = {name.lower(): on for name, on in cluster["scheduler"]["PreemptionConfig"].items()}
    return switches[f"{stored['Type']}schedulerenabled"] and any(
        job["Priority"] <= stored["Priority"] - _PREEMPTION_GAP for job in cluster["jobs"]
    )


def left_to_chance(stored, cluster, case, ends):
    """Why Nomad's own choices might matter. With none of these, every rollout ends alike."""
    nodes = {one["NodeName"] for one in cluster["allocations"] if is_of(stored, one)}
    text, events = case["after"], {event for event, _ in case["events"]}
    (end, *others) = ends.values()
    causes = {
        "several groups": bool(others),
        "per_alloc volumes": "per_alloc" in text,
        "two distinct properties": text.count("distinct_property") > 1,
        PICKS_NODES: stored["Type"] in PER_NODE and "distinct_property" in text,
        "a shared port": "ignore_collision" in text,
        "several models of a device": any(
            len(node["NodeResources"]["Devices"] or ()) > 1 for node in cluster["nodes"]
        ),
        LEAVES_NODES: stored["Type"] in PER_NODE
        and (bool(end["old_running"]) or not nodes <= set(end["nodes"])),
        MISLEADING_CLASS: _has_misleading_class(cluster["nodes"]),
        "preemption": _can_preempt(stored, cluster),
        "another job waits": cluster["others_wait"],
        "a drain": "drain" in events,
        "another pass helps": any(one["another_pass_helps"] for one in ends.values()),
    }
    return [cause for cause, holds in causes.items() if holds]
