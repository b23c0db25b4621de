"""Tags that hold values which only a client, a node or the deploy fills in."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO
from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from tests.fleet.jobs import fleet
from tests.routes.jobs import (
    group,
    job,
    job_of,
    listed,
    retry,
    router,
    said,
    service,
    warned,
)
from tests.support import plan


def with_stand_in(text):
    file = JobFile(
        name="a.hcl", text='variable "x" {}\n' + text, stand_ins=StandIns(variables=["*"])
    )
    return JobInput(file=file)


@pytest.mark.parametrize(
    ("value", "differs"),
    [
        ("${NOMAD_ALLOC_INDEX}", True),
        ("${NOMAD_ALLOC_ID}", True),
        ("${node.unique.name}", True),
        ("${meta.zone}", False),
        ("${NOMAD_JOB_NAME}", False),
    ],
)
def test_a_rule_conflicts_if_it_differs_between_allocations(value, differs):
    tags = router(host=f"{value}.example.com")
    assert warned(plan(None, job(tags))) == ["route-conflict"] * differs
    assert not said(plan(None, job(tags, count=1)))
    assert warned(plan(job(tags, count=1), job(tags))) == ["route-conflict"] * differs
    assert not said(plan(None, job(router(value, f"{value}.example.com"))))


def test_an_unknown_value_is_shown_by_its_name():
    [change] = plan(None, with_stand_in(job(router(host="${meta.zone}.${var.x}")))).routes
    assert list(change.after.addresses) == ["${meta.zone}.<var.x>"]


@pytest.mark.parametrize("name", ["${var.x}", "${NOMAD_ALLOC_ID}"])
def test_two_jobs_do_not_share_a_value_that_is_not_known(name):
    jobs = {one: with_stand_in(job(router(name, f"{one}.io"), name=one)) for one in ("a", "b")}
    assert not said(fleet({}, jobs))


def test_a_stand_in_for_a_host_hides_no_other_fault():
    old = with_stand_in(job(router(host="${var.x}")))
    slip = with_stand_in(job(router(host="${var.x}", entrypoint="web")))
    rolled = with_stand_in(job(router(host="${var.x}", priority=5), release=2))
    assert warned(plan(old, slip)) == ["route-broken"]
    assert warned(plan(old, rolled)) == ["route-dropped-in-rollout"]


def test_tags_that_are_computed_from_a_stand_in_give_only_information():
    tags = router(entrypoint="web")
    new = job(tags).replace(listed(tags), f"concat({listed(tags)}, [lower(var.x)])")
    reply = plan(job(router()), with_stand_in(new))
    assert [one.severity for one in said(reply)] == [SEVERITY_INFO]
    assert not any(one.outage or one.after.broken for one in reply.routes)


def test_tags_that_move_into_a_stand_in_take_nothing_away():
    tags, user = router() + retry(), job(router("b", "b.io", middlewares="patient"), name="b")
    hidden = with_stand_in(job(tags).replace(listed(tags), "[var.x]"))
    reply = fleet({"a": job(tags), "b": user}, {"a": hidden, "b": user})
    assert not warned(reply)
    assert all(one.HasField("after") and not one.outage for one in reply.routes)


def test_a_count_that_is_not_known_gives_only_information():
    old, new = job(router(), count="var.x"), job(router(priority=5), count="var.x", release=2)
    typed = (with_stand_in(one) for one in (old, new))
    assert [one.severity for one in said(plan(*typed))] == [SEVERITY_INFO]


def test_a_tasks_service_may_read_a_variable_that_the_job_does_not_show():
    tags = router("$${site.name}", priority="$${RANK}")
    assert not said(plan(None, job_of(group(task=service(tags)))))
    assert set(warned(plan(None, job(tags)))) == {"route-broken"}


@pytest.mark.parametrize(
    ("more", "mode", "config", "is_closed"),
    [
        ("", "bridge", "", True),
        ('address_mode = "alloc"', "bridge", "", False),
        ('address = "10.0.0.7"', "bridge", "", False),
        ("", "host", 'ports = ["http"]', True),
        ("", "host", 'network_mode = "host"', False),
    ],
)
def test_an_inner_port_is_closed_only_at_the_nodes_address(more, mode, config, is_closed):
    tags = [*router(), "traefik.http.services.shop.loadbalancer.server.port=${NOMAD_PORT_http}"]
    reply = plan(None, job(tags, more=more, mode=mode, config=config))
    assert warned(reply) == ["route-broken"] * is_closed
    assert [one.outage_status for one in reply.routes] == [502 * is_closed]


def test_doubt_about_the_tags_does_not_rule_out_connect_by_default():
    tags = router()
    new = job(tags, more="connect {\nsidecar_service {}\n}")
    assert not said(
        plan(
            None,
            with_stand_in(new.replace(listed(tags), f"concat({listed(tags)}, [lower(var.x)])")),
        )
    )
