"""A user's program, written for what 947506d added to the Python client. Prints where that is."""

import asyncio
import sys
from pathlib import Path

import meshplan
from meshplan import AsyncClient, Client, Planner
from meshplan.v1 import (
    RUNBOOK_STEP_KIND_SUBMIT,
    Cluster,
    ConsulKnowledge,
    ConsulState,
    Submission,
    Suppression,
)

PLAIN_ADDRESS = sys.argv[2]
QUIET = [Suppression(code="upstream-cut", reason="known")]


def use(client):
    old, new = client.load_job("old.nomad.hcl"), client.load_job("count.nomad.hcl")
    assert client.parse_job(old, suppressions=QUIET).job.id == "web"
    plan = client.plan_update(
        old,
        new,
        submission=Submission(check_index=7, file="count.nomad.hcl"),
        consul=ConsulKnowledge(outside_services=["db"]),
    )
    assert RUNBOOK_STEP_KIND_SUBMIT in [step.kind for step in plan.runbook]
    audit = client.audit_registrations(
        [],
        cluster=Cluster(allocations_json="[]"),
        consul=ConsulState(),
        nomad_services_json="[]",
        suppressions=QUIET,
    )
    assert not audit.drifts
    [explanation] = client.explain_finding("rollout-blocks", timeout=60).explanations
    assert explanation.code == "rollout-blocks"
    assert "1.9.7" in client.get_version(timeout=60).measured_nomad_versions


async def use_with_asyncio():
    async with AsyncClient(PLAIN_ADDRESS, token="a-token") as client:
        assert len((await client.explain_finding()).explanations) > 80
        assert (await client.get_version()).version


with Client(PLAIN_ADDRESS, token="a-token") as remote, Planner() as local:
    use(remote)
    use(local)
asyncio.run(use_with_asyncio())
print(Path(meshplan.__file__).parents[1])
