"""Each code of the first release is still given for a request that drew it from that release."""

import re

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from meshplan import Client, InvalidInputError
from meshplan.v1 import plan_service_pb2 as api
from tests.released.history import FIRST, recorded

CASES = recorded(FIRST, "codes.jsonl")
FINDINGS = [case["code"] for case in CASES if case["kind"] == "finding"]
KINDS = {"findings": "finding", "finding": "finding", "diagnostics": "diagnostic"}


def codes_in(value, key=""):
    if isinstance(value, list):
        return {code for one in value for code in codes_in(one, key)}
    if not isinstance(value, dict):
        return set()
    own = {(KINDS.get(key), value.get("code"))}
    return own.union(*(codes_in(one, name) for name, one in value.items()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["code"])
def test_a_code_is_still_given(site, case):
    method = case["method"]
    requests = [ParseDict(one, getattr(api, f"{method}Request")()) for one in case["requests"]]
    with Client(site.addresses["server"]) as client:
        try:
            if method == "PlanFleet":
                replies = list(client.call(method, requests))
            else:
                replies = [client.call(method, *requests)]
            found = codes_in(list(map(MessageToDict, replies)))
        except InvalidInputError as error:
            found = {("diagnostic", one.code) for one in error.diagnostics}
    assert (case["kind"], case["code"]) in found


def test_every_finding_is_still_listed(site):
    listed = re.findall(r"[a-z-]+", site.run("meshplan explain").stdout)
    assert len(FINDINGS) == 33
    assert set(FINDINGS) - set(listed) == set()
