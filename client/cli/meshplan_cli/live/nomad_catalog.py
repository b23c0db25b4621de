"""Reads Nomad's own catalog of services, which only an audit needs."""

from typing_extensions import TypedDict

from meshplan_cli.live.api import segment
from meshplan_cli.live.nomad import READ_JOB, Nomad
from meshplan_server.api.auditing import replies
from meshplan_server.api.nomad_replies import Shape

_Services = list[replies.NomadServiceReply]


class _ServiceStub(TypedDict):
    ServiceName: str


class _ServiceStubs(TypedDict):
    Namespace: str
    Services: list[_ServiceStub] | None


_STUBS: Shape[list[_ServiceStubs] | None] = Shape(list[_ServiceStubs] | None)
_SERVICES: Shape[_Services | None] = Shape(_Services | None)


def read_services(nomad: Nomad, namespace: str) -> _Services:
    def read_one(key: tuple[str, str]) -> _Services:
        path = f"/v1/service/{segment(key[1])}"
        return nomad.read(path, _SERVICES, READ_JOB, namespace=key[0]) or []

    listed = nomad.read("/v1/services", _STUBS, READ_JOB, namespace=namespace) or []
    keys = [(one["Namespace"], s["ServiceName"]) for one in listed for s in one["Services"] or ()]
    return [one for found in nomad.api.each("Nomad's services", read_one, keys) for one in found]
