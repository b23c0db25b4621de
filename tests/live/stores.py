"""Variables, keys and secrets behind the stand-in cluster. It fails a request for any value."""

import httpx

from tests.live.cluster import EMPTY_CONSUL, ENVIRONMENT, refusal, status

VAULT_TOKEN = "vault-secret-9012-abcd"
VARIABLES = {
    "CONSUL_HTTP_ADDR": ENVIRONMENT["CONSUL_HTTP_ADDR"],
    "VAULT_ADDR": "http://vault:8200",
    "VAULT_TOKEN": VAULT_TOKEN,
}
ABSENT = status(404, '{"errors":[]}')
_NO_FIELDS = status(404, '{"lease_duration":0,"data":{"subkeys":null}}')
_OWN = "secret/data/{{identity.entity.aliases.jwt_1.metadata.ns}}/" + (
    "{{identity.entity.aliases.jwt_1.metadata.job}}"
)
ROLE = {
    "role_type": "jwt",
    "bound_audiences": ["vault.io"],
    "user_claim": "/nomad_job_id",
    "claim_mappings": {"nomad_namespace": "ns", "nomad_job_id": "job"},
    "token_policies": ["tasks"],
}
_MOUNTS = {
    "secret/": {"type": "kv", "options": {"version": "2"}},
    "team/old/": {"type": "kv", "options": {"version": "1"}},
    "database/": {"type": "database", "options": None},
    "pki/": {"type": "pki", "options": None},
}
_JOB = """job "web" {
  %(job)s
  group "main" {
    %(group)s
    task "app" {
      driver = "docker"
      config { image = "web:%(version)s" }
      %(vault)s
      %(task)s
      template {
        destination = "local/out"
        %(template)s
        data = <<EOT
%(data)s
EOT
      }
    }
  }
}
"""


def reading(data, **parts):
    """The job "web", whose one template has this text."""
    empty = dict.fromkeys(("job", "group", "task", "template"), "")
    return _JOB % (empty | {"data": data, "vault": "vault {}", "version": 1} | parts)


def granting(*paths, capability="read"):
    return "\n".join(f'path "{path}" {{ capabilities = ["{capability}"] }}' for path in paths)


class _Routes(dict):
    """Replies by path. A path that is not listed goes to a function of the request."""

    def __init__(self, listed, otherwise):
        super().__init__(listed)
        self._otherwise = otherwise

    def get(self, path, default=None):
        return super().get(path, self._otherwise)


class Stores:
    """Consul has no ACLs, and the token may read all of Vault but the values."""

    def __init__(self, site):
        self.keys = ["app/port", "app/db/hostname", "flags/tls", "deep/down/key"]
        self.v1 = ["bank/login"]
        self.v2 = {
            "default/web/db": {"user": None, "tls": {"key": None}},
            "default/web/odd": {"db-user": None},
            "default/web/gone": {"deletion_time": "2020-01-01T00:00:00.1Z"},
            "default/web/destroyed": {"destroyed": True},
            "default/billing/db": {"user": None},
        }
        self.roles = {"tasks": ROLE, "payments": ROLE | {"bound_claims": {"nomad_job_id": "pay"}}}
        self.policies = {
            "default": "",
            "tasks": granting(_OWN, f"{_OWN}/*", "team/old/*", "database/creds/web"),
        }
        self.refused = ()  # the starts of Vault's paths that the token may not ask for
        for node in site.nodes:
            node["Attributes"] |= {"vault.version": "1.21.0", "plugins.secrets.nomad.version": "1"}
            node["Attributes"]["plugins.secrets.vault.version"] = "1"
        site.nomad["/v1/vars"] = [
            {"Namespace": namespace, "Path": path}
            for namespace, path in (
                ("default", "nomad/jobs/web"),
                ("default", "common/smtp"),
                ("staging", "nomad/jobs/web/main"),
            )
        ]
        consul = EMPTY_CONSUL | {
            "/v1/catalog/datacenters": ["dc1"],
            "/v1/acl/token/self": status(401, "ACL support disabled"),
        }
        site.consul, site.vault = _Routes(consul, self._keys), _Routes({}, self._vault)

    def _keys(self, request):
        assert request.url.path.startswith("/v1/kv/")
        assert "keys" in request.url.params
        folder = request.url.path.removeprefix("/v1/kv/")
        return [folder + name for name in _names_in(self.keys, folder)] or httpx.Response(404)

    def _vault(self, request):
        path = request.url.path.removeprefix("/v1/")
        if path.startswith(self.refused):
            return refusal(request)
        data = self._list(path) if "list" in request.url.params else self._item(path)
        if data is None or data is _NO_FIELDS:
            return (data or ABSENT)(request)
        return {"data": data}

    def _list(self, path):
        lists = {
            "secret/metadata/": self.v2,
            "team/old/": self.v1,
            "auth/jwt-nomad/role/": self.roles,
        }
        assert path.startswith((*lists, "identity/", "sys/namespaces"))
        for start, paths in lists.items():
            if path.startswith(start) and (names := _names_in(paths, path.removeprefix(start))):
                return {"keys": names}
        return None

    def _item(self, path):
        auth = {"jwt-nomad/": {"accessor": "jwt_1"}}
        items = {
            "sys/internal/ui/mounts": {"secret": _MOUNTS, "auth": auth},
            "sys/mounts": _MOUNTS,
            "auth/jwt-nomad/config": {"default_role": "tasks", "oidc_client_secret": "not-saved"},
            **{f"auth/jwt-nomad/role/{name}": role for name, role in self.roles.items()},
            **{f"sys/policies/acl/{name}": {"policy": one} for name, one in self.policies.items()},
        }
        for name, fields in self.v2.items():
            version = fields if fields.keys() & {"deletion_time", "destroyed"} else {}
            items[f"secret/metadata/{name}"] = {"current_version": 1, "versions": {"1": version}}
            items[f"secret/subkeys/{name}"] = _NO_FIELDS if version else {"subkeys": fields}
        assert path.startswith(("sys/", "auth/", "secret/subkeys/", "secret/metadata/")), path
        return items.get(path)


def _names_in(paths, folder):
    inside = (path.removeprefix(folder) for path in paths if path.startswith(folder))
    return sorted({"".join(path.partition("/")[:2]) for path in inside})
