"""What a request that sets `live` may hold, what it is answered, and who may learn what."""

import httpx
import pytest

from meshplan import InvalidInputError, Planner, ServiceError
from meshplan.v1 import fleet_pb2
from meshplan.v1.conclusion_pb2 import CONCLUSION_FAIL, CONCLUSION_INCOMPLETE, CONCLUSION_PASS
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Cluster, Target
from meshplan.v1.job_pb2 import Job
from meshplan.v1.live_pb2 import Live, LiveAudit
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_server.api.config_entries import KINDS
from tests.fleet import jobs as mesh
from tests.live.changing import MANAGER, NARROW, Served
from tests.live.cluster import ENVIRONMENT
from tests.live.test_folder import sized
from tests.support import job_input

RENAMED = job_input(mesh.job("api", mesh.meshed("renamed")))
ONLY_STORED = "plum-anchor-vellum"


def codes(entries):
    return {one.code for one in entries}


def fleet(asked, *files, **options):
    return mesh.merged(asked.plan_fleet(files, live=True, options=FleetOptions(**options)))


def with_value(value):
    return sized("shop", more=f'meta {{ relay = "{value}" }}')


@pytest.fixture
def planner(nomad):
    return Planner(live=True)


def test_without_a_cluster_each_live_request_is_refused():
    calls = (
        lambda: Planner().plan_update(desired=RENAMED, live=True),
        lambda: fleet(Planner(), FleetFile(desired=RENAMED)),
        lambda: Planner().audit_registrations(live=True),
    )
    for call in calls:
        with pytest.raises(ServiceError, match=r"FAILED_PRECONDITION: .*--live"):
            call()
    assert (Planner().get_version().live, Planner(live=True).get_version().live) == (False, True)


def test_a_request_that_is_not_live_reads_nothing(nomad, planner):
    reply = planner.plan_update(job_input(sized("a")), job_input(sized("a", 20_000)))
    assert (reply.conclusion, nomad.requests) == (CONCLUSION_PASS, [])


def test_the_desired_job_is_enough_for_a_guarded_runbook(nomad, served):
    index = nomad.run(sized("shop"))["JobModifyIndex"]
    given = job_input('variable "memory" {}\n' + sized("shop", "var.memory"), "shop.hcl")
    given.file.variable_files.add(name="prod.vars", text="memory = 300")
    [command] = [one.command for one in served.plan_update(desired=given, live=True).runbook][:1]
    assert command.startswith(f"nomad job run -check-index {index} ")
    assert command.endswith(" -var-file prod.vars shop.hcl")


def test_a_typed_job_is_submitted_as_json(served):
    typed = served.parse_job(job_input(sized("new"))).job
    command = served.plan_update(desired=typed, live=True).runbook[0].command
    assert ("-check-index 0 " in command, command.endswith(" -json -")) == (True, True)


def test_a_job_is_stopped_by_its_id(nomad, served):
    for text in (mesh.API, mesh.WEB):
        nomad.run(text)
    reply = served.plan_update(Job(id="api"), None, live=True)
    assert (reply.conclusion, "upstream-cut" in codes(reply.findings)) == (CONCLUSION_FAIL, True)
    both = [FleetFile(current={"job": Job(id=name)}) for name in ("api", "web")]
    assert (fleet(served, *both).conclusion, fleet(served, *both).summary.removed) == (
        CONCLUSION_PASS,
        2,
    )


def test_a_misspelt_job_is_not_stopped_in_silence(served):
    with pytest.raises(InvalidInputError, match='no job "apo" in namespace "default"'):
        served.plan_update(Job(id="apo"), None, live=True)
    reply = fleet(served, FleetFile(current={"job": Job(id="apo")}))
    assert (reply.conclusion, reply.summary.invalid) == (CONCLUSION_INCOMPLETE, 1)


def test_a_fleet_counts_the_jobs_that_it_does_not_hold(nomad, served):
    for text in (mesh.API, mesh.WEB):
        nomad.run(text)
    reply = fleet(served, FleetFile(desired=RENAMED), environment="prod")
    statuses = {one.job.id: (one.status, one.job.environment) for one in reply.jobs}
    assert statuses == {
        "api": (fleet_pb2.FLEET_JOB_STATUS_CHANGED, "prod"),
        "web": (fleet_pb2.FLEET_JOB_STATUS_UNMANAGED, "prod"),
    }
    assert [one.finding.code for one in reply.findings] == ["upstream-cut"]
    assert reply.summary.cluster_index == nomad.index
    assert not any(one.job.environment for one in fleet(served, FleetFile(desired=RENAMED)).jobs)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"current": RENAMED}, "only `desired`"),
        ({"desired": None}, "only `desired`"),
        ({"other_jobs": [RENAMED]}, "`other_jobs` cannot be set"),
        ({"cluster": Cluster(nodes_json="[]")}, "`nodes_json` cannot be set"),
        ({"cluster": Cluster(whole_cluster=True)}, "`whole_cluster` cannot be set"),
        ({"desired": {"job": Job()}}, "no ID"),
        ({"target": Target(namespace="*")}, "one namespace"),
        ({"target": Target(namespace="nowhere")}, 'no namespace "nowhere"'),
    ],
)
def test_what_the_reading_would_overrule_is_refused(served, fields, message):
    request = PlanUpdateRequest(**{"desired": RENAMED, "live": Live()} | fields)
    with pytest.raises(InvalidInputError, match=message):
        served.call("PlanUpdate", request)


def test_a_fleet_and_an_audit_refuse_the_same(served):
    with pytest.raises(InvalidInputError, match="`unmanaged` cannot be set"):
        fleet(served, FleetFile(current=RENAMED, unmanaged=True))
    with pytest.raises(InvalidInputError, match="`jobs` cannot be set"):
        served.audit_registrations(jobs=[RENAMED], live=True)
    with pytest.raises(InvalidInputError, match="confirm_after"):
        served.audit_registrations(live=LiveAudit(confirm_after={"seconds": -1}))


def test_the_request_is_left_as_it_was(nomad, served):
    nomad.run(mesh.API)
    request = PlanUpdateRequest(desired=RENAMED, live=Live())
    served.call("PlanUpdate", request)
    assert request == PlanUpdateRequest(desired=RENAMED, live=Live())


def test_without_fit_nothing_is_said_to_fit(served):
    reply = served.plan_update(desired=job_input(sized("new")), live=Live(without_fit=True))
    assert "nodes-not-read" in codes(reply.not_checked)


def test_the_namespace_that_the_server_runs_in_is_not_the_callers(nomad, monkeypatch):
    monkeypatch.setenv("NOMAD_NAMESPACE", "tools")
    with Served() as served:
        assert served.plan_update(desired=RENAMED, live=True).target.namespace == "default"


@pytest.mark.parametrize(
    ("is_secure", "token", "is_shown"),
    [(True, None, False), (True, MANAGER, True), (True, NARROW, True), (False, "any", False)],
)
def test_only_a_token_that_nomad_knows_unlocks_stored_values(
    nomad, served, is_secure, token, is_shown
):
    if is_secure:
        nomad.secure()
    nomad.run(with_value(ONLY_STORED))
    asked, edited = served.with_nomad_token(token), job_input(with_value("other"))
    replies = (
        asked.plan_update(desired=edited, live=True, show_secrets=True),
        fleet(asked, FleetFile(desired=edited), show_secrets=True),
    )
    assert [ONLY_STORED in str(reply) for reply in replies] == [is_shown] * 2


def test_a_narrow_token_is_answered_as_if_nothing_were_kept(nomad, served, monkeypatch):
    nomad.secure()
    nomad.run(mesh.API)
    nomad.run(mesh.job("payroll", mesh.meshed("payroll", "api")), Namespace="team")
    for token in (None, MANAGER):
        wide = served.with_nomad_token(token).plan_update(desired=RENAMED, live=True)
        assert "payroll" in str(wide)
    narrow = served.with_nomad_token(NARROW)
    reply = narrow.plan_update(desired=RENAMED, live=True)
    assert "payroll" not in f"{reply}{fleet(narrow, FleetFile(desired=RENAMED))}"
    assert "other-jobs-hidden" in codes(reply.not_checked)
    with pytest.raises(ServiceError, match="PERMISSION_DENIED"):
        narrow.plan_update(Job(id="payroll", namespace="team"), None, live=True)

    monkeypatch.setenv("NOMAD_TOKEN", NARROW)
    alone = Planner(live=True)
    assert reply == alone.plan_update(desired=RENAMED, live=True)


def test_a_token_that_nomad_does_not_know_is_refused_and_not_repeated(nomad, served):
    nomad.secure()
    with pytest.raises(ServiceError, match="PERMISSION_DENIED") as raised:
        served.with_nomad_token("a-wrong-token").plan_update(desired=RENAMED, live=True)
    assert "a-wrong-token" not in str(raised.value)


@pytest.mark.parametrize(("refused", "code"), [("bad", "PERMISSION_DENIED"), ("", "UNAVAILABLE")])
def test_a_task_socket_that_fails_one_token_has_refused_it(
    nomad, served, monkeypatch, refused, code
):
    answer = nomad._answer

    def socket(request):
        if refused in request.headers["X-Nomad-Token"]:
            return httpx.Response(500, text="Server error authenticating request")
        return answer(request)

    monkeypatch.setattr(nomad.transport, "handler", socket)
    with pytest.raises(ServiceError, match=code):
        served.with_nomad_token("bad").plan_update(desired=RENAMED, live=True)


def test_a_callers_token_does_not_go_to_nomad_without_tls(nomad, monkeypatch):
    for name in ("NOMAD_TOKEN", "MESHPLAN_ALLOW_PLAINTEXT_TOKEN"):
        monkeypatch.delenv(name)
    with Served() as served, pytest.raises(ServiceError, match=r"FAILED_PRECONDITION.*without TLS"):
        served.with_nomad_token(MANAGER).plan_update(desired=RENAMED, live=True)
    assert not any("X-Nomad-Token" in one.headers for one in nomad.requests)


def test_consul_is_not_read_for_a_narrow_token(nomad, monkeypatch):
    nomad.secure()
    nomad.run(mesh.API)
    nomad.consul |= {f"/v1/config/{kind}": [] for kind in KINDS}
    monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    with Served() as served:
        narrow = served.with_nomad_token(NARROW)
        plan = narrow.plan_update(desired=RENAMED, live=True)
        audit = narrow.audit_registrations(live=True)
        assert not [one for one in nomad.requests if one.url.host == "consul"]
        for reply in (plan, audit):
            assert "send a Nomad token that has read-job in every namespace" in str(reply)
        served.with_nomad_token(MANAGER).plan_update(desired=RENAMED, live=True)
        assert nomad.asked("/v1/config/proxy-defaults")
