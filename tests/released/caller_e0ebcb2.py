"""A user's program, written for the Python client of e0ebcb2. Prints where that client is."""

import asyncio
import sys
from pathlib import Path

import meshplan
from meshplan import TLS, AsyncClient, Client, InvalidInputError, MeshplanError, ServiceError
from meshplan.v1 import audit_pb2, plan_pb2
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Cluster, JobInput, Masking, Target
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan.v1.report_pb2 import RenderOptions, Suppression

ADDRESS = sys.argv[1]
KEYS = TLS(ca="keys/ca", cert="keys/client", key="keys/client.key", server_name="meshplan.test")
CONNECTION = {"tls": KEYS, "token": "a-token", "timeout": 60, "retries": 2}
COMMON = {"target": Target(nomad_version="1.9.7"), "masking": Masking(), "timeout": 60}
PLANNING = COMMON | {"cluster": Cluster(), "show_secrets": False}
OLD, NEW = meshplan.load_job("old.nomad.hcl"), meshplan.load_job("port.nomad.hcl")
STALE = "stale-upstream-address"


def saved(name):
    return Path(f"replies/{name}.json").read_text()


def failure(call, *arguments):
    try:
        call(*arguments)
    except MeshplanError as error:
        return error
    raise AssertionError("the call succeeded")


def use(client):
    typed = client.parse_job(OLD, **COMMON).job
    assert client.call("ParseJob", ParseJobRequest(job=OLD), timeout=60).job.id == "web"

    plan = client.plan_update(typed, NEW, render=RenderOptions(format=1), **PLANNING)
    [group] = plan.groups
    assert (group.action, group.needs) == (plan_pb2.ACTION_IN_PLACE, plan_pb2.ACTION_REPLACE)
    assert STALE in [one.code for one in plan.findings]
    assert STALE in plan.rendered
    quiet = [Suppression(code=STALE, reason="known")]
    assert client.plan_update(OLD, NEW, suppressions=quiet, preserve_counts=True).suppressed

    listed = client.list_registrations(OLD, **PLANNING).registrations
    assert "web-sidecar-proxy" in [one.name for one in listed]
    assert client.diff_registrations(OLD, NEW, preserve_counts=False, **PLANNING).changes
    audit = client.audit_registrations(
        [JobInput(file={"name": "web.json", "text": saved("nomad/job.web")})],
        cluster=Cluster(
            allocations_json=saved("nomad/allocations"), nodes_json=saved("nomad/nodes")
        ),
        consul=audit_pb2.ConsulState(services_json=saved("consul/agent.services"), node_name="n1"),
        scope=audit_pb2.ALLOCATION_SCOPE_ALL,
        nomad_address="",
        show_secrets=False,
        **COMMON,
    )
    assert audit.verdict == audit_pb2.AUDIT_VERDICT_DRIFTED
    files = [FleetFile(current=OLD, desired=NEW)]
    *_, last = client.plan_fleet(files, options=FleetOptions(), timeout=60)
    assert last.summary.changed == 1

    reading = client.load_job(
        "system.nomad.hcl",
        variables={"image": "from-a-variable"},
        variable_files=["image.vars.hcl"],
        environment={},
        working_directory=".",
        may_read=[],
    )
    stored = client.parse_job(reading).nomad_json
    assert "marker-motd" in stored
    assert "from-a-variable" in stored

    error = failure(client.plan_update, OLD, meshplan.load_job("broken.nomad.hcl"))
    assert isinstance(error, InvalidInputError)
    assert (error.diagnostics[0].code, error.omitted) == ("unknown-field", 0)


async def use_with_asyncio():
    async with AsyncClient(ADDRESS, **CONNECTION) as client:
        plan = await client.plan_update(await client.load_job("old.nomad.hcl"), NEW)
        assert STALE in [one.code for one in plan.findings]
        replies = [one async for one in client.plan_fleet([FleetFile(desired=NEW)])]
        assert replies[-1].summary.added == 1


with Client(ADDRESS, **CONNECTION) as trusted:
    use(trusted)
with Client(ADDRESS, tls=KEYS) as anonymous:
    refusal = failure(anonymous.parse_job, OLD)
    assert isinstance(refusal, ServiceError)
    assert refusal.code == "UNAUTHENTICATED"
asyncio.run(use_with_asyncio())
print(Path(meshplan.__file__).parents[1])
