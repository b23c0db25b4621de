"""Reads Nomad's own catalog of services, which only an audit needs."""

from meshplan_server.audit.replies import NomadServiceReply
from meshplan_server.cluster.records import Record
from meshplan_server.cluster.requests import READ_JOB, Request
from meshplan_server.cluster.shapes import or_null
from meshplan_server.reader.nomad import Nomad


class _ServiceStub(Record):
    service_name: str


class _ServiceStubs(Record):
    namespace: str
    services: list[_ServiceStub] | None


_SERVICES = Request("/v1/services", or_null(list[_ServiceStubs]), READ_JOB)
_SERVICE = Request("/v1/service/{}", or_null(list[NomadServiceReply]), READ_JOB)


def read_services(nomad: Nomad, namespace: str) -> list[NomadServiceReply]:
    def read_one(key: tuple[str, str]) -> list[NomadServiceReply]:
        return nomad.read(_SERVICE, key[1], namespace=key[0]) or []

    listed = nomad.read(_SERVICES, namespace=namespace) or []
    keys = [
        (stubs.namespace, stub.service_name) for stubs in listed for stub in stubs.services or ()
    ]
    return [one for found in nomad.api.each("Nomad's services", read_one, keys) for one in found]
