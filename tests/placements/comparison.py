"""Plans each recorded rollout against its cluster, and lists where meshplan and Nomad disagree.

    .venv/bin/python -m tests.placements.comparison FILE [--show ID ...]

It needs no lab, and exits with 1 if there is a disagreement.
"""

from google.protobuf.json_format import MessageToDict

from meshplan import InvalidInputError
from tests.histories.comparison import can_be_dealt
from tests.histories.fates import IN_PLACE, REPLACED, STOPPED, UNTOUCHED
from tests.lab import judging
from tests.placements import replies
from tests.placements.outcomes import LEAVES_NODES, MISLEADING_CLASS, PICKS_NODES

FITS, BLOCKS, DEPENDS = (f"FIT_VERDICT_{word}" for word in ("FITS", "BLOCKS", "DEPENDS"))
WRONG_FITS = "FITS for a rollout that blocks"
WRONG_BLOCKS = "BLOCKS for a rollout that finishes"
TOO_SURE = "a verdict for a rollout that ended both ways"
WRONG_REACH = "a wrong number reached"
WRONG_OLD = "a wrong number of old allocations left running"
NO_REASON = "BLOCKS with no reason"
WRONG_FATE = "a wrong fate"
NO_FATE = "no fate for an allocation that is alive"
WRONG_EVICTION = "a certain eviction that does not happen"
MISSED_EVICTION = "an eviction that was not named"
NEEDLESS_EVICTION = "a warning of eviction where none can happen"
SILENT = "silence where Nomad warns, refuses or places nothing"
WRONG_REFUSAL = "an error for a job that Nomad takes"
TOO_UNSURE = "DEPENDS or no verdict too often"
MOST_UNSURE = 0.15

GROUPS, UNSURE = "groups", "groups with DEPENDS or no verdict"
UNKNOWN, UNKNOWN_FATES = "unknown", "allocations whose fate is unknown"
_LOUD = ("SEVERITY_WARNING", "SEVERITY_ERROR")
# Only these findings count as having said so. Any other warning is about something else.
_SAYS_REFUSED = {"not-in-cluster", "namespace-forbids", "jobs-rejected"}
_SAYS_UNPLACED = {
    "rollout-blocks",
    "rollout-may-block",
    "launch-never-placed",
    "scheduling-paused",
}
_SAYS_EVICTED = {"preempts-other-jobs"}
# The warnings that Nomad gives of how the cases' jobs are written, and the finding for each.
_REMARKS = {
    "max parallel count is greater": "nomad-warns",
    "Memory oversubscription is not enabled": "memory-max-ignored",
}


def plan(record, rendered=False):
    """meshplan's live plan as JSON, or its refusal of the job."""
    try:
        reply = replies.plan_from(record["replies"], record["after"], rendered=rendered)
    except InvalidInputError as error:
        return {"refused": str(error)}
    return MessageToDict(reply, preserving_proto_field_name=True)


def _warns(reply, codes, group=None, severities=_LOUD):
    return any(
        one["code"] in codes
        and one["severity"] in severities
        and (group is None or one.get("group", group) == group)
        for one in reply.get("findings", ())
    )


def _refuses(reply):
    """For a job that does not change, and so need not be submitted, a warning will do."""
    severities = ["SEVERITY_ERROR"] if reply.get("job_changes") else _LOUD
    return "refused" in reply or _warns(reply, _SAYS_REFUSED, severities=severities)


def _says_unplaced(reply, group=None):
    """Room may be free by the time of a launch, so for a launch information will do."""
    may_wait = _warns(reply, {"launch-may-wait"}, group, (*_LOUD, "SEVERITY_INFO"))
    return may_wait or _warns(reply, _SAYS_UNPLACED, group)


def _fits(reply):
    return {one["name"]: one.get("fit", {}) for one in reply.get("groups", ())}


def _verdicts(record, reply, tally):
    fits = {name: _fits(reply).get(name, {}) for name in record["outcome"]}
    unsure = {name for name, fit in fits.items() if fit.get("verdict") not in (FITS, BLOCKS)}
    tally[GROUPS] += len(fits)
    tally[UNSURE] += len(unsure)
    if record["depends"] == "must":
        if not unsure:
            yield TOO_SURE, ""
        return
    for name, end in record["outcome"].items():
        fit, is_exact = fits[name], record["depends"] == "no"
        if name in unsure:
            continue
        if fit["verdict"] != (BLOCKS if end["blocked"] else FITS):
            yield WRONG_FITS if end["blocked"] else WRONG_BLOCKS, ""
        elif is_exact and fit.get("reached", 0) != end["placed"]:
            yield WRONG_REACH, ""
        elif is_exact and fit.get("old_running", 0) != end["old_running"]:
            yield WRONG_OLD, ""
        elif end["blocked"] and not fit.get("reasons"):
            yield NO_REASON, ""
        else:
            tally["groups that rightly block" if end["blocked"] else "groups that rightly fit"] += 1


def _word(entry):
    """A successor is a successor, whether the update or a drain asks for it first."""
    word = entry["fate"].removeprefix("FATE_").lower()
    return REPLACED if word in ("migrated", "rescheduled") else word


def _fates(record, reply, tally):
    """A fate is what the rollout is to do, so one that blocks may leave some fates undone."""
    is_blocked = any(end["blocked"] for end in record["outcome"].values())
    # Where Nomad picks the nodes of a system job, a successor may start on another one.
    may_move = PICKS_NODES in record["chance"]
    for group in reply.get("groups", ()):
        entries = {one: entry for entry in group.get("allocations", ()) for one in entry["ids"]}
        told_by_chance, true_by_chance = [], []
        for one, fate in record["fates"].items():
            if fate["group"] != group["name"]:
                continue
            true, entry = set(fate["true"]), entries.get(one)
            if is_blocked and true & {UNTOUCHED, STOPPED}:
                true |= {REPLACED, STOPPED}
            if is_blocked and UNTOUCHED in true and group.get("fit", {}).get("verdict") == DEPENDS:
                true.add(IN_PLACE)  # Nomad may reject its own plan for a node, with these in it
            if {MISLEADING_CLASS, LEAVES_NODES} & set(record["chance"]):
                true.add(UNKNOWN)  # only here can the fates differ by more than a draw
            tally[UNKNOWN_FATES] += bool(entry) and _word(entry) == UNKNOWN
            if not entry:
                yield NO_FATE, ""
            elif entry.get("by_chance"):
                told_by_chance.append(_word(entry))
                true_by_chance.append(true | {REPLACED} if may_move and STOPPED in true else true)
            elif _word(entry) in true:
                tally["allocations with the right fate"] += _word(entry) != UNKNOWN
            else:
                reason = entry.get("reason", "no reason")
                yield WRONG_FATE, f"Nomad {fate['true'][0]}, meshplan {_word(entry)} ({reason})"
        if can_be_dealt(told_by_chance, true_by_chance):
            known = sum(word != UNKNOWN for word in told_by_chance)
            tally["allocations with the right fates but for the draw"] += known
        else:
            yield WRONG_FATE, "among those drawn by chance"


def _evictions(record, reply, tally):
    named = [one for fit in _fits(reply).values() for one in fit.get("evictions", ())]
    certain = {one["allocation_id"] for one in named if one.get("certain")}
    possible, real = {one["allocation_id"] for one in named}, set(record["evicted"])
    # Nomad's own plan is one more draw, so what it evicts can be evicted too.
    seen, is_warned = (
        real | set(record["nomad_plan"].get("evicts", ())),
        _warns(reply, _SAYS_EVICTED),
    )
    says_evicts = any(
        one["code"] in _SAYS_EVICTED and "may evict" not in one["message"]
        for one in reply.get("findings", ())
    )
    if certain - real or (says_evicts and not real):
        yield WRONG_EVICTION, ""
    if seen - possible:
        yield MISSED_EVICTION, ""
    elif seen and not is_warned:
        yield SILENT, "an eviction"
    tally["evictions rightly called certain"] += len(certain & real)
    tally["evictions rightly called possible"] += len((possible - certain) & real)
    if is_warned and not seen:
        # Chance decides whom a lone group evicts, but not whether it must.
        if set(record["chance"]) <= {"preemption"}:
            yield NEEDLESS_EVICTION, ""
        else:
            tally["warnings of an eviction that is left to chance, and did not happen"] += 1


def _nomads_plan(record, reply, tally):
    nomads = record["nomad_plan"]
    for name in nomads.get("unplaced", ()):
        if _says_unplaced(reply, name):
            tally["groups of which both plans warn"] += 1
        elif record["outcome"][name]["blocked"]:
            yield SILENT, "a failed placement"
        else:
            tally["groups of which only Nomad's plan warns, and which finish"] += 1
    for name, end in record["outcome"].items():
        if end["blocked"] and name not in nomads.get("unplaced", ()):
            warned = "only meshplan's" if _says_unplaced(reply, name) else "neither"
            tally[f"groups that block, of which {warned} plan warns"] += 1
    if nomads.get("error") and not _says_unplaced(reply):
        yield SILENT, "Nomad's plan fails"
    codes = {one["code"] for key in ("findings", "preexisting") for one in reply.get(key, ())}
    for line in nomads.get("warnings", "").splitlines():
        if line.strip().startswith("* ") and not line.endswith(":"):  # the rest are headings
            words = next((words for words in _REMARKS if words in line), line.strip())
            if _REMARKS.get(words) in codes:
                tally["remarks of Nomad's plan that meshplan makes too"] += 1
            else:
                yield SILENT, words


def _faults(record, reply, tally):
    if "refused" in record:
        if _refuses(reply):
            tally["jobs rightly refused"] += 1
        else:
            yield SILENT, "a refusal"
    elif "never_scheduled" in record:
        if FITS in [fit.get("verdict") for fit in _fits(reply).values()]:
            yield WRONG_FITS, record["never_scheduled"]
        elif not (_refuses(reply) or _says_unplaced(reply)):
            yield SILENT, record["never_scheduled"]
        else:
            tally["jobs rightly said never to be scheduled"] += 1
    elif _refuses(reply):
        yield WRONG_REFUSAL, reply.get("refused", "")
    else:
        for part in (_verdicts, _fates, _evictions, _nomads_plan):
            yield from part(record, reply, tally)


def _judge(record, reply, tally):
    about = record["title"].rpartition(", short of")[0]
    for kind, words in _faults(record, reply, tally):
        yield kind, f"{words}: {about}" if words else about


def compare(records, plan=plan):
    score = judging.Score(records, plan, _judge)
    unsure, groups = score.tally[UNSURE], score.tally[GROUPS]
    if unsure > MOST_UNSURE * groups:
        score.disagreements[TOO_UNSURE][f"{unsure} of {groups} groups"].append("all")
    return score


def _allocation(one, record, told):
    health = one["DeploymentStatus"] or {}
    notes = [f"{one['DesiredStatus']}/{one['ClientStatus']}"]
    notes += ["canary"] if health.get("Canary") else []
    notes += ["EVICTED"] if one["ID"] in record["evicted"] else []
    if fate := record["fates"].get(one["ID"]):
        notes.append(f"| Nomad: {'/'.join(fate['true'])} | meshplan: {told.get(one['ID'])}")
    name = f"{one['Namespace']}/{one['Name']} v{one['JobVersion']}"
    return f"  {one['ID'][:8]} {one['NodeName']} {name} {' '.join(notes)}"


def describe(record):
    reply = plan(record, rendered=True)
    lines = [f"# {record['id']}: {record['title']}; chance: {record.get('chance')}"]
    lines += [record["after"], *record["before_it"], reply.get("rendered") or reply["refused"]]
    lines.append(f"Nomad's plan: {record['nomad_plan']}")
    if "outcome" not in record:
        return "\n".join([*lines, record.get("refused") or record["never_scheduled"]])
    told = {
        one: f"{_word(entry)} ({entry.get('reason')}) by_chance={'by_chance' in entry}"
        for group in reply.get("groups", ())
        for entry in group.get("allocations", ())
        for one in entry["ids"]
    }
    lines.append("The allocations at the end, the oldest first:")
    in_order = sorted(record["at_end"], key=lambda one: one["CreateIndex"])
    lines += [_allocation(one, record, told) for one in in_order]
    for name, end in record["outcome"].items():
        lines += [f"{name}\n  Nomad:    {end}", f"  meshplan: {_fits(reply).get(name)}"]
    return "\n".join(lines)


if __name__ == "__main__":
    judging.main(__doc__, compare, describe)
