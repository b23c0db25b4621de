"""Refuses an HTTP request that is no call, or that a web page may have sent.

A page in the operator's browser can reach a loopback port. Three checks each keep it from calling:
a browser adds `Origin` to every POST; it sends none of our content types to another origin without
the consent of CORS, which is never given; and a page that points its own name at this address, to
count as the same origin, sends that name as `Host`.
"""

import ipaddress
import re
from http import HTTPStatus
from typing import NamedTuple

from google.protobuf.descriptor import MethodDescriptor

from meshplan_server.rpc.encodings import BINARY, JSON, WHOLE_STREAM_JSON, Encoding
from meshplan_server.rpc.service import SERVICE, Service
from meshplan_server.rpc.wire import Wire

_METHODS = {f"/{SERVICE.full_name}/{method.name}": method for method in SERVICE.methods}
_UNARY_TYPES = {"application/json": JSON, "application/proto": BINARY}
_STREAM_TYPES = {
    "application/json": WHOLE_STREAM_JSON,
    "application/connect+json": JSON,
    "application/connect+proto": BINARY,
}
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class NoCallError(Exception):
    """`message` quotes nothing of the request, so it may be logged."""

    def __init__(self, status: HTTPStatus, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


class Route(NamedTuple):
    method: MethodDescriptor
    encoding: Encoding
    is_enveloped: bool  # whether each message has Connect's prefix of five bytes


def route_of(verb: str, path: str, wire: Wire, service: Service) -> Route:
    """What the request calls. Raises NoCallError."""
    if wire.values_of("origin"):
        cause = (
            "this server takes no call from a web page, so the request may have no Origin header"
        )
        raise NoCallError(HTTPStatus.FORBIDDEN, "permission_denied", cause)
    if not _is_ours(wire.last_value_of("host"), service):
        cause = "the Host header must be an IP address, localhost, or a name in --http-hosts"
        raise NoCallError(HTTPStatus.FORBIDDEN, "permission_denied", cause)
    if not (method := _METHODS.get(path)):
        names = ", ".join(SERVICE.methods_by_name)
        cause = f"the path must be /{SERVICE.full_name}/METHOD, with one of {names}"
        raise NoCallError(HTTPStatus.NOT_FOUND, "unimplemented", cause)
    if verb != "POST":
        raise NoCallError(HTTPStatus.METHOD_NOT_ALLOWED, "unimplemented", "a call must be a POST")
    encodings = _STREAM_TYPES if method.server_streaming else _UNARY_TYPES
    given = wire.values_of("content-type")
    content_type = given[0].partition(";")[0].strip().lower() if len(given) == 1 else ""
    if content_type not in encodings:
        cause = f"the Content-Type of {method.name} must be {' or '.join(encodings)}"
        raise NoCallError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "invalid_argument", cause)
    return Route(method, encodings[content_type], content_type not in _UNARY_TYPES)


def _is_ours(host: str, service: Service) -> bool:
    if service.access.certificate or service.access.token_digests:
        return True  # a page has no token, and our certificate is not for the page's name
    if not (parts := _HOST.fullmatch(host.lower())):
        return False
    if parts["name"] in ("localhost", *service.settings.http_host_names):
        return True
    try:
        ipaddress.ip_address(parts["ipv6"] or parts["name"])
    except ValueError:
        return False
    return True
