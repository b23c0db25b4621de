"""Builds a stored job with a past: its versions, allocations, nodes and deployment."""

import json

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from tests.support import group, parse, plan

NOW = 1_800_000_000  # seconds
SECOND = 10**9


def shop(image=1, *, tag="a", kind="service", count=3, inside="", job=""):
    counted = f"count = {count}" if kind in ("service", "batch") else ""
    return f"""
job "shop" {{
  type = "{kind}"
  {job}
  group "web" {{
    {counted}
    {inside}
    service {{
      name = "web"
      provider = "nomad"
      tags = ["{tag}"]
    }}
    task "app" {{
      driver = "docker"
      config {{ image = "app:{image}" }}
    }}
  }}
}}
"""


def stored(text, version):
    return json.loads(parse(text).nomad_json) | {"Status": "running", "Version": version}


def allocation(index, version=0, node="n1", status="running", **fields):
    return {
        "ID": f"v{version}-{index}-{node}",
        "Name": f"shop.web[{index}]",
        "JobID": "shop",
        "JobVersion": version,
        "TaskGroup": "web",
        "NodeID": node,
        "ClientStatus": status,
        "DesiredStatus": "run",
        "DeploymentStatus": {"Healthy": True},
    } | fields


def failed(index, version=0, *, ago, **fields):
    return allocation(index, version, status="failed", ModifyTime=(NOW - ago) * SECOND, **fields)


def node(name, **fields):
    return {
        "ID": name,
        "Name": name,
        "Datacenter": "dc1",
        "Status": "ready",
        "SchedulingEligibility": "eligible",
        "Attributes": {
            "nomad.version": "1.11.3",
            "kernel.name": "linux",
            "cpu.arch": "amd64",
            "nomad.service_discovery": "true",
        },
        "Meta": {},
        "Drivers": {"docker": {"Detected": True, "Healthy": True}},
    } | fields


def deployment(version, status="running", canaries=(), promoted=False):
    state = {"DesiredCanaries": len(canaries), "PlacedCanaries": canaries, "Promoted": promoted}
    return {"ID": "d1", "JobVersion": version, "Status": status, "TaskGroups": {"web": state}}


def history(versions, allocations, *, nodes=(), latest=None, withheld=()):
    """The current job and its cluster. `versions` are files, from version 0 to the current."""
    jobs = [stored(text, number) for number, text in enumerate(versions)]
    cluster = Cluster(
        allocations_json=json.dumps(allocations),
        nodes_json=json.dumps(nodes),
        versions_json=json.dumps([job for job in jobs if job["Version"] not in withheld]),
        deployment_json=json.dumps(latest),
        now={"seconds": NOW},
    )
    return json.dumps(jobs[-1]), cluster


def submit(desired, versions, allocations, *, nodes=(), latest=None, withheld=(), **fields):
    current, cluster = history(versions, allocations, nodes=nodes, latest=latest, withheld=withheld)
    return plan(current, desired, cluster=cluster, **fields)


def fates(reply):
    """By ID, as words such as "replaced later: tasks-changed"."""
    told = {}
    for one in group(reply, "web").allocations:
        fate = pb.Fate.Name(one.fate).removeprefix("FATE_").lower()
        later = " later" * (one.fate != pb.FATE_UNTOUCHED and not one.first_pass)
        told |= dict.fromkeys(one.ids, f"{fate}{later}: {one.reason}")
    return told


def first_pass(reply):
    counts = group(reply, "web").first_pass
    return {field.name: value for field, value in counts.ListFields() if field.name != "ignore"}


def alarms(reply):
    return [one.code for one in reply.findings if one.severity > 1]
