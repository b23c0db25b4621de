"""Small jobs to vary, and ways to read what the planner says of them."""

import json

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from tests import support

TASK = {"Name": "app", "Driver": "docker"}


def hcl(job="", group="", task=""):
    """The three insertions are on lines 2, 4 and 7 if each is one line long."""
    return f"""job "shop" {{
  {job}
  group "web" {{
    {group}
    task "app" {{
      driver = "docker"
      {task}
    }}
  }}
}}
"""


def api_json(job=(), group=(), task=()):
    groups = [{"Name": "web", "Tasks": [TASK | dict(task)], **dict(group)}]
    return json.dumps({"ID": "shop", "TaskGroups": groups, **dict(job)}, indent=1)


def sidecar(inside="", beside=""):
    """What goes into a group for a Connect service."""
    return f"""network {{ mode = "bridge" }}
    service {{
      name = "web"
      port = "8080"
      connect {{
        sidecar_service {{
          {inside}
        }}
        {beside}
      }}
    }}"""


def errors(reply):
    return [one for one in reply.diagnostics if one.severity == SEVERITY_ERROR]


def as_stored(job, version=""):
    """The JSON that a server would hold, as a dict."""
    reply = support.parse(job, version)
    assert not errors(reply)
    return json.loads(reply.nomad_json) | {"Status": "running"}


def action(current, desired, version=""):
    """Of the group "web". Either side may be a dict of JSON."""
    sides = (json.dumps(side) if isinstance(side, dict) else side for side in (current, desired))
    return support.group(support.plan(*sides, version=version), "web").action
