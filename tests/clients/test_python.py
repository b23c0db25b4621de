import asyncio
import inspect
import subprocess
import sys

import pytest
from google.protobuf.empty_pb2 import Empty

from meshplan import TLS, AsyncClient, Client, InvalidInputError, ServiceError
from meshplan.v1 import Live
from meshplan.v1.audit_pb2 import ALLOCATION_SCOPE_ALL, AuditRegistrationsRequest
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Target
from meshplan_server.api import methods
from tests.clients import drivers
from tests.clients.behaviour import ClientBehaviour
from tests.clients.calls import AUDIT, BAD
from tests.clients.gates import GateBehaviour
from tests.clients.tokens import TokenBehaviour, header_server, is_refused
from tests.rpc.running import AFTER, BEFORE, LocalServer, eventually
from tests.support import EXAMPLES, job_input, parse, plan

UNARY = {
    "parse_job": "ParseJob",
    "plan_update": "PlanUpdate",
    "list_registrations": "ListRegistrations",
    "diff_registrations": "DiffRegistrations",
    "audit_registrations": "AuditRegistrations",
}
FILES = [str(EXAMPLES / "upstream-port" / f"{side}.nomad.hcl") for side in ("before", "after")]


def test_a_refused_stream_keeps_its_status_under_asyncio(tmp_path):
    async def codes(address):
        for _ in range(30):
            async with AsyncClient(address, token="wrong", retries=0) as client:
                with pytest.raises(ServiceError) as caught:
                    await anext(client.plan_fleet([FleetFile(desired=AFTER)] * 3))
            yield caught.value.code

    async def all_codes(address):
        return {code async for code in codes(address)}

    (tmp_path / "tokens").write_text("right")
    with LocalServer(token_file=tmp_path / "tokens") as server:
        assert asyncio.run(all_codes(server.address)) == {"UNAUTHENTICATED"}


def test_a_stream_with_too_large_a_file_keeps_its_status_under_asyncio():
    files = [job_input("#" * 2**20), *[AFTER] * 200]
    requests = [methods.api.PlanFleetRequest(file={"desired": file}) for file in files]
    with LocalServer(max_message_mib=1) as server:
        script = drivers.Script(server.address, [drivers.Rpc("PlanFleet", requests)] * 15)
        assert {one.code for one in drivers.python_asyncio(script)} == {"RESOURCE_EXHAUSTED"}


class TestBothClients(ClientBehaviour, TokenBehaviour):
    @pytest.fixture(params=[drivers.python, drivers.python_asyncio], ids=["sync", "asyncio"])
    def drive(self, request):
        return request.param


@pytest.mark.parametrize(
    "local", ["unix-abstract:meshplan", "ipv4:127.0.0.1:1,127.0.0.2:2", "ipv6:[::1]:1,[::1]:2"]
)
def test_a_token_may_go_to_the_other_local_targets_that_python_knows(local):
    assert not is_refused(drivers.python, local)


@pytest.fixture(scope="module")
def address():
    with LocalServer() as server:
        yield server.address


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


@pytest.mark.parametrize(("name", "method"), UNARY.items())
def test_a_method_has_an_argument_for_every_field_of_its_request(client, name, method):
    service = methods.api.DESCRIPTOR.services_by_name["PlanService"]
    fields = service.methods_by_name[method].input_type.fields_by_name
    assert set(inspect.signature(getattr(client, name)).parameters) == {*fields, "timeout"}


def test_methods_take_typed_jobs_and_options(client):
    typed, target = client.parse_job(AFTER).job, Target(nomad_version="1.9.7")
    assert typed == parse(AFTER).job
    assert client.plan_update(BEFORE, typed, target=target) == plan(BEFORE, typed, target=target)
    assert client.list_registrations(typed, target=target).target.nomad_version == "1.9.7"
    assert client.diff_registrations(typed, None).changes
    given = AUDIT | {"scope": ALLOCATION_SCOPE_ALL}
    audit = methods.METHODS["AuditRegistrations"](AuditRegistrationsRequest(**given))
    assert client.audit_registrations(**given) == audit
    *_, last = client.plan_fleet([FleetFile(desired=AFTER)], options=FleetOptions(target=target))
    assert (last.summary.added, last.summary.target.nomad_version) == (1, "1.9.7")


def test_a_live_call_sends_only_what_it_was_given():
    def record(request):
        received.append({field.name for field, _ in request.ListFields()})
        return Empty()

    received = []
    with (
        LocalServer(PlanUpdate=record, AuditRegistrations=record) as server,
        Client(server.address) as client,
    ):
        client.plan_update(desired=AFTER, live=True)
        client.plan_update(BEFORE, None, live=Live())
        client.audit_registrations(live=True)
        client.plan_update(None, AFTER, live=False)
    assert received == [{"desired", "live"}, {"current", "live"}, {"live"}, {"desired"}]


@pytest.mark.parametrize(
    ("live", "given", "sent"),
    [
        (False, None, []),
        (True, None, [{"live": {}}]),
        (True, {"show_secrets": True}, [{"show_secrets": True, "live": {}}]),
        (Live(without_fit=True), {}, [{"live": {"without_fit": True}}]),
        (True, {"live": {"without_fit": True}}, [{"live": {"without_fit": True}}]),
        (False, {"live": {}}, [{"live": {}}]),
    ],
)
def test_live_goes_into_a_copy_of_a_fleets_options(live, given, sent):
    def record(requests):
        received.extend(request.options for request in requests)
        return []

    received = []
    options = None if given is None else FleetOptions(**given)
    with LocalServer(PlanFleet=record) as server, Client(server.address) as client:
        list(client.plan_fleet([], live=live, options=options))
    assert received == [FleetOptions(**one) for one in sent]
    assert given is None or options == FleetOptions(**given)


@pytest.mark.parametrize(
    ("method", "positional", "named", "missing"),
    [
        pytest.param("plan_update", [AFTER], {}, "desired", id="no stop"),
        pytest.param("plan_update", [AFTER], {"live": True}, "desired", id="no live stop"),
        pytest.param("plan_update", [], {"desired": AFTER}, "current", id="no new job"),
        pytest.param("audit_registrations", [], {}, "jobs", id="no empty audit"),
        pytest.param("audit_registrations", [[]], {"consul": AUDIT["consul"]}, "cluster"),
        pytest.param("audit_registrations", [[]], {"cluster": AUDIT["cluster"]}, "consul"),
    ],
)
def test_a_forgotten_argument_is_an_error(client, method, positional, named, missing):
    with pytest.raises(TypeError, match=f"`{missing}`"):
        getattr(client, method)(*positional, **named)


def test_an_error_names_the_place_and_counts_what_did_not_fit(client):
    with pytest.raises(InvalidInputError, match=r"^schön\.hcl:2:3: .*gruop"):
        client.plan_update(None, BAD)
    many = job_input('job "a" {\n' + "".join(f"wrong_{i} = 1\n" for i in range(90)) + "}")
    with pytest.raises(InvalidInputError) as caught:
        client.plan_update(None, many)
    assert caught.value.omitted > 0
    assert len(caught.value.diagnostics) + caught.value.omitted == len(parse(many).diagnostics)


def test_leaving_a_fleets_replies_cancels_the_call():
    def endless(_):
        while True:
            yield methods.api.PlanFleetResponse()

    with LocalServer(PlanFleet=endless) as server, Client(server.address) as client:
        for _ in client.plan_fleet([]):
            break
        assert eventually(lambda: server.records)[0]["code"] == "CANCELLED"


def test_bad_credentials_are_refused_at_once_and_not_quoted():
    with pytest.raises(ValueError, match=r"^a token is one word of ASCII$"):
        Client("127.0.0.1:1", token="hunter2\nhunter3")
    with pytest.raises(ValueError, match="go together"):
        TLS(cert="client.pem")


def test_a_client_for_one_caller_leaves_the_shared_one_as_it_was():
    with header_server() as (address, seen), Client(address, nomad_token="shared") as client:
        with client.with_nomad_token("own") as for_one_caller:
            for_one_caller.get_version()
        client.get_version()
        with pytest.raises(ValueError, match="a Nomad token is one word"):
            client.with_nomad_token(None)
    assert seen == [{"x-nomad-token": ["own"]}, {"x-nomad-token": ["shared"]}]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def test_the_package_imports_grpc_only_for_a_client():
    code = "import sys, meshplan, meshplan.v1.plan_service_pb2; print('grpc' in sys.modules)"
    assert python("-c", code) == b"False\n"


@pytest.mark.parametrize(
    "example", ["python/example_gate.py", "go/example/gate/main.go", "typescript/example/gate.ts"]
)
def test_the_docs_show_each_gate_as_it_is_run(example):
    text = (EXAMPLES.parent / "client" / example).read_text()
    assert f"\n{text}```\n" in (EXAMPLES.parent / "docs/clients.md").read_text()


class TestGate(GateBehaviour):
    @pytest.fixture
    def gate(self):
        return [sys.executable, EXAMPLES.parent / "client/python/example_gate.py"]


@pytest.mark.parametrize(
    ("example", "files", "code", "expected"),
    [
        ("example.py", FILES, 1, b"\nstale-upstream-address: "),
        ("example_asyncio.py", FILES[1:], 0, b"after.nomad.hcl FLEET_JOB_STATUS_ADDED"),
    ],
)
def test_examples(address, example, files, code, expected):
    command = [sys.executable, EXAMPLES.parent / "client" / "python" / example, address, *files]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, expected in done.stdout) == (code, True)
