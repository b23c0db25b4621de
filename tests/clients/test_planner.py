"""The planner in-process, and what only the newer methods do."""

import inspect
import subprocess
import sys
from importlib.metadata import version

import pytest

import meshplan.v1
from meshplan import Client, InvalidInputError, Planner
from meshplan.v1 import RENDER_FORMAT_TEXT, SEVERITY_WARNING, FleetFile, RenderOptions
from meshplan.v1.plan_service_pb2 import DESCRIPTOR
from meshplan_server.api.methods import METHODS
from tests.clients.calls import AUDIT, BAD, GOOD_CALLS, NODES
from tests.rpc.running import AFTER, BEFORE, LocalServer


def public_methods(kind):
    return {
        name: list(inspect.signature(getattr(kind, name)).parameters)
        for name in dir(kind)
        if name[0] != "_"
    }


def test_it_has_the_clients_methods():
    methods = public_methods(Client)
    del methods["with_nomad_token"]  # it is about a connection, and a Planner has none
    assert public_methods(Planner) == methods


def test_every_rpc_is_served_wrapped_and_called_by_every_client():
    rpcs = set(DESCRIPTOR.services_by_name["PlanService"].methods_by_name)
    wrapped = {name.title().replace("_", "") for name in public_methods(Planner)}
    assert rpcs == set(METHODS) == {call.method for call in GOOD_CALLS} == rpcs & wrapped


def test_it_answers_as_a_server_does():
    files = [FleetFile(current=BEFORE, desired=AFTER)]
    with LocalServer() as server, Client(server.address) as client, Planner() as planner:
        assert planner.plan_update(BEFORE, AFTER) == client.plan_update(BEFORE, AFTER)
        assert list(planner.plan_fleet(files)) == list(client.plan_fleet(files))
    with pytest.raises(InvalidInputError, match=r"schön\.hcl:2"):
        planner.plan_update(BEFORE, BAD)


def test_it_gathers_the_files_that_a_job_reads(tmp_path):
    (tmp_path / "owner").write_text("shop")
    (tmp_path / "job.hcl").write_text(
        'job "a" {\n meta {\n owner = file("owner")\n}\n task "t" { driver = "exec" }\n}'
    )
    job = Planner().load_job(tmp_path / "job.hcl", working_directory=tmp_path)
    assert Planner().parse_job(job).job.meta["owner"] == "shop"


def test_it_needs_no_grpc():
    script = "import sys, meshplan; meshplan.Planner().get_version(); print('grpc' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_every_message_is_importable_from_the_package():
    files = [DESCRIPTOR, *DESCRIPTOR.dependencies]
    for name, message in (item for file in files for item in file.message_types_by_name.items()):
        assert getattr(meshplan.v1, name).DESCRIPTOR is message


def test_the_version():
    reply = Planner().get_version()
    assert reply.version == version("meshplan")
    assert reply.default_nomad_version == Planner().parse_job(AFTER).target.nomad_version
    assert reply.default_nomad_version in reply.measured_nomad_versions


def test_explaining():
    [one] = Planner().explain_finding("group-renamed").explanations
    assert (one.code, one.severities[0]) == ("group-renamed", SEVERITY_WARNING)
    assert one.summary.startswith("A renamed group")
    assert one in Planner().explain_finding().explanations
    with pytest.raises(InvalidInputError) as caught:
        Planner().explain_finding("group-renamd")
    assert caught.value.diagnostics[0].fix == 'did you mean "group-renamed"?'


def test_nodes_are_named_one_or_many_and_a_job_needs_no_state_of_its_own():
    given = {"jobs": [NODES["jobs"][0]["job"]], "cluster": NODES["cluster"]}
    reply = Planner().plan_nodes(drain="node-0", lose=["node-1"], **given)
    assert [(one.name, one.lost) for one in reply.nodes] == [("node-0", False), ("node-1", True)]
    assert (reply.groups[0].running_after, reply.rendered) == (0, "")
    with pytest.raises(TypeError, match="`jobs` is required"):
        Planner().plan_nodes(drain="node-0")


def test_an_audit_is_rendered_only_on_request():
    assert not Planner().audit_registrations(**AUDIT).rendered
    reply = Planner().audit_registrations(**AUDIT, render=RenderOptions(format=RENDER_FORMAT_TEXT))
    assert reply.rendered.startswith("clean: ")
