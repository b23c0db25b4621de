"""Calls over HTTP, made with the standard library so that a test decides every header and byte."""

import http.client
import json
import socket
import struct
from contextlib import closing
from typing import NamedTuple

from google.protobuf.json_format import MessageToDict

from tests.rpc.running import PATIENCE

WITH_HTTP = {"http_listen": "127.0.0.1:0"}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["code"], self.json["message"]


def as_json(message):
    return MessageToDict(message, preserving_proto_field_name=True)


def post(server, method, body, *more_headers, verb="POST", tls=None, **headers):
    """A keyword argument is a header, which None leaves out. `body` is bytes, or data for JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    usual = {"host": server.http, "content_type": "application/json", "content_length": len(data)}
    if tls:
        connection = http.client.HTTPSConnection(server.http, timeout=PATIENCE, context=tls)
    else:
        connection = http.client.HTTPConnection(server.http, timeout=PATIENCE)
    with closing(connection):
        path = f"/meshplan.v1.PlanService/{method}"
        connection.putrequest(verb, path, skip_host=True, skip_accept_encoding=True)
        for name, value in (*(usual | headers).items(), *more_headers):
            if value is not None:
                connection.putheader(name.replace("_", "-"), value)
        connection.endheaders(data)
        return _answer(connection.getresponse())


def _answer(response):
    return Answer(response.status, response.headers, response.read())


def connect(server):
    host, _, port = server.http.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def begin(server, method, body=b"", *headers, length=None):
    """Sends a request, or with `length` only its start, and returns the socket."""
    lines = [f"POST /meshplan.v1.PlanService/{method} HTTP/1.1", f"Host: {server.http}", *headers]
    if not any(line.startswith("Content-Type") for line in lines):
        lines.append("Content-Type: application/json")
    connection = connect(server)
    lines += [f"Content-Length: {length or len(body)}", "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)
    return connection


def answer_on(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return _answer(response)


def enveloped(*messages):
    return b"".join(struct.pack(">BI", 0, len(data)) + data for data in messages)


def opened(body):
    """The messages of a Connect stream, and the JSON that ends it."""
    messages = []
    while body:
        flags, length = struct.unpack_from(">BI", body)
        messages.append(body[5 : 5 + length])
        body = body[5 + length :]
    assert flags == 2
    return messages[:-1], json.loads(messages[-1])
