"""The placements that compete with a rollout for room, though the rollout does not need them.

They are those of jobs that already wait for room, and of the job's own old version.
"""

from collections.abc import Iterator

from meshplan.v1.job_pb2 import Job
from meshplan_server.base.text import quote
from meshplan_server.cluster.history import stored_job
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.fit.layout import EACH_NODE, Layout, Limit
from meshplan_server.fit.passes import Passes
from meshplan_server.fit.placing import GroupFitter, layout_of
from meshplan_server.fit.preemption import Evictions
from meshplan_server.fit.resources import ask_of
from meshplan_server.fit.room import NodeRoom, rooms_of
from meshplan_server.fit.stopping import stopping_by_room
from meshplan_server.fit.work import GroupWork, JobWork, Running
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.schema.paths import ROOT

_MOST_QUEUED = 1000  # of one group


class Rival(GroupFitter):
    """A group that takes room wherever it may fit, and evicts nothing."""

    def __init__(self, job: JobWork, work: GroupWork, why: str) -> None:
        """`why` says to a reader how it comes to compete."""
        assert work.at
        super().__init__(job, work, work.at, Evictions(job, evictable=()))
        self.why = why

    def _limits(self) -> Iterator[Limit]:
        yield from super()._limits()
        if runs_on_every_node(self.job.job) and self.work.at:
            count = self.work.at.read(self.job.job).count
            refusal = Refusal("distinct_hosts", "it runs there already")
            yield Limit(frozenset([self.name]), EACH_NODE, count, refusal)

    def disqualification(self, room: NodeRoom, number: int) -> Refusal | None:
        refusal = super().disqualification(room, number)
        return refusal if refusal and refusal.is_certain else None

    def explained(self, layout: Layout, room: NodeRoom, refusal: Refusal) -> Refusal:
        """Its paths lead into another job than the desired one, so they are left out."""
        return super().explained(layout, room, refusal)._replace(at=None)


def downgraded_of(job: JobWork) -> list[GroupFitter]:
    why = "until the promotion, Nomad replaces what moves or fails with the old version"
    return [Rival(old, work, why) for old in job.downgraded for work in old.groups]


def waiting_for(job: JobWork, fitters: list[GroupFitter]) -> list[GroupFitter]:
    """The groups of other jobs that wait, and may take room that the rollout frees or awaits."""
    if not (job.cluster.waiting_jobs and job.is_whole):
        return []
    leaving = (old.room for work in job.groups for old in (*work.outdated, *work.surplus))
    freed = [room for room in dict.fromkeys((*leaving, *stopping_by_room(job))) if room]
    if not freed or takes_one_pass(job, fitters):
        return []
    rivals: list[GroupFitter] = []
    for position, (other, queued) in enumerate(_waiting_jobs(job)):
        if (other.namespace, other.id) != (job.job.namespace, job.job.id):
            rivals += _groups_of(_work_of(job, other, queued, position), freed)
    return rivals


def takes_one_pass(job: JobWork, fitters: list[GroupFitter]) -> bool:
    """Whether the first pass makes every placement, so that nothing can come between two."""
    first = Passes(job, fitters)
    first.play_one()
    return all(group.is_done for group in first.groups)


def _waiting_jobs(job: JobWork) -> list[tuple[Job, dict[str, int]]]:
    """They are read once for a cluster, however many jobs are replayed."""
    answers = job.cluster.answers
    if _waiting_jobs not in answers:
        read = ((stored_job(bytes(one.job), job.target), one) for one in job.cluster.waiting_jobs)
        answers[_waiting_jobs] = [(stored.job, one.queued) for stored, one in read if stored]
    found: list[tuple[Job, dict[str, int]]] = answers[_waiting_jobs]
    return found


def _work_of(job: JobWork, other: Job, queued: dict[str, int], position: int) -> JobWork:
    rooms = rooms_of(job.cluster, job.target)
    running = job.cluster.load.of_job.get((other.namespace, other.id), ())
    groups = (
        GroupWork(
            name=f"\0{position}/{group.name}",  # a layout tells groups apart by their names
            at=(at := ROOT.child("groups", index)),
            ask=ask_of(group, at, job.target),
            current=tuple(
                Running(one.id, one.index, rooms.get(one.node_id))
                for one in running
                if one.task_group == group.name
            ),
            missing=tuple(range(count := min(queued.get(group.name, 0), _MOST_QUEUED))),
            spare=count,
        )
        for index, group in enumerate(other.groups)
    )
    return JobWork(job.cluster, other, job.target, tuple(groups), True, True, {})


def _groups_of(other: JobWork, freed: list[NodeRoom]) -> Iterator[GroupFitter]:
    """The job's waiting groups, each kept to the nodes on which only room is lacking."""
    why = f"job {quote(other.job.id)} already waits for room, and takes what it can once it is free"
    for work in (one for one in other.groups if one.missing):
        rival = Rival(other, work, why)
        now = layout_of(other, [rival], {})
        now.stopping = stopping_by_room(other)
        # Where it seems to fit already, it waits for something that the replay does not know.
        rooms = [
            room
            for room in freed
            if not rival.disqualification(room, 0) and not rival.try_on(now, room, 0).usage
        ]
        if rooms:
            yield Rival(other, work._replace(rooms=rooms), why)
