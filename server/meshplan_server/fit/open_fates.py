"""Finds the allocations whose fates Nomad leaves to chance, in a way that no draw can show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from meshplan.v1.plan_pb2 import FATE_IN_PLACE, FATE_REPLACED
from meshplan_server.cluster.node_classes import classes_of
from meshplan_server.cluster.qualification import Qualification
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.cohorts import Cohort
from meshplan_server.plan.reasons import BY_ITS_NODE, Reason


def open_fates(
    update: JobUpdate, group: GroupUpdate, outcomes: Iterable[GroupFit]
) -> dict[str, Reason]:
    """By allocation ID, why its fate cannot be told. `outcomes` are those of all the groups."""
    found = dict.fromkeys(_judged_by_a_peer(update, group), Reason.CLASS_DECIDES)
    held_back = group.allocs.because(Reason.NO_NEW_DEPLOYMENT)
    # A node that lacks room leaves a blocked evaluation, and each that wakes takes another batch.
    if held_back and any(one.reached < one.wanted or one.waits for one in outcomes):
        found |= {one.id: Reason.MAY_BE_WOKEN for cohort in held_back for one in cohort.members}
    return found


def _judged_by_a_peer(update: JobUpdate, group: GroupUpdate) -> Iterator[str]:
    """The IDs of the allocations for whose nodes another node of the computed class may answer.

    A pass tries the updates in place first, so only their nodes answer for them. The successor of a
    system job's allocation is tried later, when any node of the class may have answered.
    """
    nodes, per_node = update.cluster.nodes, runs_on_every_node(update.job)
    if not (group.new and classes_of(nodes).mixed):
        return
    rules = Qualification(update.cluster, update.job, group.new.at, update.target)
    by_class: dict[object, dict[str, Cohort]] = defaultdict(dict)
    for cohort in group.allocs.live:
        is_tried = cohort.fate == FATE_IN_PLACE or cohort.reason in BY_ITS_NODE
        for one in (
            cohort.members if is_tried or (per_node and cohort.fate == FATE_REPLACED) else ()
        ):
            if (node := nodes.get(one.node_id)) and rules.is_left_to_its_class(node):
                by_class[node.computed_class][one.id] = cohort
    for tried in by_class.values():
        differ = len({bool(cohort.condition.host.unmet) for cohort in tried.values()}) > 1
        if differ or (per_node and any(one.fate != FATE_IN_PLACE for one in tried.values())):
            yield from tried
