"""A Nomad server that has ACLs on, and the policies that the manual gives for it."""

import json
import re
import urllib.error
import urllib.request
from pathlib import Path

from tests.lab import tools
from tests.lab.nomad_lab import Lab, NomadError
from tests.lab.polling import DIRECT
from tests.lab.shell import Shell

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "live-cluster.md").read_text()
POLICIES = dict(re.findall(r"```hcl\n# (\S+)\.hcl\n(.*?)```", MANUAL, re.DOTALL))
POLICIES["nomad-plan"] = (ROOT / "deploy" / "read-only.policy.hcl").read_text()

# This closes the lab's consul block and leaves one open, for the lab's own closing brace.
SERVER_SETTINGS = """
  service_identity {
    aud = ["consul.io"]
    ttl = "2h"
  }
  task_identity {
    aud  = ["consul.io"]
    ttl  = "3h"
    file = true
  }
}
region = "eu"
acl {
  enabled = true
"""


def call(method, url, headers, body=None):
    data = None if body is None else json.dumps(body).encode()
    with DIRECT.open(urllib.request.Request(url, data, headers, method=method)) as reply:
        return json.loads(reply.read() or "null")


class SecuredLab(Lab):
    """In region "eu", with ACLs and default Consul and Vault identities."""

    def __init__(self, consul_settings=""):
        super().__init__(tools.NOMAD, nodes=0, consul_config=consul_settings + SERVER_SETTINGS)
        self.root_token = ""

    def http(self, method, path, body=None):
        try:
            if not self.root_token:
                self.root_token = call("POST", f"{self.address}/v1/acl/bootstrap", {})["SecretID"]
            return call(method, self.address + path, {"X-Nomad-Token": self.root_token}, body)
        except urllib.error.HTTPError as error:
            raise NomadError(error.read().decode()) from None

    def rpc(self, method, body):
        return super().rpc(method, {"Region": "eu", **body})

    def token(self, name, rules):
        self.http("POST", f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules})
        request = {"Type": "client", "Policies": [name]}
        return self.http("POST", "/v1/acl/token", request)["SecretID"]

    def shell(self, rules=None, name="reader"):
        token = self.token(name, rules) if rules else self.root_token
        return Shell(NOMAD_ADDR=self.address, NOMAD_TOKEN=token)
