"""A set of tags, with the services that carry them: as job files, and as registrations."""

import json
from dataclasses import dataclass, field
from itertools import groupby

from tests.lab.consul_stand_in import SIDECAR
from tests.lab.route_lab import Instance

# Stands in every name. Many sets share one Traefik, which gets each set's number in its place.
# meshplan gets nothing in its place.
OWN = "§"
PORT, SIDECAR_PORT = 8080, 21000

_GROUP = """
  group "%(group)s" {
    count = %(count)d
    network {
      mode = "bridge"
      port "http" { to = %(port)d }
    }
    service {
      name         = "%(name)s"
      provider     = "%(provider)s"
      port         = "http"
      address_mode = "alloc"
      tags         = %(tags)s
      %(connect)s
    }
    task "app" {
      driver = "docker"
      config { image = "app:1" }
    }
  }
"""
_CONNECT = """connect {
        sidecar_service { tags = %s }
      }"""


@dataclass
class Service:
    """A group with one service."""

    name: str
    job: str
    tags: list[str] = field(default_factory=list)
    provider: str = "consul"
    count: int = 1
    sidecar: list[str] | None = None  # its own tags, if the service has a sidecar
    is_hidden: bool = False  # Traefik sees it, and meshplan is not shown its job

    @property
    def all_tags(self):
        return self.tags + (self.sidecar or [])

    def filled_in(self, tags, index):
        """The tags as a Nomad client registers them. It leaves an unknown variable as text."""
        values = {"JOB_NAME": self.job, "ALLOC_INDEX": index, "PORT_http": PORT}
        for name, value in values.items():
            tags = [tag.replace(f"${{NOMAD_{name}}}", str(value)) for tag in tags]
        return tags

    def instances(self, mark, addresses):
        """One for each allocation, with `mark` in every name."""

        def instance(name, tags, index, port):
            marked = tuple(tag.replace(OWN, mark) for tag in self.filled_in(tags, index))
            return Instance(name.replace(OWN, mark), marked, next(addresses), port, self.provider)

        for index in range(self.count):
            own = instance(self.name, self.tags, index, PORT)
            if self.sidecar is not None:
                sidecar = instance(self.name + SIDECAR, self.sidecar, index, SIDECAR_PORT)
                own = own._replace(sidecar=sidecar)
            yield own


def _hcl_list(tags):
    return json.dumps(tags, ensure_ascii=False, indent=8).replace("${", "$${").replace("%{", "%%{")


def _group(service, number):
    connect = "" if service.sidecar is None else _CONNECT % _hcl_list(service.sidecar)
    own = {"group": f"group-{number}", "port": PORT, "tags": _hcl_list(service.tags)}
    return _GROUP % (vars(service) | own | {"connect": connect})


def job_files(services):
    """The text of each job that meshplan is shown, by the name of its file."""
    shown = sorted((one for one in services if not one.is_hidden), key=lambda one: one.job)
    files = {}
    for job, members in groupby(shown, key=lambda one: one.job.replace(OWN, "")):
        groups = "".join(_group(one, number) for number, one in enumerate(members))
        files[f"{job}.nomad.hcl"] = f'job "{job}" {{{groups}}}\n'.replace(OWN, "")
    return files
