"""The shell commands that mend drift. They are only ever printed."""

from __future__ import annotations

import json
import re
from urllib.parse import quote, urlencode

from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CHECK
from meshplan_server.base.shell import word
from meshplan_server.cluster import Allocation
from meshplan_server.registrations.entry import Entry

# These read the environment as `consul` does. Their variables live in subshells.
_TOKEN = (
    """$(t=$(tr -d '[:space:]' <"${CONSUL_HTTP_TOKEN_FILE:-/dev/null}")"""
    ' && printf %s "${t:-$CONSUL_HTTP_TOKEN}")'
)
_SCHEME = '"$(case $CONSUL_HTTP_SSL in (1|[tT]*) echo https;; (*) echo http;; esac)"'
_ADDRESS = '"$(a=${CONSUL_HTTP_ADDR:-127.0.0.1:8500}; printf %s "${a#http://}")"'
_TLS_FROM_ENVIRONMENT = (
    '${CONSUL_CACERT:+--cacert "$CONSUL_CACERT"}'
    ' ${CONSUL_CLIENT_CERT:+--cert "$CONSUL_CLIENT_CERT" --key "$CONSUL_CLIENT_KEY"}'
)
_CALL = re.compile(r"\bnomad (?:job|alloc) \w+(?= -namespace=)")


def _line(*words: str, **flags: str) -> str:
    given = (f"-{name.replace('_', '-')}={word(value)}" for name, value in flags.items() if value)
    return " ".join((*words, *given))


def _first_argument(name: str) -> str:
    return f"-- {word(name)}" if name.startswith("-") else word(name)


class Commands:
    def __init__(self, request: AuditRegistrationsRequest) -> None:
        self._nomad, self._region = request.nomad_address, request.target.region
        self._consul, self._datacenter = request.consul.address, request.consul.datacenter

    def on_allocation(self, verb: str, allocation: Allocation) -> str:
        namespace, job = allocation.namespace, allocation.job_id
        scope = {"address": self._nomad, "region": self._region, "namespace": namespace}
        line = f"{_line('nomad alloc', verb, **scope)} {word(allocation.id)}"
        if verb != "stop":
            return line
        # A system job's allocation is not replaced until the next evaluation, which harms no other.
        return f"{line} && {_line('nomad job eval', **scope)} {_first_argument(job)}"

    def at_the_nomad_read(self, command: str) -> str:
        """Adds Nomad's address to a finding's command, whose calls each name a namespace."""
        address = f" -address={word(self._nomad)}" if self._nomad else ""
        return _CALL.sub(lambda call: call[0] + address, command)

    def delete_service(self, held: Entry) -> str:
        """The command that deletes a service from Nomad's own catalog."""
        scope = {"address": self._nomad, "region": self._region, "namespace": held.namespace}
        names = f"{_first_argument(held.name)} {word(held.id)}"
        return f"{_line('nomad service delete', **scope)} {names}"

    def deregister_at_agent(self, held: Entry, *, is_the_agent_read: bool) -> str:
        """A live agent would write anything that is only removed from the catalog back into it."""
        address = self._consul if is_the_agent_read else ""
        if held.kind != REGISTRATION_KIND_CHECK:
            return _line(
                "consul services deregister",
                http_addr=address,
                namespace=held.namespace,
                partition=held.partition,
                id=held.id,
            )
        scope = {"ns": held.namespace, "partition": held.partition}
        query = urlencode({name: value for name, value in scope.items() if value})
        path = f"/v1/agent/check/deregister/{quote(held.id, safe='')}"
        return _put(address, f"{path}?{query}" if query else path)

    def deregister_in_catalog(self, held: Entry, node: str) -> str:
        body = {
            "Datacenter": self._datacenter,
            "Node": node,
            "CheckID" if held.kind == REGISTRATION_KIND_CHECK else "ServiceID": held.id,
            "Namespace": held.namespace,
            "Partition": held.partition,
        }
        data = json.dumps({name: value for name, value in body.items() if value})
        return f"{_put(self._consul, '/v1/catalog/deregister')} --data {word(data)}"

    def write_entry(self, entry: Entry, body_json: str) -> str:
        data = word(json.dumps(json.loads(body_json)))
        return f"printf %s {data} | {self._config('write', entry)} -"

    def delete_entry(self, entry: Entry) -> str:
        return _line(
            self._config("delete", entry), kind=entry.id.partition("/")[0], name=entry.name
        )

    def _config(self, verb: str, entry: Entry) -> str:
        return _line(
            "consul config",
            verb,
            http_addr=self._consul,
            namespace=entry.namespace,
            partition=entry.partition,
        )


def _put(address: str, path: str) -> str:
    """A `curl` command, for what the `consul` command cannot do."""
    line = f'curl -fsS -X PUT -H "X-Consul-Token: {_TOKEN}"'
    if address.startswith("unix://"):
        socket = word(address.removeprefix("unix://"))
        return f"{line} --unix-socket {socket} {word('http://localhost' + path)}"
    line += f" {_TLS_FROM_ENVIRONMENT}"
    if address.startswith("https://"):
        return f"{line} {word(address + path)}"
    # Without `http://` in the URL, CONSUL_HTTP_SSL decides when the command is run.
    url = word(address.removeprefix("http://") + path) if address else _ADDRESS + word(path)
    return f"{line} --proto-default {_SCHEME} {url}"
