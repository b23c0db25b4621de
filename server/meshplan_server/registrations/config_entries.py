"""The config entries that the server writes for a job's ingress and terminating gateways."""

from typing import Any

from meshplan.v1.job_pb2 import Job
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CONFIG_ENTRY
from meshplan_server.nomad import mesh
from meshplan_server.nomad.target import Target
from meshplan_server.registrations.entry import Body, Entry, body_of
from meshplan_server.schema import Kind, block_of, values
from meshplan_server.schema.paths import ROOT


def config_entries(job: Job, target: Target) -> dict[object, Entry]:
    """The job's config entries by key. The count plays no part, and nothing is interpolated."""
    entries = {}
    for position, group in enumerate(job.groups):
        for index, service in enumerate(group.services):
            kind = mesh.gateway_kind(service)
            if kind not in ("ingress", "terminating"):
                continue
            settings = _settings(getattr(service.connect.gateway, kind))
            for listener in settings.get("listeners", ()):
                for behind in listener.get("services", ()):
                    # Of a service's own TLS settings, Nomad passes on only the certificate.
                    behind |= body_of(tls=body_of(sds=behind.pop("tls", {}).get("sds")))
            id_ = f"{kind}-gateway/{service.name}"
            namespace = group.consul.namespace if target.enterprise else ""
            key: object = (REGISTRATION_KIND_CONFIG_ENTRY, namespace, id_)
            entries[key] = Entry(
                REGISTRATION_KIND_CONFIG_ENTRY,
                key,
                id_,
                service.name,
                {kind: settings},
                group.name,
                ROOT.child("groups", position, "services", index, "connect", "gateway", kind),
                namespace=namespace,
                partition=group.consul.partition,
            )
    return entries


def _settings(message: Any) -> Body:
    body, block = {}, block_of(message)
    for descriptor, value in message.ListFields():
        field = block.by_name[descriptor.name]
        if field.kind is not Kind.BLOCK:
            value = values.describe_whole(field, value)
        else:
            value = [*map(_settings, value)] if field.is_list else _settings(value)
        if (value or field.nullable) and field is not block.unrecognized:
            body[field.name] = value
    return body
