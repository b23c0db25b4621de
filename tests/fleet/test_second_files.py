"""Files that hold one job, where errors that the change does not bring are tolerated."""

from itertools import permutations

import pytest

from meshplan.v1.fleet_pb2 import FleetFile, FleetJobStatus
from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan.v1.plan_service_pb2 import PlanFleetRequest
from meshplan_server.api.methods import plan_fleet
from tests.fleet.jobs import API, merged

NEWER, OTHER = API.replace("app:1", "app:2"), API.replace("app:1", "other:1")


def request(name, old, new):
    current, desired = (
        text and JobInput(file=JobFile(name=name, text=text)) for text in (old, new)
    )
    file = FleetFile(current=current, desired=desired, tolerate_old_errors=True)
    return PlanFleetRequest(file=file)


@pytest.mark.parametrize(
    ("others", "statuses"),
    [
        ([("trial/api.hcl", None, OTHER)], {"trial/api.hcl": "ADDED"}),
        ([("mail.hcl", None, OTHER)], {"mail.hcl": "INVALID"}),
        ([("trial/api.hcl", OTHER, OTHER)], {"trial/api.hcl": "UNCHANGED"}),
        ([("old.hcl", OTHER, None), ("moved.hcl", None, OTHER)], {"moved.hcl": "UNCHANGED"}),
    ],
)
def test_a_file_that_keeps_its_job_is_planned_against_itself_in_any_order(others, statuses):
    for files in permutations([("api.hcl", API, NEWER), *others]):
        reply = merged(plan_fleet(request(*file) for file in files))
        found = {
            one.desired_file: FleetJobStatus.Name(one.status).rpartition("_")[2]
            for one in reply.jobs
        }
        assert found == {"api.hcl": "CHANGED", **statuses}, files
