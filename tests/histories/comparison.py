"""Plans the last edit of each recorded history, and lists where meshplan and Nomad disagree.

    .venv/bin/python -m tests.histories.comparison FILE [--show ID ...]

It compares the scheduler's first pass: each allocation's fate, and each group's counts. It needs
no lab, and exits with 1 if there is a disagreement.
"""

from tests.histories import fates
from tests.histories.generator import PER_NODE
from tests.lab import judging

WRONG_FATE = "a wrong fate"
NO_FATE = "no fate for an allocation that is alive"
WRONG_COUNT = "a wrong count"
UNKNOWN = "meshplan cannot tell"
NO_CHANCE = "put down to chance, with no equals to choose from"


def plan(record):
    return judging.plan_groups(record, now=record["now"])


def groups_left_to_chance(record):
    """The groups of which meshplan says that Nomad picks at random."""
    reply = judging.plan_of(record, now=record["now"])
    drawn = {group.name for group in reply.groups for one in group.allocations if one.by_chance}
    return drawn | {one.group for one in reply.assumptions if one.code == "canaries-come-first"}


def _word(entry):
    return entry["fate"].removeprefix("FATE_").lower()


def _in_first_pass(entry):
    return _word(entry) if entry.get("first_pass") else fates.UNTOUCHED


def can_be_dealt(told, truths):
    """Whether each allocation can be given one of the fates, so that all are true."""
    return not told or any(
        can_be_dealt(told[:n] + told[n + 1 :], truths[1:])
        for n, word in enumerate(told)
        if word in truths[0] and word not in told[:n]
    )


def _count_faults(record, name, counts):
    """Nomad calls the replacement of a dead allocation an update; here either word will do."""
    real = fates.counts_between(record["cluster"], record["touched"]).get(name, {})
    for keys in (("place", "destructive"), ("canary",), ("in_place",)):
        told, done = (sum(side.get(key, 0) for key in keys) for side in (counts, real))
        if told != done:
            yield f"{'+'.join(keys)} too {'high' if told > done else 'low'}"
    # Nomad also counts as stopped the dead ones that it marks so.
    stopped = {one["ID"] for one in record["touched"] if one["DesiredStatus"] != "run"}
    most = sum(
        one["ID"] in stopped and one["DesiredStatus"] == "run"
        for one in record["cluster"]["allocations"]
        if one["TaskGroup"] == name
    )
    if not real.get("stop", 0) <= (told := counts.get("stop", 0)) <= most:
        yield f"stop too {'high' if told > most else 'low'}"


def _judge_group(record, name, group, tally):
    cluster, kind = record["cluster"], record["type"]
    entries = {one: entry for entry in group.get("allocations", []) for one in entry["ids"]}
    if group.get("action") == "ACTION_UNKNOWN" or "unknown" in map(_word, entries.values()):
        yield UNKNOWN, kind
        return
    unplaced = "unplaced" in record["first_pass"].get(name, {})
    if unplaced and kind not in PER_NODE:  # what a failed placement leaves is a question of fit
        tally["groups passed over: no node fits"] += 1
        return
    truths, drawn = fates.true_words(cluster, record["touched"]), []
    for one in cluster["allocations"]:
        if one["TaskGroup"] != name or one["ID"] not in truths:
            continue
        entry, truth = entries.get(one["ID"], {}), truths[one["ID"]]
        about = f"{kind}, {one['ClientStatus']}: Nomad {'/'.join(sorted(truth))}"
        if entry.get("by_chance"):
            drawn.append(one["ID"])
        elif not entry and fates.is_alive(one) and not one["NextAllocation"]:
            yield NO_FATE, about
        elif (told := _in_first_pass(entry)) not in truth:
            yield WRONG_FATE, f"{about}, meshplan {told} ({entry.get('reason', 'left out')})"
        else:
            tally[f"allocations rightly {told}"] += 1
    if drawn and not fates.could_be_chance(cluster, name):
        yield NO_CHANCE, kind
    if name in record["varying"]:
        tally["groups passed over: Nomad's own plans differ, as meshplan says they may"] += 1
        return
    told = sorted(_in_first_pass(entries[one]) for one in drawn)
    if can_be_dealt(told, [truths[one] for one in drawn]):
        tally["allocations right but for the draw"] += len(drawn)
    else:
        yield WRONG_FATE, f"{kind}: among those drawn by chance"
    for fault in () if unplaced else _count_faults(record, name, group.get("first_pass", {})):
        yield WRONG_COUNT, f"{kind}: {fault}"


def _judge(record, groups, tally):
    if record["rejected"]:
        tally["cases passed over: the server rejects its scheduler's plan"] += 1
        return
    allocated = {one["TaskGroup"] for one in record["cluster"]["allocations"]}
    for name in sorted({*groups, *record["first_pass"], *allocated}):
        tally["groups"] += 1
        yield from _judge_group(record, name, groups.get(name, {}), tally)


def compare(records, plan=plan):
    return judging.Score(records, plan, _judge)


def describe(record):
    cluster, groups = record["cluster"], plan(record)
    truths = fates.true_words(cluster, record["touched"])
    told = {
        one: " ".join(
            f"{key}={value}" for key, value in entry.items() if key not in ("ids", "note")
        )
        for group in groups.values()
        for entry in group.get("allocations", [])
        for one in entry["ids"]
    }
    deployment = cluster["deployment"] or {}
    lines = [
        f"# {record['id']}: {' '.join(record['steps'])}; then {record['edit']}\n{record['after']}",
        f"version {cluster['job']['Version']}, deployment of {deployment.get('JobVersion')}"
        f" {deployment.get('Status')}: {deployment.get('TaskGroups')}",
    ]
    lines += [
        f"{node['Name']} {node['Datacenter']} {node['Meta']['rack']} {node['Status']}"
        f" {'draining' if node['Drain'] else node['SchedulingEligibility']}"
        for node in cluster["nodes"]
    ]
    for one in sorted(cluster["allocations"], key=lambda one: (one["Name"], one["CreateIndex"])):
        health = one["DeploymentStatus"] or {}
        lines.append(
            f"{one['ID'][:8]} {one['Name']} v{one['JobVersion']} {one['NodeName']}"
            f" {one['DesiredStatus']}/{one['ClientStatus']} healthy={health.get('Healthy')}"
            f"{' canary' * bool(health.get('Canary'))} next={one['NextAllocation'][:8]}"
            f" | Nomad: {'/'.join(sorted(truths.get(one['ID'], '-')))} | {told.get(one['ID'], '-')}"
        )
    lines.append(f"Nomad:    {record['first_pass']}")
    lines.append(f"meshplan: { {name: one.get('first_pass') for name, one in groups.items()} }")
    return "\n".join(lines)


if __name__ == "__main__":
    judging.main(__doc__, compare, describe)
