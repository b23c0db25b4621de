"""Rules about the room that several jobs want at once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.callers.model import JobKey, Site
from meshplan_server.findings.mesh_words import capped, distinct, name_group, name_jobs
from meshplan_server.findings.rules import Concern, Fix, rule
from meshplan_server.fit.together import Shortage, shortages
from meshplan_server.fit.work import JobWork

_RESOURCES = {"cpu": "CPU", "node_max_allocs": "room under node_max_allocs"}


class Rollout(NamedTuple):
    """Of a job that fits alone."""

    job: JobKey
    work: JobWork
    groups: Mapping[str, Site]


@rule("no-room-together", SEVERITY_WARNING)
def no_room_together(rollouts: Sequence[Rollout]) -> Iterator[Concern]:
    """Jobs that each fit on the cluster alone run out of something if all are submitted.

    Their rollouts are replayed at once, in one order: system jobs, then every canary, then the
    rest. Another order may leave another job short, or none.
    """
    by_resource: dict[str, list[Shortage]] = defaultdict(list)
    for one in shortages([rollout.work for rollout in rollouts]):
        by_resource[_RESOURCES.get(one.resource, one.resource)].append(one)
    for resource, short in by_resource.items():
        sites = [rollouts[one.job].groups[one.group] for one in short]
        competitors = (rollouts[competitor].job for one in short for competitor in one.competitors)
        jobs = distinct([*(site.job for site in sites), *competitors])
        yield Concern(
            sites[0],
            f"{name_jobs(sorted(jobs))} each fit alone, but together they run out of {resource}",
            Fix("make room first; or submit them one at a time, and plan again after each"),
            capped(
                [
                    f"{name_group(site)} blocks in one replay: {one.reason}"
                    for site, one in zip(sites, short, strict=True)
                ]
            ),
            related_jobs=jobs[1:],
            related_sites=sites[1:],
        )
