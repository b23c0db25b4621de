"""Messages that a release serialized still open, and still get their answers."""

from base64 import b64decode

import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.json_format import MessageToDict, ParseDict

from meshplan import Client
from tests.released.history import RELEASES, recorded
from tests.released.promises import broken, promised

EXCHANGES = pytest.mark.parametrize(
    "exchange",
    [
        pytest.param(one, id=f"{commit} {one['method']}")
        for commit in RELEASES
        for one in recorded(commit, "messages.jsonl")
    ],
)


def opened(stored):
    descriptor = descriptor_pool.Default().FindMessageTypeByName(stored["type"])
    return message_factory.GetMessageClass(descriptor).FromString(b64decode(stored["bytes"]))


def as_json(message):
    return MessageToDict(message, preserving_proto_field_name=True)


@EXCHANGES
def test_stored_messages_mean_what_they_did(exchange):
    for stored in (exchange["request"], *exchange["replies"]):
        message = opened(stored)
        assert as_json(message) == stored["json"]
        assert ParseDict(stored["json"], type(message)()) == message


@EXCHANGES
def test_a_stored_request_is_answered_as_released(site, exchange):
    method, request = exchange["method"], opened(exchange["request"])
    with Client(site.addresses["server"]) as client:
        streams = method == "PlanFleet"
        replies = (
            list(client.call(method, [request])) if streams else [client.call(method, request)]
        )
    released = [stored["json"] for stored in exchange["replies"]]
    assert broken(promised(released), list(map(as_json, replies))) == []
