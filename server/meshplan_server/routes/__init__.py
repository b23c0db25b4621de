"""Follows the routes that load balancers build from tags through each step of a change.

Only this module is loaded for jobs that have no such tags.
"""

from meshplan.v1.job_pb2 import Job
from meshplan.v1.service_pb2 import Service
from meshplan_server import balancers


def has_route_tags(service: Service) -> bool:
    lists = service.tags, service.canary_tags, service.connect.sidecar_service.tags
    return any(balancers.may_read(tags) for tags in lists if tags)


def is_routed(job: Job) -> bool:
    of_groups = [service for group in job.groups for service in group.services]
    of_tasks = [one for group in job.groups for task in group.tasks for one in task.services]
    return any(map(has_route_tags, of_groups + of_tasks))
