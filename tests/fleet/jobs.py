"""Small jobs for the mesh, and a shorthand for planning fleets of them."""

from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.plan_service_pb2 import PlanFleetRequest, PlanFleetResponse
from meshplan_server.fleet import plan_fleet
from tests.support import job_input

TASK = 'task "app" {\n  driver = "docker"\n  config {\n    image = "app:1"\n  }\n}'


def job(name, *services, top="", group="", task=TASK):
    body = "\n".join(['network {\n  mode = "bridge"\n}', group, *services, task])
    return f'job "{name}" {{\n{top}\ngroup "main" {{\n{body}\n}}\n}}\n'


def service(name, connect=""):
    block = f"connect {{\n{connect}\n}}" if connect else ""
    return f'service {{\n  name = "{name}"\n  port = "8080"\n{block}\n}}'


def meshed(name, *calls, settings=""):
    upstreams = "".join(
        f'upstreams {{\n  destination_name = "{call}"\n  local_bind_port = {9000 + index}\n'
        f"{settings}\n}}\n"
        for index, call in enumerate(calls)
    )
    return service(name, f"sidecar_service {{\nproxy {{\n{upstreams}}}\n}}")


def terminating(*names, name="egress"):
    linked = "".join(f'service {{\n  name = "{one}"\n}}\n' for one in names)
    return service(name, f"gateway {{\nterminating {{\n{linked}}}\n}}")


def ingress(behind, port=8080):
    listener = f'listener {{\n  port = {port}\n  service {{\n    name = "{behind}"\n  }}\n}}'
    return service("edge", f"gateway {{\ningress {{\n{listener}\n}}\n}}")


API = job("api", meshed("api"))
WEB = job("web", meshed("web", "api"))


def requests(before, after, **options):
    """Each side maps file names to texts."""
    yield PlanFleetRequest(options=FleetOptions(**options))
    for name in before | after:
        old, new = job_input(before.get(name), f"old/{name}"), job_input(after.get(name), name)
        yield PlanFleetRequest(file=FleetFile(current=old, desired=new))


def merged(replies):
    whole = PlanFleetResponse()
    for reply in replies:
        whole.MergeFrom(reply)
    return whole


def fleet(before, after, **options):
    return merged(plan_fleet(requests(before, after, **options)))
