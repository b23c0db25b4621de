"""What a drain that is under way asks of a service job's rollout.

A drain marks a few allocations to migrate at a time, and only while enough of the group is healthy.
So one that the rollout leaves on a draining node needs room elsewhere all the same.
"""

from meshplan_server.fit.work import GroupWork, JobWork, Running

STILL_TO_MIGRATE = (
    "a drain that is under way has yet to move some of the job's allocations, and they need room"
    " too; Nomad stops each one whether or not its successor fits"
)


def once_drained(job: JobWork) -> JobWork | None:
    """The work if the drains move all that they have left, or None if that is nothing.

    A drain leaves batch work to finish, and places no system allocation elsewhere.
    """
    if job.job.type != "service":
        return None
    groups = tuple(map(_moved, job.groups))
    is_same = all(new is old for new, old in zip(groups, job.groups, strict=True))
    return None if is_same else job._replace(groups=groups)


def _moved(work: GroupWork) -> GroupWork:
    staying = (*work.current, *(one for one in work.outdated if one.in_place))
    moving, canaries = (list(filter(_is_draining, one)) for one in (staying, work.placed_canaries))
    if not (moving or canaries):
        return work
    gone = {one.id for one in (*moving, *canaries)}

    def rest(running: tuple[Running, ...]) -> tuple[Running, ...]:
        return tuple(one for one in running if one.id not in gone)

    return work._replace(
        outdated=rest(work.outdated),
        current=rest(work.current),
        placed_canaries=rest(work.placed_canaries),
        surplus=(*work.surplus, *moving, *canaries),
        missing=tuple(sorted((*work.missing, *(one.number for one in moving)))),
    )


def _is_draining(running: Running) -> bool:
    return bool(running.room and running.room.node.availability == "draining")
