import pytest

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE, Action
from tests.recorded.cases import each
from tests.support import group, plan


@each("updates")
def test_first_pass_is_nomads_on_every_recorded_version(case):
    cluster = Cluster(node_count=case["nodes"], job_stopped=case.get("before_stopped", False))
    for version, want in case["first_pass"].items():
        if want == "refused":
            with pytest.raises(InvalidInputError):
                plan(case["before"], case["after"], version=version, cluster=cluster)
            continue
        reply = plan(case["before"], case["after"], version=version, cluster=cluster)
        for one in reply.groups:
            counts = {field.name: value for field, value in one.first_pass.ListFields()}
            assert counts == want.get(one.name, {}), f"group {one.name} on {version}"
            if counts.keys() & {"destructive", "canary"}:
                assert one.action == ACTION_REPLACE
                assert {cause.effect for cause in one.causes} == {ACTION_REPLACE}
            if one.action == ACTION_IN_PLACE and one.needs > one.action:
                assert any(f.group == one.name and f.fix for f in reply.findings)
        assert want.keys() <= {one.name for one in reply.groups}


@each("effects")
def test_needs_is_what_really_brought_the_change_about(case):
    reply = plan(case["before"], case["after"])
    got = group(reply, case["group"])
    want = [f"ACTION_{case[key].upper()}" for key in ("nomad_action", "required_action")]
    assert [Action.Name(got.action), Action.Name(got.needs)] == want
    codes = {finding.code for finding in reply.findings if finding.group == got.name}
    assert ("needless-replacement" in codes) == (got.needs < got.action == ACTION_REPLACE)
    if got.needs > got.action:
        assert codes
    elif got.needs == got.action == ACTION_IN_PLACE:
        assert {finding.severity for finding in reply.findings} <= {SEVERITY_INFO}
