"""Ask a real Nomad client what becomes of a job that reads variables, keys and secrets.

This is the mesh lab with ACLs on, a real Consul that has them on too, and a Vault to which tasks
log in with their workload identity.

    tests/lab/isolated .venv/bin/python -m tests.lab.data_lab DATA.json JOB ...

DATA.json holds what `DataLab.fill` takes. For each job it prints one of these outcomes:

    starts      every task started; the text is what they have in local/out
    waits       a task lacks a key or a variable, and would start if it appeared
    retries     a read is refused or finds no secret, and the client gives up
    fails       a task fails at once

Vault has KV v2 at secret/ and KV v1 at kv1/. Its default role reads secret/data/NAMESPACE/JOB and
what is below. Tasks have no Consul identity, and the anonymous token reads every key and service.
The client gives up on a read within seconds, where Nomad's default is about five minutes.
raw_exec tasks really run, as root: run only job files that you trust.
"""

import json
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

from tests.lab import tools
from tests.lab.mesh_lab import NOMAD_URL, MeshLab
from tests.lab.polling import Api, wait_for
from tests.lab.secured_lab import consul, consul_command

LOGIN = "jwt-nomad"  # where Nomad's tasks log in to Vault by default
DEFAULT_ROLE = "nomad-workloads"
_NOMAD_SETTINGS = """
ports {{ http = {port} }}
acl {{ enabled = true }}
consul {{
  address = "{consul.url}"
  token   = "{consul.token}"
}}
vault {{
  enabled = true
  address = "{vault.url}"
  default_identity {{
    aud = ["vault.io"]
    ttl = "1h"
  }}
}}
client {{
  template {{
    function_denylist = ["plugin", "writeToFile"] # by default it has executeTemplate too
    consul_retry {{ attempts = 5 }}
    nomad_retry {{ attempts = 5 }}
    vault_retry {{ attempts = 5 }}
  }}
}}
"""
_ANONYMOUS_TOKEN = "00000000-0000-0000-0000-000000000002"
_ANONYMOUS_RULES = "\n".join(
    f'{kind}_prefix "" {{ policy = "read" }}' for kind in ("key", "service", "node")
)
_ROLE = {
    "role_type": "jwt",
    "bound_audiences": ["vault.io"],
    "token_period": "30m",
    "user_claim": "/nomad_job_id",
    "user_claim_json_pointer": True,
    "claim_mappings": {name: name for name in ("nomad_namespace", "nomad_job_id", "nomad_task")},
}
_GAVE_UP = re.compile(r"Template failed: [\w.]+\(")  # a lookup follows, as in kv.block(KEY)
_LONGEST_START_SECONDS = 120


def claim(name):
    """What stands for a claim of the task's identity in a policy that `DataLab.fill` is given."""
    return "{{identity.entity.aliases.ACCESSOR.metadata." + name + "}}"


def vault_rule(path, *capabilities):
    return f'path "{path}" {{ capabilities = {json.dumps(capabilities)} }}\n'


def _variable_url(name):
    path, _, namespace = name.partition("@")
    return f"/v1/var/{path}?namespace={namespace or 'default'}"


class DataLab(MeshLab):
    """Safe to drive from several threads, one job each."""

    def __init__(self):
        super().__init__(tools.NOMAD, tools.CNI_PLUGINS)
        self.nomad_api = Api(NOMAD_URL, "X-Nomad-Token", str(uuid.uuid4()))
        self.consul_api = consul
        self.vault_api = Api("http://127.0.0.1:8200", "X-Vault-Token", str(uuid.uuid4()))

    def api(self, method, path, body=None):
        return self.nomad_api(method, path, body)

    def _start_agents(self, config):
        # In memory, since Nomad syncs its state to disk at every step of every task. The
        # size is only a limit, and gives room for the ephemeral disk that each group reserves.
        (data := self.root / "data").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1t", "lab", data], check=True)
        for program in map(Path, (tools.NOMAD, tools.CONSUL, tools.VAULT)):  # for tasks to run
            (link := self.root / "bin" / program.name).unlink(missing_ok=True)
            link.symlink_to(program)
        self._spawn("consul", *consul_command())
        vault_flags = ["-dev", "-dev-no-store-token", f"-dev-root-token-id={self.vault_api.token}"]
        self._spawn("vault", tools.VAULT, "server", *vault_flags)
        wait_for("Consul", lambda: consul("GET", "/v1/acl/token/self"))
        # Two agents, since a client that calls before the server has keys pauses for 15 to 30 s.
        self._start_nomad("server", config, not_a="client", port=4646)
        secret = {"BootstrapSecret": self.nomad_api.token}
        wait_for("Nomad", lambda: self.api("POST", "/v1/acl/bootstrap", secret))
        wait_for("Nomad's keys", lambda: self.api("GET", "/v1/operator/keyring/keys"))
        self._start_nomad("client", config, not_a="server", port=4656)
        wait_for("Vault", lambda: self.vault_api("GET", "/v1/secret/config"))
        self._let_tasks_in()
        wait_for(
            "a node",
            lambda: any(
                node["Status"] == "ready" and node["Drivers"]
                for node in self.api("GET", "/v1/nodes")
            ),
        )

    def _start_nomad(self, name, config, not_a, port):
        """A later file cannot switch off what an earlier one enables, so the first is rewritten."""
        text = config.read_text().replace(f"{not_a} {{\n  enabled = true", f"{not_a} {{")
        (folder := self.root / name).mkdir()
        (folder / "1.hcl").write_text(text)
        (folder / "2.hcl").write_text(
            _NOMAD_SETTINGS.format(port=port, consul=consul, vault=self.vault_api)
        )
        self._spawn(name, self.nomad, "agent", f"-config={folder}")

    def _let_tasks_in(self):
        consul("PUT", "/v1/acl/policy", {"Name": "tasks", "Rules": _ANONYMOUS_RULES})
        consul("PUT", f"/v1/acl/token/{_ANONYMOUS_TOKEN}", {"Policies": [{"Name": "tasks"}]})
        self.mount("kv1", "kv", version="1")
        self.vault_api("POST", f"/v1/sys/auth/{LOGIN}", {"type": "jwt"})
        self._accessor = self.vault_api("GET", "/v1/sys/auth")["data"][f"{LOGIN}/"]["accessor"]
        login = {"jwks_url": f"{NOMAD_URL}/.well-known/jwks.json", "default_role": DEFAULT_ROLE}
        self.vault_api("POST", f"/v1/auth/{LOGIN}/config", login)
        own = f"secret/data/{claim('nomad_namespace')}/{claim('nomad_job_id')}"
        rules = vault_rule(own, "read") + vault_rule(own + "/*", "read")
        role = {"token_policies": [DEFAULT_ROLE]}
        self.fill({"vault_policies": {DEFAULT_ROLE: rules}, "vault_roles": {DEFAULT_ROLE: role}})

    def mount(self, path, engine, **options):
        self.vault_api("POST", f"/v1/sys/mounts/{path}", {"type": engine, "options": options})
        if options.get("version") == "2":  # it refuses requests for a moment
            wait_for(path, lambda: self.vault_api("GET", f"/v1/{path}/config"))

    def fill(self, data):
        """Stores what jobs read, and who may read it. Every part is optional.

        namespaces      the Nomad namespaces to create
        variables       by PATH or PATH@NAMESPACE, the items
        job_policies    by name, a Nomad policy with its Rules and JobACL
        keys            by Consul key, the value
        vault           requests to send in order, each as [method, path] or [method, path, body]
        vault_policies  by name, the rules; ACCESSOR stands for that of the tasks' login
        vault_roles     by name, what differs from a role that admits every task and grants nothing
        vault_entities  by the name that a task logs in with, the fields of its entity; `groups` has
                        the policies of each group above it, the nearest first
        """
        for name in data.get("namespaces", ()):
            self.api("POST", f"/v1/namespace/{name}", {"Name": name})
        for name, items in data.get("variables", {}).items():
            self.api("PUT", _variable_url(name), {"Items": items})
        for name, policy in data.get("job_policies", {}).items():
            self.api("POST", f"/v1/acl/policy/{name}", policy | {"Name": name})
        for key, value in data.get("keys", {}).items():
            consul("PUT", f"/v1/kv/{key}", value.encode())
        for method, path, *body in data.get("vault", ()):
            self.vault_api(method, f"/v1/{path}", *body)
        for name, rules in data.get("vault_policies", {}).items():
            policy = {"policy": rules.replace("ACCESSOR", self._accessor)}
            self.vault_api("PUT", f"/v1/sys/policies/acl/{name}", policy)
        for name, role in data.get("vault_roles", {}).items():
            self.vault_api("POST", f"/v1/auth/{LOGIN}/role/{name}", _ROLE | role)
        for name, entity in data.get("vault_entities", {}).items():
            self._add_entity(name, **entity)

    def remove(self, data):
        """Deletes the variables and keys that `fill` stored."""
        for name in data.get("variables", ()):
            self.api("DELETE", _variable_url(name))
        for key in data.get("keys", ()):
            consul("DELETE", f"/v1/kv/{key}")

    def _add_entity(self, alias, groups=(), **fields):
        entity = self.vault_api("POST", "/v1/identity/entity", fields)["data"]["id"]
        link = {"name": alias, "canonical_id": entity, "mount_accessor": self._accessor}
        self.vault_api("POST", "/v1/identity/entity-alias", link)
        members = {"member_entity_ids": [entity]}
        for policies in groups:
            group = self.vault_api("POST", "/v1/identity/group", members | {"policies": policies})
            members = {"member_group_ids": [group["data"]["id"]]}

    def nomad_token(self, *policies, through_role=False):
        """A new token, with a policy for each text of rules."""
        names = [str(uuid.uuid4()) for _ in policies]
        for name, rules in zip(names, policies, strict=True):
            self.api("POST", f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules})
        rights = {"Policies": names}
        if through_role:
            role = {"Name": str(uuid.uuid4()), "Policies": [{"Name": name} for name in names]}
            rights = {"Roles": [{"ID": self.api("POST", "/v1/acl/role", role)["ID"]}]}
        return self.api("POST", "/v1/acl/token", {"Type": "client", **rights})["SecretID"]

    def consul_token(self, *policies, through_role=False):
        """A new token, with a policy for each text of rules."""
        links = [{"Name": str(uuid.uuid4())} for _ in policies]
        for link, rules in zip(links, policies, strict=True):
            consul("PUT", "/v1/acl/policy", link | {"Rules": rules})
        rights = {"Policies": links}
        if through_role:
            role = consul("PUT", "/v1/acl/role", {"Name": str(uuid.uuid4()), **rights})
            rights = {"Roles": [{"ID": role["ID"]}]}
        return consul("PUT", "/v1/acl/token", rights)["SecretID"]

    def vault_token(self, rules, **fields):
        """A new token with this policy; `fields` are as in no_default_policy=True."""
        self.fill({"vault_policies": {(name := str(uuid.uuid4())): rules}})
        reply = self.vault_api("POST", "/v1/auth/token/create", {"policies": [name], **fields})
        return reply["auth"]["client_token"]

    def submit(self, text, dispatch_meta=None):
        """Registers a job and returns it as stored. Of a parent, it starts and returns a child."""
        job = self.api("POST", "/v1/jobs/parse", {"JobHCL": text, "Canonicalize": True})
        name, scope = job["ID"], f"?namespace={job['Namespace']}"
        self.api("POST", f"/v1/jobs{scope}", {"Job": job})
        if job["Periodic"]:
            launch = self.api("POST", f"/v1/job/{name}/periodic/force{scope}")
            name = self.api("GET", f"/v1/evaluation/{launch['EvalID']}{scope}")["JobID"]
        elif job["ParameterizedJob"]:
            request = {"Meta": dispatch_meta}
            name = self.api("POST", f"/v1/job/{name}/dispatch{scope}", request)["DispatchedJobID"]
        return self.api("GET", f"/v1/job/{name}{scope}")

    def watch(self, job, patience=15):
        """Follows a submitted job. It waits once a task has lacked data for `patience` seconds."""
        deadline = time.monotonic() + _LONGEST_START_SECONDS
        while not (outcome := self._outcome(job, patience)):
            if time.monotonic() > deadline:
                raise TimeoutError(job["ID"])
            time.sleep(1)
        return outcome

    def _outcome(self, job, patience):
        stubs = self.api("GET", f"/v1/job/{job['ID']}/allocations?namespace={job['Namespace']}")
        tasks = {
            self.root / "data/alloc" / stub["ID"] / name: state
            for stub in stubs
            if stub["JobVersion"] == job["Version"]
            for name, state in (stub["TaskStates"] or {"": {}}).items()
        }
        events = [event for state in tasks.values() for event in state.get("Events") or ()]
        if failure := next((event for event in events if event["FailsTask"]), None):
            # After a hook's failure, the event that fails the task does not give the cause.
            causes = (event for event in events if event["Type"] == "Task hook failed")
            words = self._words(next(causes, failure))
            return {"outcome": "retries" if _GAVE_UP.search(words) else "fails", "words": words}
        pending = [state for state in tasks.values() if not state.get("StartedAt")]
        if tasks and not pending:
            files = sorted(file for folder in tasks for file in folder.glob("local/out"))
            return {"outcome": "starts", "words": "".join(file.read_text() for file in files)}
        for state in pending:
            last = (state.get("Events") or [{"DisplayMessage": ""}])[-1]
            is_missing = last["DisplayMessage"].startswith("Missing:")
            if is_missing and time.time() - last["Time"] / 1e9 > patience:
                return {"outcome": "waits", "words": self._words(last)}
        return None

    def _words(self, event):
        return " ".join(event["DisplayMessage"].replace(str(self.root), "").split())


def main():
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with DataLab() as lab:
        lab.fill(json.loads(Path(sys.argv[1]).read_text()))
        jobs = {path: lab.submit(Path(path).read_text()) for path in sys.argv[2:]}
        for path, job in jobs.items():
            print(json.dumps({"file": path} | lab.watch(job)), flush=True)


if __name__ == "__main__":
    main()
