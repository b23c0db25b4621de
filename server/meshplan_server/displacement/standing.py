"""Where each group of a running job stands, whichever nodes may leave."""

from __future__ import annotations

from functools import cached_property

from google.protobuf.duration_pb2 import Duration

from meshplan.v1.plan_pb2 import FATE_REPLACED, FATE_UNKNOWN, FATE_UNTOUCHED
from meshplan_server.admission import AdmittedJob
from meshplan_server.callers.model import Site
from meshplan_server.callers.sites import key_of
from meshplan_server.cluster import Allocation, ClusterState, timing
from meshplan_server.cluster.history import GroupDeployment, History
from meshplan_server.cluster.volumes import source_of
from meshplan_server.fit.room import NodeRoom, rooms_of
from meshplan_server.fit.work import Running
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import node_reconciler, reconciler
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.fates import STAYING, Situation
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.plan.job_update import as_it_stands
from meshplan_server.plan.reasons import Reason
from meshplan_server.schema import durations


class StandingJob:
    def __init__(self, admitted: AdmittedJob, cluster: ClusterState) -> None:
        self.job, self.target, self.cluster = admitted.job, admitted.target, cluster
        self.history, self.rooms = History(admitted, cluster), rooms_of(cluster, admitted.target)
        self.groups = [StandingGroup(self, one) for one in as_it_stands(self.history)]

    @cached_property
    def attached(self) -> dict[str, set[str]]:
        """The CSI volumes that the job's allocations use, by node ID."""
        found: dict[str, set[str]] = {}
        for group in self.groups:
            volumes = [one for one in group.side.group.volumes.values() if one.type == "csi"]
            for allocation in group.live if volumes else ():
                sources = (source_of(volume, allocation.index) for volume in volumes)
                found.setdefault(allocation.node_id, set()).update(sources)
        return found

    @cached_property
    def promotes_itself(self) -> bool:
        """Whether the job's canaries are promoted without an operator, once all are healthy."""
        waiting = [group for group in self.groups if group.has_canaries]
        return bool(waiting) and all(
            group.side.group.update.auto_promote and not group.is_halted for group in waiting
        )


class StandingGroup:
    """A group as the next evaluation of its job would find it."""

    def __init__(self, job: StandingJob, situation: Situation) -> None:
        assert situation.new
        self.job, self.name, self.side = job, situation.name, situation.new
        # A replay of several jobs tells groups apart by this.
        self.unique_name = f"{job.job.namespace}\0{job.job.id}\0{self.name}"
        self.count = situation.population.wanted
        self.live = [one for one in job.history.allocations.get(self.name, ()) if one.is_live]
        self.is_on_every_node = runs_on_every_node(job.job)
        fates = (node_reconciler if self.is_on_every_node else reconciler).decide(situation)
        deployment = situation.controlling_deployment
        state = (deployment and deployment.groups.get(self.name)) or GroupDeployment()
        is_paused = bool(deployment and deployment.is_paused and not self.is_on_every_node)
        self.is_halted = is_paused or bool(deployment and deployment.has_failed)

        wanted = [one for one in fates.live if one.fate in STAYING]
        in_touch = [one for one in wanted if not one.condition.host.is_out_of_touch]
        # The allocations that would go on running if no node left.
        self.kept = _members(in_touch)
        if self.is_on_every_node:  # here the reconciler also stops what is on a draining node
            self.kept = _members(
                [one for one in fates.live if not one.condition.host.is_out_of_touch]
            )
        outdated = [one for one in in_touch if one.fate == FATE_REPLACED]
        self.outdated = {one.id for one in _members(outdated)}
        self.has_unknown_version = bool(fates.meeting(FATE_UNKNOWN))
        starts_canaries = bool(outdated and self.side.group.update.canary and not state.promoted)
        # Whether canaries run beside the old allocations, or are about to.
        self.has_canaries = not self.is_on_every_node and (
            state.awaits_promotion or starts_canaries
        )
        self.canaries = state.canaries if self.has_canaries else frozenset()
        self.canaries_placed = fates.progress.canaries

        ended = [one for one in fates.meeting(FATE_UNTOUCHED) if not one.condition.is_live]
        silent = _members([one for one in wanted if one.condition.host.is_out_of_touch])
        waiting = [one for one in silent if not one.next_allocation]
        given_up = 0 if self.replaces_the_silent else len(waiting)
        later = total(one for one in ended if one.reason is Reason.RESCHEDULE_NOT_DUE)
        # How many of the places in its count are held by allocations that get no successor.
        self.held = given_up + total(filter(self._holds_its_place, ended))
        # How many successors it is owed already. A deployment holds none of them back.
        self.owed = fates.progress.urgent + fates.progress.migrating + later + len(waiting)
        self.owed -= given_up + fates.progress.urgent_canaries
        self.is_queued = fates.place > 0

        # By version and index, the nodes that have room for one more now; see `demands.py`.
        self.open_rooms: dict[object, tuple[NodeRoom, ...]] = {}

    def _holds_its_place(self, ended: Cohort) -> bool:
        if ended.reason is Reason.ENDED:
            return self.job.job.type == "batch"
        is_extra = self.has_canaries and ended.condition.canary
        return ended.reason is not Reason.RESCHEDULE_NOT_DUE and not is_extra

    def is_heard(self, allocation: Allocation) -> bool:
        """Whether its node is up. Nomad leaves sysbatch work on a node that is down as running."""
        node = self.job.cluster.nodes.get(allocation.node_id)
        return not (node and node.is_out_of_touch)

    @property
    def site(self) -> Site:
        return Site(key_of(self.job.job), self.name, b"", b"")

    @property
    def is_moving(self) -> bool:
        """Whether it may take or give up room, although none of its nodes leaves."""
        return bool(self.owed or self.rolls_on or self.waits_for_room)

    @property
    def waits_for_room(self) -> bool:
        """Batch work that is short may be so because nothing is to evaluate it again."""
        return self.is_queued and self.job.job.type in ("service", "system")

    @property
    def rolls_on(self) -> bool:
        is_held_back = self.is_halted or (self.has_canaries and not self.job.promotes_itself)
        return bool(self.outdated) and not is_held_back

    @property
    def is_held_by_migrate(self) -> bool:
        """Whether it is too short already for a drain to move any of it."""
        return len(self.kept) <= self.count - self.side.group.migrate.max_parallel

    @property
    def replaces_the_silent(self) -> bool:
        """Whether an allocation on a lost node gets a successor in the end."""
        overruled = self.job.target.has(Trait.EXPIRY_OVERRULES_REPLACE)
        return overruled or timing.is_replaced_when_silent(self.side.group)

    @property
    def stop_on_client_after(self) -> Duration | None:
        """The setting in either spelling, if it is on."""
        group = self.side.group
        waits = (group.disconnect.stop_on_client_after, group.stop_after_client_disconnect)
        return next(filter(durations.nanoseconds, waits), None)

    @property
    def misses_its_turn(self) -> bool:
        """Whether a deployment keeps what is lost from being replaced.

        While canaries wait, or the deployment is halted, Nomad places a successor only in the pass
        that finds its allocation lost. `stop_on_client_after` puts it off until a later one.
        """
        return self.stop_on_client_after is not None and (self.has_canaries or self.is_halted)

    @cached_property
    def successors_side(self) -> GroupVersion:
        """The version that successors run. Until canaries are promoted, that is the old one."""
        history = self.job.history
        olds = (one for one in self.live if self.has_canaries and one.id not in self.canaries)
        version = max(filter(None, (history.version_of(one) for one in olds)), default=0)
        stable = history.job(version) if self.has_canaries else None
        is_earlier = stable is not None and stable is not history.current
        return groups_of(stable).get(self.name, self.side) if is_earlier else self.side

    @cached_property
    def on_nodes(self) -> dict[str, Running]:
        """Each of its live allocations as a replay knows it, by its ID."""
        found = {}
        for one in self.live:
            room = self.job.rooms.get(one.node_id)
            usage = room.usages.get(one.id) if room and one.id in self.outdated else None
            running = Running(one.id, one.index, room)
            found[one.id] = running._replace(usage=usage) if usage else running
        return found


def _members(cohorts: list[Cohort]) -> list[Allocation]:
    return [member for cohort in cohorts for member in cohort.members]
