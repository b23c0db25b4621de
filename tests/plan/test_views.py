"""A field that is declared to be read through a view must reach one."""

import pytest

from meshplan.options.v1.options_pb2 import READ_THROUGH_VIEW
from meshplan.v1 import Cluster, Job, Target
from meshplan_server import jobspec
from meshplan_server.admission import admit
from meshplan_server.cluster import ClusterState
from meshplan_server.nomad import checks
from meshplan_server.nomad.target import Target as FullTarget
from meshplan_server.nomad.versions import NEWEST
from meshplan_server.plan import reconcile
from meshplan_server.plan.analysis import analyse
from meshplan_server.registrations.placement import Placement
from meshplan_server.registrations.services import workload_services
from meshplan_server.schema import Kind, block_of, values
from meshplan_server.schema.paths import ROOT
from tests.plan.test_declarations import paths
from tests.support import job_input

CHECKS = """
check {
  type = "http"
  path = "/"
  interval = "10s"
  timeout = "2s"
  check_restart { limit = 3 }
}
check {
  type = "grpc"
  interval = "10s"
  timeout = "2s"
}
check {
  type = "script"
  task = "app"
  command = "true"
  interval = "10s"
  timeout = "2s"
}
"""
SERVICE = f'name = "web"\nport = "http"\n{CHECKS}'
GATEWAYS = [
    'ingress {\n listener {\n port = 80\n service { name = "web" }\n }\n}',
    'terminating {\n service { name = "db" }\n}',
    "mesh {}",
]
SIDECAR = """sidecar_service {
  proxy {
    upstreams {
      destination_name = "db"
      local_bind_port = 5432
    }
  }
}"""
CONNECTS = [SIDECAR, *(f"gateway {{\n{kind}\n}}" for kind in GATEWAYS)]
TEXT = """job "shop" {
  group "web" {
    network {
      mode = "bridge"
      port "http" { to = 8080 }
    }
    service {
      SERVICE
      connect {
        CONNECT
      }
    }
    task "app" {
      driver = "docker"
      resources {
        network {
          port "old" { static = 81 }
        }
      }
      service {
        SERVICE
      }
      template {
        data = "a"
        destination = "local/a"
      }
    }
  }
}""".replace("SERVICE", SERVICE)
TARGET = FullTarget(Target(nomad_version=str(NEWEST), enterprise=True))
JOBS = [jobspec.read(job_input(TEXT.replace("CONNECT", connect))).job for connect in CONNECTS]
# Edits that mean something only with one value.
WORDS = {"Service.provider": "nomad", "Port.reserved": False, "Task.kind": "connect-native:web"}
# Nomad refuses or drops these in a task's service.
REFUSED = tuple(
    f"groups.tasks.services.{path}" for path in ("connect.", "checks.expose", "checks.task")
)
LEAVES = [
    path
    for path, field, declared in paths()
    if declared.read == READ_THROUGH_VIEW and field.kind is not Kind.BLOCK
    if not field.dropped and not path.startswith(REFUSED)
]


def blocks_at(message, names):
    """Every block at the path, which is created where the job has none."""
    if not names:
        return [message]
    field, value = block_of(message).by_name[names[0]], getattr(message, names[0])
    if field.is_single:
        value.SetInParent()
        inner = [value]
    elif field.is_list:
        inner = list(value) or [value.add()]
    else:
        inner = list(value.values()) or [value["made"]]
    return [block for one in inner for block in blocks_at(one, names[1:])]


def edit(message, name):
    field, value = block_of(message).by_name[name], getattr(message, name)
    if field.full_name in WORDS:
        setattr(message, name, WORDS[field.full_name])
    elif field.is_list:
        value.append(7 if field.kind is Kind.INT else "edited")
    elif field.kind is Kind.FREE_FORM:
        values.store(value["edited"], "edited")
    elif field.kind is Kind.STRING_LIST:
        value["edited"].values.append("edited")
    elif field.is_map:
        value["edited"] = "edited"
    elif field.kind is Kind.DURATION:
        value.seconds += 7
    else:
        others = {Kind.BOOL: lambda: not value, Kind.INT: lambda: value + 7}
        setattr(message, name, others.get(field.kind, lambda: value + "edited")())


def changes_a_view(base, path):
    *parents, leaf = path.split(".")
    before, after = Job(), Job()
    before.CopyFrom(base)
    for block in blocks_at(before, parents):
        if leaf == "reserved":  # it tells nothing of a port with no number
            block.static = block.static or 82
        elif parents[-1:] == ["check_restart"]:
            block.limit = 3
    after.CopyFrom(before)
    for block in blocks_at(after, parents):
        edit(block, leaf)
    sides = [admit(jobspec.WrittenJob(job), TARGET) for job in (before, after)]
    [group] = analyse(reconcile(*sides, ClusterState(Cluster())))
    was, now = (registered_by_a_canary(side.job) for side in sides)
    return bool(group.needs) or was != now


def registered_by_a_canary(job):
    placement = Placement(job, job.groups[0])
    placement.is_canary = True
    services = workload_services(placement, ROOT, TARGET).values()
    return [(entry.key, entry.body) for service in services for entry in service.entries]


@pytest.mark.parametrize("path", LEAVES)
def test_an_edit_changes_some_view(path):
    assert any(changes_a_view(job, path) for job in JOBS)


def test_a_field_that_no_view_reads_is_noticed(monkeypatch):
    path = "groups.services.checks.initial_status"
    assert path in LEAVES
    monkeypatch.setattr(checks, "_SENT", [one for one in checks._SENT if one[1] != "status"])
    assert not any(changes_a_view(job, path) for job in JOBS)
