"""Holds the Go and TypeScript clients, and grpcurl, to the Python client's tests.

.ci/clients builds them and runs this file. Each has a replay program, which reads a script as JSON
and prints one outcome a line; messages are in base64.
"""

import base64
import itertools
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import grpc
import pytest
from google.protobuf import json_format, message_factory

from meshplan.v1.diagnostic_pb2 import InvalidInput
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.plan_service_pb2 import ParseJobRequest, ParseJobResponse, PlanFleetRequest
from meshplan_server.rpc.service import SERVICE
from tests.clients import drivers
from tests.clients.behaviour import PARSE, ClientBehaviour, codes
from tests.clients.calls import BAD_CALLS, GOOD_CALLS
from tests.clients.drivers import Load, Outcome, Rpc, Script
from tests.clients.freezing import Relay
from tests.clients.gates import GateBehaviour
from tests.clients.tokens import TokenBehaviour, is_refused
from tests.lab import tools
from tests.rpc.certificates import make_credentials
from tests.rpc.running import PATIENCE, LocalServer, ServerProcess
from tests.support import job_input

ROOT = Path(__file__).parents[2]
GO, TYPESCRIPT = ROOT / "client/go/dist", ROOT / "client/typescript/dist"
CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def run(*command, given=""):
    return subprocess.run(command, input=given, capture_output=True, text=True, timeout=PATIENCE)


def reply_type(call):
    if isinstance(call, Load):
        return JobInput
    return message_factory.GetMessageClass(SERVICE.methods_by_name[call.method].output_type)


def encoded(call):
    if not isinstance(call, Load):
        requests = [base64.b64encode(one.SerializeToString()).decode() for one in call.requests]
        return {"method": call.method, "requests": requests, "nomad_token": call.nomad_token}
    options = {re.sub("_(.)", lambda x: x[1].upper(), k): v for k, v in call.options.items()}
    options["environment"] = [f"{k}={v}" for k, v in options.get("environment", {}).items()]
    return {"method": "LoadJob", "requests": [], "path": call.path, "options": options}


def decoded(call, line):
    told = json.loads(line)
    return Outcome(
        [reply_type(call).FromString(base64.b64decode(one)) for one in told["replies"]],
        "REFUSED" if told.get("refused") else CODE_NAMES[told["code"]],
        InvalidInput.FromString(base64.b64decode(told["invalid"])) if "invalid" in told else None,
        told.get("message", ""),
    )


def replay(command, script, **settings):
    given = vars(replace(script, calls=[encoded(call) for call in script.calls]))
    done = run(*command, given=json.dumps(given | settings))
    if done.returncode == 3:
        raise ValueError(done.stderr)
    assert (done.returncode, done.stderr) == (0, "")
    return [decoded(*one) for one in zip(script.calls, done.stdout.splitlines(), strict=True)]


go = partial(replay, [GO / "replay"])
typescript = partial(replay, ["node", "--no-deprecation", TYPESCRIPT / "test/replay.js"])


def json_objects(text):
    """grpcurl prints them one after another, indented."""
    return [json.loads(one) for one in re.findall(r"(?ms)^\{\}$|^\{$.*?^\}$", text)]


def grpcurl(script):
    flags = ["-cacert", script.ca, "-cert", script.cert, "-key", script.key, "-format-error"]
    flags += ["-H", f"authorization: Bearer {script.token}", "-d", "@", script.address]
    for call in script.calls:
        given = "\n".join(map(json_format.MessageToJson, call.requests))
        done = run(tools.GRPCURL, *flags, f"{SERVICE.full_name}/{call.method}", given=given)
        replies = json_objects(done.stdout)
        outcome = Outcome([json_format.ParseDict(one, reply_type(call)()) for one in replies])
        for status in json_objects(done.stderr):
            [detail] = status["details"]
            assert detail.pop("@type").endswith("/meshplan.v1.InvalidInput")
            outcome.code = CODE_NAMES[status["code"]]
            outcome.invalid = json_format.ParseDict(detail, InvalidInput())
        yield outcome


class TestGoAndTypeScript(ClientBehaviour, TokenBehaviour):
    @pytest.fixture(params=[go, typescript], ids=["go", "typescript"])
    def drive(self, request):
        return request.param


@pytest.mark.parametrize(
    ("address", "known_to"),
    [
        ("unix-abstract:50051", go),
        ("passthrough:///127.0.0.1:50051", go),
        ("ipv4:127.0.0.1:1,127.0.0.2:2", typescript),
        ("ipv6:[::1]:1,[::1]:2", typescript),
    ],
)
def test_a_scheme_is_local_only_for_a_client_that_knows_it(address, known_to):
    """Another would look the scheme up as the name of a host."""
    for drive in (go, typescript):
        assert is_refused(drive, address) == (drive is not known_to)


@pytest.mark.parametrize(
    ("option", "setting"),
    [
        ({"max_send": 10}, "grpc.MaxCallSendMsgSize"),
        ({"max_receive": 10}, "grpc.MaxCallRecvMsgSize"),
        ({"compress": True}, "--max-message-mib"),
    ],
)
def test_go_names_the_setting_also_under_its_own_dial_options(option, setting):
    job = job_input("#" * 3 * 2**20 if "compress" in option else "#" * 20)
    calls = [Rpc("ParseJob", [ParseJobRequest(job=job)])]
    calls += [Rpc("PlanFleet", [PlanFleetRequest(file={"desired": job})])]
    with LocalServer(max_message_mib=1) as server:
        outcomes = go(Script(server.address, calls), **option)
    assert codes(outcomes) == ["RESOURCE_EXHAUSTED"] * 2
    assert all(setting in outcome.message for outcome in outcomes), outcomes


def test_every_client_gets_the_same_answers_from_a_real_server(tmp_path):
    files = make_credentials(tmp_path)
    settings = {f"MESHPLAN_{name.upper()}": value for name, value in files.mutual.items()}
    with ServerProcess("--token-file", files.tokens, "--workers", 2, **settings) as server:
        client = {"ca": files.ca, "cert": files.client.cert, "key": files.client.key}
        script = Script(server.address, GOOD_CALLS + BAD_CALLS, token="first-token", **client)
        expected = drivers.python(script)
        assert {outcome.code for outcome in expected} == {"OK", "INVALID_ARGUMENT"}
        for drive in (drivers.python_asyncio, go, typescript, grpcurl):
            assert list(drive(script)) == expected, drive


def calls_while_a_replica_freezes(drive, replicas):
    def answer(_):
        if next(answered) == 5:
            first.freeze(new_connections_too=replicas > 1)
        return ParseJobResponse()

    answered = itertools.count()
    with (
        LocalServer(ParseJob=answer) as server,
        Relay(server.address) as first,
        Relay(server.address) as second,
    ):
        address = f"ipv4:{first.address},{second.address}" if replicas > 1 else first.address
        return codes(drive(Script(address, [PARSE] * 12, timeout=40)))


def test_every_client_leaves_a_frozen_replica():
    """Side by side, since each takes 15 seconds. Go has no list of addresses."""
    cases = [
        (go, 1),
        *itertools.product((drivers.python, drivers.python_asyncio, typescript), (1, 2)),
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        outcomes = list(pool.map(lambda case: calls_while_a_replica_freezes(*case), cases))
    assert outcomes == [["OK"] * 12] * len(cases)


class TestGates(GateBehaviour):
    @pytest.fixture(
        params=[[GO / "gate"], ["node", TYPESCRIPT / "example/gate.js"]], ids=["go", "typescript"]
    )
    def gate(self, request):
        return request.param


def test_the_examples_print_the_same():
    examples = [
        [sys.executable, ROOT / "client/python/example.py"],
        [GO / "example"],
        ["node", TYPESCRIPT / "example/plan.js"],
    ]
    old, new = (ROOT / f"examples/upstream-port/{side}.nomad.hcl" for side in ("before", "after"))
    with ServerProcess() as server:
        plans = [run(*example, server.address, old, new) for example in examples]
        failures = [run(*example, server.address, old, ROOT / "Makefile") for example in examples]
    [(code, plan)] = {(done.returncode, done.stdout) for done in plans}
    assert (code, plan.splitlines()[-1]) == (1, "CONCLUSION_FAIL")
    assert "stale-upstream-address: " in plan
    [(code, complaint)] = {(done.returncode, done.stderr) for done in failures}
    assert (code, complaint.startswith(f"{ROOT}/Makefile:")) == (2, True)
