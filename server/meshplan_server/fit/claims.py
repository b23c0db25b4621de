"""Works out a group's claims on its sticky host volume, which no reply that is read lists.

Each allocation claims the volume on its node, and the claim outlasts it.
"""

from meshplan_server.fit.room import NodeRoom
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.group_version import GroupVersion


def claims_of(
    update: JobUpdate, group: GroupUpdate, rooms: dict[str, NodeRoom]
) -> frozenset[NodeRoom] | None:
    """The nodes on which the group has claimed its sticky volume, if its allocations show that.

    They do not if one has left a node, since an operator may have deleted that claim since.
    """

    def sticky_in(side: GroupVersion | None) -> set[tuple[str, str]]:
        volumes = side.group.volumes.values() if side else ()
        return {(side.group.name, one.source) for one in volumes if side and one.sticky}

    if not (own := sticky_in(group.new)):
        return None
    sides = (side for one in update.of_every_version for side in (one.old, one.new))
    is_only_one = len(own.union(*map(sticky_in, sides))) == 1
    if not (is_only_one and update.target.has(Trait.SUCCESSOR_TAKES_THE_STICKY_CLAIM)):
        return None
    claimed = {
        member.node_id
        for version in group.versions
        for cohort in (version.cohorts if sticky_in(version.old) else ())
        for member in cohort.members
        if member.is_live
    }
    every = update.history.allocations.get(group.name, ())
    if not update.history.is_given or any(
        not a.is_live and a.node_id not in claimed for a in every
    ):
        return None
    return frozenset(rooms[node_id] for node_id in claimed if node_id in rooms)
