"""What the judge reads of a cluster before the submission. It shares nothing with meshplan."""

from tests.histories.fates import is_alive
from tests.lab.nomad_lab import NomadError
from tests.lab.playing import holding_room, is_of
from tests.placements.neighbours import free_room, use


def every_allocation(lab):
    return lab.http("GET", "/v1/allocations?namespace=*&task_states=false")


def survey(lab, job):
    blocked = lab.http("GET", "/v1/evaluations?namespace=*&status=blocked")
    return {
        "marks": marks(every_allocation(lab)),
        "nodes": [lab.http("GET", f"/v1/node/{one['ID']}") for one in lab.http("GET", "/v1/nodes")],
        "allocations": holding_room(lab),
        "scheduler": lab.http("GET", "/v1/operator/scheduler/configuration")["SchedulerConfig"],
        "jobs": lab.http("GET", "/v1/jobs?namespace=*"),
        "others_wait": not all(is_of(job, one) for one in blocked),
    }


def outline(case, cluster):
    """The cluster before the submission, for whoever looks into a disagreement."""
    for node in sorted(cluster["nodes"], key=lambda node: node["Name"]):
        here = [one for one in cluster["allocations"] if one["NodeID"] == node["ID"]]
        state = "draining" if node["Drain"] else node["SchedulingEligibility"]
        free = free_room(case, node, here)
        yield f"{node['Name']}: {node['Status']}, {state}, {free} of {case['scarce']} free"
        for one in sorted(here, key=lambda one: one["Name"]):
            health = one["DeploymentStatus"] or {}
            yield (
                f"  {one['ID'][:8]} {one['Namespace']}/{one['Name']} v{one['JobVersion']}"
                f" {use(one)[case['scarce']]} {one['DesiredStatus']}/{one['ClientStatus']}"
                f" healthy={health.get('Healthy')} canary={health.get('Canary')}"
            )
    for event, arguments in case["events"]:
        yield f"{event} { {name: value for name, value in arguments.items() if name != 'text'} }"


def nomads_plan(lab, job, cluster):
    """What `nomad job plan` says. It may also list as evicted what is stopping already."""
    try:
        plan = lab.plan(job)
    except NomadError as error:
        return {"error": str(error)}
    alive = {one["ID"] for one in cluster["allocations"] if is_alive(one)}
    evicted = (plan["Annotations"] or {}).get("PreemptedAllocs") or ()
    return {
        "unplaced": sorted(plan["FailedTGAllocs"] or ()),
        "warnings": plan["Warnings"],
        "evicts": [one["ID"] for one in evicted if one["ID"] in alive],
    }


def marks(allocations):
    return {one["ID"]: one["ModifyIndex"] for one in allocations}
