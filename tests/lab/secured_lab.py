"""A Nomad server and a Consul that have ACLs on, and the policies that the manual gives them."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import ListRegistrationsRequest
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CHECK, REGISTRATION_KIND_SERVICE
from meshplan_server.api import methods
from tests.lab import tools
from tests.lab.nomad_lab import Lab
from tests.lab.polling import Api, wait_for
from tests.lab.shell import Shell
from tests.support import job_input

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "live-cluster.md").read_text()
POLICIES = dict(re.findall(r"```hcl\n# (\S+)\.hcl\n(.*?)```", MANUAL, re.DOTALL))
POLICIES |= {
    name: (ROOT / "deploy" / f"read-only.{kind}.hcl").read_text()
    for name, kind in (("nomad-plan", "policy"), ("consul", "consul"), ("vault", "vault"))
}

SERVER_SETTINGS = """
region = "eu"
acl {
  enabled                  = true
  token_min_expiration_ttl = "1s"
}
consul {
  %s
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
"""
CONSUL_URL, CONSUL_ROOT = "http://127.0.0.1:18500", "11111111-2222-3333-4444-555555555555"
consul = Api(CONSUL_URL, "X-Consul-Token", CONSUL_ROOT)


def consul_command(default_policy="deny"):
    """The command that runs a Consul which has ACLs on."""
    settings = (
        "disable_update_check = true\nlimits { http_max_conns_per_client = 2000 }\n"
        f'acl {{ enabled = true, default_policy = "{default_policy}",'
        f' tokens {{ master = "{CONSUL_ROOT}", agent = "{CONSUL_ROOT}" }} }}'
    )
    flags = ["-dev", "-node=lab-node", "-bind=127.0.0.1", "-http-port=18500", f"-hcl={settings}"]
    return [tools.CONSUL, "agent", *flags]


@contextmanager
def consul_with_acls(default_policy="deny"):
    with subprocess.Popen(consul_command(default_policy), stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for("Consul's ACLs", lambda: consul("GET", "/v1/acl/policies"))
            yield
        finally:
            agent.terminate()


def consul_token(name, rules):
    """A new token of Consul's that has this one policy."""
    policy = {"Name": name, "Rules": rules}
    wait_for("Consul's ACLs", lambda: consul("PUT", "/v1/acl/policy", policy))
    return consul("PUT", "/v1/acl/token", {"Policies": [{"Name": name}]})["SecretID"]


@contextmanager
def secured_consul():
    """Runs a Consul that has ACLs on, and gives a token with the manual's policy for audits."""
    with consul_with_acls():
        yield consul_token("audit", POLICIES["consul-audit"])


def register_in_consul(lab, job):
    """Registers what the simulated clients would for a job's allocations, but for sidecars."""
    allocations = lab.http("GET", f"/v1/allocations?namespace={job['Namespace']}&resources=true")
    request = ListRegistrationsRequest(
        job=job_input(json.dumps(lab.job(job))),
        cluster=Cluster(allocations_json=json.dumps(allocations)),
        show_secrets=True,  # The job comes from Nomad, so its tags would be masked.
    )
    for one in methods.list_registrations(request).registrations:
        if one.kind in (REGISTRATION_KIND_SERVICE, REGISTRATION_KIND_CHECK):
            path = f"/v1/agent/{one.WhichOneof('body')}/register"
            consul("PUT", path, json.loads(one.body_json))


class SecuredLab(Lab):
    """In region "eu", with ACLs and default Consul and Vault identities."""

    def __init__(self, consul_settings=""):
        super().__init__(tools.NOMAD, nodes=0, config=SERVER_SETTINGS % consul_settings)
        self.root_token = ""

    def http(self, method, path, body=None):
        if not self.root_token:
            self.root_token = super().http("POST", "/v1/acl/bootstrap")["SecretID"]
            self.headers = {"X-Nomad-Token": self.root_token}
        return super().http(method, path, body)

    def rpc(self, method, body):
        return super().rpc(method, {"Region": "eu", **body})

    def set_policy(self, name, rules):
        if self.version_info < (1, 10):  # as the read-only policy's own comment says
            rules = rules.replace(', "host-volume-read"', "")
        self.http("POST", f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules})

    def token(self, name, rules, **fields):
        """A new token that has this one policy; `fields` are as in ExpirationTTL="2s"."""
        self.set_policy(name, rules)
        request = {"Type": "client", "Policies": [name], **fields}
        return self.http("POST", "/v1/acl/token", request)["SecretID"]

    def delete_token(self, token):
        for listed in self.http("GET", "/v1/acl/tokens"):
            path = f"/v1/acl/token/{listed['AccessorID']}"
            if self.http("GET", path)["SecretID"] == token:
                self.http("DELETE", path)

    def shell(self, rules=None, name="reader"):
        token = self.token(name, rules) if rules else self.root_token
        return Shell(NOMAD_ADDR=self.address, NOMAD_TOKEN=token)
