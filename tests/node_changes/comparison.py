"""Plans each recorded drain or loss, and lists where meshplan and Nomad disagree.

    .venv/bin/python -m tests.node_changes.comparison FILE [--show ID ...]

It needs no lab, and exits with 1 if there is a disagreement.
"""

import json

from google.protobuf.json_format import MessageToDict, ParseDict

from meshplan.v1.nodes_pb2 import PlanNodesRequest
from meshplan_server.drains import plan_nodes
from tests.lab import judging
from tests.node_changes import outcomes
from tests.node_changes.change import group_name, group_of

FITS, BLOCKS, DEPENDS = (f"FIT_VERDICT_{word}" for word in ("FITS", "BLOCKS", "DEPENDS"))
UNKNOWN = "FIT_VERDICT_UNSPECIFIED"
WRONG_LIST = "a wrong list of groups or allocations"
WRONG_FITS = "FITS for a group that ends short"
WRONG_BLOCKS = "BLOCKS for a group that ends whole"
NO_VERDICT = "no verdict, and no reason"
NO_REASON = "BLOCKS with no reason"
WRONG_COUNT = "a wrong count"
WRONG_WAIT = "wrong about the wait for the deadline"
NOT_EVICTED = "a certain eviction that does not happen"
NOT_NAMED = "an eviction that was not named"
FALSE_ERROR = "an error, though no service group ends short"
NO_WARNING = "no warning, though a service group ends short"
WRONG_CONCLUSION = "a conclusion that does not follow from the verdicts"
WRONG_LOSS = "lose_any is wrong about the node that was lost"
UNLIKE_ALONE = "lose_any differs from the plan for that node alone"
TOO_UNSURE = "DEPENDS too often"
MOST_DEPENDS = 0.15
STALLS = "drains that last until the deadline, though no group holds them"
LESS_SURE = "groups of which only lose_any is unsure"
SHORTER = "groups that block, and that rivals leave shorter than the worst end found"
EXCUSED = "answers that are worse than any run, where chance has a part"


def _as_json(replies):
    return {f"{name}_json": json.dumps(reply) for name, reply in replies.items()}


def request_of(record, **change):
    now = {"now": record["now"]}
    jobs = [
        {
            "job": {"file": {"name": "job.json", "text": json.dumps(replies["job"])}},
            "cluster": now | _as_json({name: replies[name] for name in replies if name != "job"}),
        }
        for replies in record["jobs"]
    ]
    request = {
        "jobs": jobs,
        "cluster": now | _as_json(record["cluster"]) | {"whole_cluster": True},
        "target": {"nomad_version": record["nomad"]},
    }
    return ParseDict(request | change, PlanNodesRequest())


def ask(record, **change):
    reply = plan_nodes(request_of(record, **change))
    return MessageToDict(
        reply, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def plan_change(record):
    return ask(record, **{name: record[name] for name in ("drain", "lose", "ignore_system")})


def plan(record):
    """The plan of the change. If that is the loss of one node, also the plan for `lose_any`."""
    plans = {"change": plan_change(record)}
    if len(record["lose"]) == 1 and not record["drain"]:
        plans["any"] = ask(record, lose_any=True)
    return plans


def _name(group):
    return group_name(group["job"]["namespace"], group["job"]["id"], group["name"])


def _is_service(group):
    return group["job"]["type"] == "service"


class _Judge:
    """Holds one reply to the runs of one record. Its methods yield the disagreements."""

    def __init__(self, record, reply, tally):
        self._record, self._runs, self._reply, self._tally = record, record["runs"], reply, tally
        self._change = "+".join(how for how in ("drain", "lose") if record[how])
        self._wait_is_open = False  # chance may decide whether some group holds the drain

    def groups(self):
        displaced, listed = outcomes.displaced(self._record), self._reply["groups"]
        if sorted(map(_name, listed)) != sorted(displaced):
            yield WRONG_LIST, self._change
        for group in listed:
            if allocations := displaced.get(_name(group)):
                about = f"{self._change}, {allocations[0]['JobType']}"
                for kind, words in self._group(group, allocations):
                    yield kind, f"{about}{words and ': '}{words}"

    def _group(self, group, allocations):
        record, kind = self._record, self._record["kind"]
        leaving = [one["ID"] for one in allocations if outcomes.is_leaving(record, one)]
        if sorted(group["allocation_ids"]) != sorted(leaving):
            yield WRONG_LIST, "allocation_ids"
        if group["running_before"] != sum(one["ClientStatus"] == "running" for one in allocations):
            yield WRONG_COUNT, "running_before"
        ends = {outcomes.ends_short(record, run, allocations) for run in self._runs}
        self._tally.update(["groups", f"groups on {kind} clusters"])
        if group["verdict"] == DEPENDS or (group["verdict"] == UNKNOWN and group["reasons"]):
            self._wait_is_open = True
            self._tally["groups with no verdict, counted as DEPENDS"] += group["verdict"] == UNKNOWN
            self._tally.update(["groups with DEPENDS", f"groups with DEPENDS on {kind} clusters"])
            self._tally["groups with DEPENDS that ended both ways"] += len(ends) > 1
        elif group["verdict"] not in (FITS, BLOCKS):
            yield NO_VERDICT, ""
        elif ends != {blocks := group["verdict"] == BLOCKS}:
            yield WRONG_BLOCKS if blocks else WRONG_FITS, "in some runs" if len(ends) > 1 else ""
        else:
            self._tally["groups that rightly block" if blocks else "groups that rightly fit"] += 1
            if blocks and not group["reasons"]:
                yield NO_REASON, ""
            yield from self._worst_end(group, allocations)

    def _worst_end(self, group, allocations):
        """No run may be worse than the reply. All may be better only where chance has a part."""
        name, runs = _name(group), self._runs
        measures = {  # for each, what was said and what was seen, where less is worse
            "running_after": (group["running_after"], {r["after"].get(name, 0) for r in runs}),
            "fewest_running": (group["fewest_running"], {r["fewest"].get(name, 0) for r in runs}),
            "waits_because": (not group["waits_because"], {name not in r["holders"] for r in runs}),
        }
        varies = any(len(seen) > 1 for _, seen in measures.values())
        may_be_evicted = any(one["ID"] in self._named_victims() for one in allocations)
        has_chance = (
            varies or may_be_evicted or outcomes.chance_has_a_part(self._record, allocations)
        )
        # The search for a worse end stops once it is plain that the group blocks.
        is_outbid = group["verdict"] == BLOCKS and outcomes.competes(self._record, allocations)
        for field, (said, seen) in measures.items():
            kind = WRONG_WAIT if field == "waits_because" else WRONG_COUNT
            if said > min(seen) and is_outbid and kind == WRONG_COUNT:
                self._tally[SHORTER] += field == "running_after"
            elif said > min(seen):
                yield kind, f"{field} is too hopeful"
            elif said < min(seen) and not has_chance:
                yield kind, f"{field} is too grave"
            elif said < min(seen):
                self._tally[EXCUSED] += 1
                self._wait_is_open |= kind == WRONG_WAIT

    def wait(self):
        """Nomad can overlook that a node is empty, by a race that no state foretells."""
        said, waited = self._reply["waits_for_deadline"], any(run["holders"] for run in self._runs)
        self._tally[STALLS] += any(run["waits"] and not run["holders"] for run in self._runs)
        if said != any(group["waits_because"] for group in self._reply["groups"]):
            yield WRONG_WAIT, "waits_for_deadline does not follow from the groups"
        elif said != waited and not self._wait_is_open:
            yield WRONG_WAIT, f"waits_for_deadline is {said}"
        self._tally["drains that rightly wait"] += said and waited

    def _named_victims(self, certain=False):
        named = (one for group in self._reply["groups"] for one in group["evictions"])
        return {one["allocation_id"] for one in named if one["certain"] or not certain}

    def evictions(self):
        """An allocation that is placed during the change and then evicted has no ID to be named."""
        known = {one["ID"] for one in self._record["cluster"]["allocations"]}
        evicted = [known & set(run["evicted"]) for run in self._runs]
        certain, possible = self._named_victims(certain=True), self._named_victims()
        real = set.union(*evicted)
        if certain - set.intersection(*evicted):
            yield NOT_EVICTED, self._change
        if real - possible:
            yield NOT_NAMED, self._change
        self._tally["evictions that are named and happen"] += len(possible & real)
        self._tally["evictions that are named as possible and are not seen"] += len(possible - real)

    def _service_ends_short(self):
        """For each run, whether some service group does."""
        return ["service" in outcomes.short_groups(self._record, r).values() for r in self._runs]

    def conclusion(self):
        reply, short = self._reply, self._service_ends_short()
        findings = [one["finding"] for one in reply["findings"]]
        errors = [one["code"] for one in findings if one["severity"] == "SEVERITY_ERROR"]
        warns = any(one["severity"] == "SEVERITY_WARNING" for one in findings)
        blocks = any(_is_service(one) and one["verdict"] == BLOCKS for one in reply["groups"])
        if errors and not all(short):
            yield FALSE_ERROR, errors[0]
        if any(short) and not (errors or warns):
            yield NO_WARNING, self._change
        if reply["conclusion"] != ("CONCLUSION_FAIL" if errors or blocks else "CONCLUSION_PASS"):
            yield WRONG_CONCLUSION, reply["conclusion"]
        self._tally["cases that rightly fail"] += bool(errors) and all(short)

    def lose_any(self, reply):
        losses = {loss["node"]["name"]: loss for loss in reply["losses"]}
        loss = losses.get(self._record["lose"][0], {"verdict": FITS, "groups": []})
        verdict, short = loss["verdict"], self._service_ends_short()
        if verdict != DEPENDS and set(short) != {verdict == BLOCKS}:
            yield WRONG_LOSS, verdict
        if reply["nodes_tried"] != len(outcomes.ready_nodes(self._record)):
            yield UNLIKE_ALONE, "nodes_tried"
        # It searches less far, and so may be unsure where the plan for that node alone is sure.
        at_risk = {_name(one): one for one in loss["groups"]}
        for alone in filter(_is_service, self._reply["groups"]):
            said = at_risk.pop(_name(alone), alone | {"verdict": FITS})
            if DEPENDS in (said["verdict"], alone["verdict"]):
                self._tally[LESS_SURE] += alone["verdict"] != DEPENDS
            elif any(said[field] != alone[field] for field in ("verdict", "running_after")):
                yield UNLIKE_ALONE, "a group's end"
        if at_risk:
            yield UNLIKE_ALONE, "a group that is not on the node"
        self._tally["cases in which lose_any is compared"] += 1


def _judge(record, plans, tally):
    judge = _Judge(record, plans["change"], tally)
    found = [*judge.groups(), *judge.wait(), *judge.evictions(), *judge.conclusion()]
    return found + list(judge.lose_any(plans["any"]) if "any" in plans else ())


def compare(records, plan=plan, most_depends=MOST_DEPENDS):
    score = judging.Score(records, plan, _judge)
    unsure, groups = score.tally["groups with DEPENDS"], score.tally["groups"]
    if unsure > most_depends * groups:
        score.disagreements[TOO_UNSURE][f"{unsure} of {groups} groups"].append("all")
    return score


def _describe_nodes(record):
    for node in sorted(record["cluster"]["nodes"], key=lambda node: node["Name"]):
        room = node["NodeResources"]
        state = "draining" if node["DrainStrategy"] else node["SchedulingEligibility"]
        state += f", {node['Status']}"
        yield (
            f"{node['Name']} ({state}, {node['Datacenter']}, {node['NodePool']}):"
            f" {room['Cpu']['CpuShares']} MHz, {room['Memory']['MemoryMB']} MB"
        )
        for one in record["cluster"]["allocations"]:
            if one["NodeID"] == node["ID"]:
                tasks = one["AllocatedResources"]["Tasks"].values()
                health = one["DeploymentStatus"] or {}
                yield (
                    f"    {one['ID'][:8]} {one['Name']}@{one['Namespace']} v{one['JobVersion']}"
                    f" {sum(task['Cpu']['CpuShares'] for task in tasks)} MHz"
                    f" {sum(task['Memory']['MemoryMB'] for task in tasks)} MB,"
                    f" {one['DesiredStatus']}, {one['ClientStatus']},"
                    f" healthy: {health.get('Healthy')}{', canary' if health.get('Canary') else ''}"
                )


def describe(record):
    reply = plan_change(record)
    listed = {_name(one): one for one in reply["groups"]}
    title = f"# {record['id']}: drain {record['drain']}, lose {record['lose']}"
    lines = [f"{title}; {', '.join(record['features'])}", *_describe_nodes(record)]
    for name, allocations in outcomes.displaced(record).items():
        lines.append(f"{name}, which had {len(allocations)}")
        for run in record["runs"]:
            places = sorted(f"{node} v{v}" for group, node, v in run["at_end"] if group == name)
            fewest, after = run["fewest"].get(name, 0), run["after"].get(name, 0)
            lines.append(
                f"  Nomad:    fewest {fewest}, after {after}"
                f"{', holds the drain' if name in run['holders'] else ''}: {', '.join(places)}"
            )
        if one := listed.get(name):
            lines.append(
                f"  meshplan: fewest {one['fewest_running']}, after {one['running_after']},"
                f" {one['verdict']} {one['reasons']} {one['waits_because']}"
            )
    groups = {one["ID"]: group_of(one) for one in record["cluster"]["allocations"]}
    lines += [f"Nomad evicts {run['evicted']}" for run in record["runs"] if run["evicted"]]
    for one in (one for group in reply["groups"] for one in group["evictions"]):
        verb = "evicts" if one["certain"] else "may evict"
        lines.append(f"meshplan {verb} {one['allocation_id']} {groups.get(one['allocation_id'])}")
    findings = [one["finding"] for one in reply["findings"]]
    return "\n".join([*lines, *(f"{one['severity']} {one['message']}" for one in findings)])


if __name__ == "__main__":
    judging.main(__doc__, compare, describe)
