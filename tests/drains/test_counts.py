"""How many of a group run before, at the lowest point and after, and whether the drain waits."""

import pytest

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from tests.drains.sites import Site, ends, group, job
from tests.fit import clusters

CANARY = "update {\ncanary = 1\n}"
RACKS = 'constraint {\ndistinct_property = "${meta.rack}"\nvalue = "2"\n}'


def migrating(limit):
    return f"migrate {{\nmax_parallel = {limit}\n}}"


@pytest.mark.parametrize(
    ("limit", "spare_memory", "want", "waits"),
    [
        (1, 1024, "FITS 4 3 4", False),
        (2, 1024, "FITS 4 2 4", False),
        (0, 1024, "FITS 4 1 4", True),
        (1, 1023, "BLOCKS 4 3 3", False),  # the last is stopped though nothing takes its successor
        (1, 512, "BLOCKS 4 2 2", True),
        (2, 512, "BLOCKS 4 2 2", False),
    ],
)
def test_a_drain_moves_as_many_at_once_as_migrate_allows(limit, spare_memory, want, waits):
    site = Site(1024, spare_memory).run(job(count=4, more=migrating(limit)), on=[0, 0, 0, 1])
    reply = site.plan(drain=[0])
    assert (ends(reply), reply.waits_for_deadline) == ({"shop": want}, waits)


def test_a_lost_node_takes_everything_at_once():
    reply = Site(1024, 1024).run(job(count=4), on=[0, 0, 0, 1]).plan(lose=[0])
    assert (ends(reply), reply.waits_for_deadline) == ({"shop": "FITS 4 1 4"}, False)


def test_the_drainer_counts_on_a_node_that_is_lost_as_it_begins():
    site = Site(1024, 1024, 1024).run(job(count=3), on=[0, 1, 2])
    assert ends(site.plan(drain=[0], lose=[1])) == {"shop": "FITS 3 1 3"}


def test_a_group_that_is_short_already_holds_the_drain_and_still_fits():
    site = Site(1024, 1024).run(
        job(count=3, more="reschedule {\nattempts = 0\nunlimited = false\n}"), on=[0, 1, 1]
    )
    site.allocations[-1]["ClientStatus"] = "failed"
    reply = site.plan(drain=[0])
    assert ends(reply) == {"shop": "FITS 2 1 2"}
    assert "1 short of its count already" in group(reply).waits_because


@pytest.mark.parametrize(
    ("change", "version", "want", "waits"),
    [
        ({"drain": [0]}, "1.11.3", "BLOCKS 1 0 0", True),
        ({"drain": [0]}, "1.9.7", "FITS 1 0 1", True),
        ({"lose": [0]}, "1.11.3", "FITS 1 0 1", False),
    ],
)
def test_batch_work_is_replaced_when_lost_and_no_longer_when_drained(change, version, want, waits):
    site = Site(1024, 1024).run(job(kind="batch"), on=[0])
    reply = site.plan(**change, target={"nomad_version": version})
    assert (ends(reply), reply.waits_for_deadline) == ({"shop": want}, waits)


@pytest.mark.parametrize(
    ("kind", "ignore_system", "want", "waits"),
    [
        ("system", False, "FITS 2 1 1", False),
        ("system", True, "FITS 2 2 2", False),
        ("sysbatch", True, "FITS 2 1 1", True),
    ],
)
def test_a_job_on_every_node_needs_no_successor(kind, ignore_system, want, waits):
    site = Site(1024, 1024).run(job(kind=kind), on=[0, 1])
    reply = site.plan(drain=[0], ignore_system=ignore_system)
    assert (ends(reply), reply.waits_for_deadline) == ({"shop": want}, waits)


def test_a_loss_has_a_system_job_fill_its_gap_and_so_take_the_room():
    site = Site(1024, 300).run(job(), on=[0]).run(job("logs", kind="system"), on=[0])
    assert ends(site.plan(lose=[0]))["shop"] == "DEPENDS 1 0 0"


def test_an_old_allocation_moves_as_the_old_version_until_promotion():
    site = Site(512, 256, 900).run(job(count=2, more=CANARY), on=[0, 2])
    site.run(job(count=2, memory=600, more=CANARY), on=[2]).deploy(canaries=1)
    assert ends(site.plan(drain=[0])) == {"shop": "FITS 3 2 3"}


def test_a_canary_that_finds_no_node_holds_the_old_allocations_back():
    site = Site(900, 512).run(job(count=2, more=CANARY), on=[0, 1])
    site.run(job(count=2, memory=600, more=CANARY), on=[0]).deploy(canaries=1)
    reply = site.plan(lose=[0])
    assert ends(reply) == {"shop": "BLOCKS 3 1 1"}
    assert "no node can take its canary" in group(reply).reasons


def test_a_paused_deployment_places_no_canary_again():
    site = Site(1024, 1024).run(job(more=CANARY), on=[1])
    site.run(job(image="app:2", more=CANARY), on=[0]).deploy("paused", canaries=1)
    assert ends(site.plan(lose=[0])) == {"shop": "BLOCKS 2 1 1"}


def test_a_canary_that_is_lost_with_every_old_allocation_may_not_come_back():
    site = Site(1024, 1024).run(job(count=2, more=CANARY), on=[0, 0])
    site.run(job(count=2, image="app:2", more=CANARY), on=[0]).deploy(canaries=1)
    assert ends(site.plan(lose=[0]))["shop"].startswith("DEPENDS 3 0")


def test_in_a_rollout_a_successor_has_the_new_size():
    site = Site(512, 900).run(job(count=2), on=[0])
    site.run(job(count=2, memory=600), on=[1], first=1).deploy()
    assert ends(site.plan(drain=[0])) == {"shop": "BLOCKS 2 1 1"}


@pytest.mark.parametrize(("change", "want"), [("drain", "FITS 2 1 2"), ("lose", "DEPENDS 2 0 1")])
def test_distinct_property_overcounts_only_what_is_lost_together(change, want):
    site = Site(1024, 1024).run(job(count=2, more=RACKS), on=[0, 0])
    for node in site.nodes:
        node["Meta"] = {"rack": "a"}
    assert ends(site.plan(**{change: [0]})) == {"shop": want}


def test_distinct_hosts_does_not_join_the_groups_of_two_jobs():
    apart = "constraint {\ndistinct_hosts = true\n}"
    site = (
        Site(1024, 1024)
        .run(job(of_the_job=apart), on=[0])
        .run(job("blog", of_the_job=apart), on=[0])
    )
    assert ends(site.plan(lose=[0])) == {"shop": "FITS 1 0 1", "blog": "FITS 1 0 1"}


@pytest.mark.parametrize(
    ("block", "version", "verdict", "words"),
    [
        ('lost_after = "1h"', "1.11.3", "FITS", "after its reschedule delay of 30s"),
        ('lost_after = "1h"\nreplace = false', "1.11.3", "FITS", "once its lost_after of 1h"),
        ('lost_after = "1h"\nreplace = false', "1.9.7", "BLOCKS", "keeps Nomad from replacing"),
        ('stop_on_client_after = "2m"', "1.11.3", "FITS", "after its stop_on_client_after of 2m"),
    ],
)
def test_disconnect_decides_when_a_lost_allocation_is_replaced(block, version, verdict, words):
    site = Site(1024, 1024).run(job(count=2, more=f"disconnect {{\n{block}\n}}"), on=[0, 1])
    reply = site.plan(lose=[0], target={"nomad_version": version})
    assert ends(reply)["shop"].startswith(verdict)
    assert words in " ".join(group(reply).reasons)


@pytest.mark.parametrize(("deadline", "want"), [(3600 * 10**9, "DEPENDS 1 0 0"), (0, "FITS 1 0 1")])
def test_a_drain_that_is_under_way_wants_room_too_unless_it_never_ends(deadline, want):
    site = Site(1024, 1024, 256).run(job(), on=[0]).run(job("blog", more=migrating(0)), on=[1])
    site.nodes[1] |= {
        "DrainStrategy": {"Deadline": deadline},
        "SchedulingEligibility": "ineligible",
    }
    assert ends(site.plan(drain=[0])) == {"shop": want}


def test_a_launched_job_that_is_not_given_is_taken_from_its_parent():
    site = Site(1024, 1024).run(job(kind="batch", of_the_job="parameterized {}"), on=[0])
    site.allocations[0]["JobID"] = "shop/dispatch-1800000000-1a2b3c4d"
    reply = site.plan(lose=[0])
    assert ends(reply) == {"shop/dispatch-1800000000-1a2b3c4d": "FITS 1 0 1"}
    assert "launched-like-its-parent" in [one.code for one in reply.assumptions]


@pytest.mark.parametrize(
    ("status", "canaries", "want"),
    [("running", 1, "BLOCKS 3 2 2"), ("paused", 0, "BLOCKS 2 1 1"), ("failed", 0, "BLOCKS 2 1 1")],
)
def test_a_deployment_holds_back_the_successor_that_waits_for_a_stop(status, canaries, want):
    more = f'disconnect {{\nstop_on_client_after = "2m"\n}}\nupdate {{\ncanary = {canaries}\n}}'
    site = Site(2048, 2048).run(job(count=2, more=more), on=[0, 1])
    site.run(job(count=2, memory=300, more=more), on=[1] * canaries).deploy(status, canaries)
    reply = site.plan(lose=[0])
    assert ends(reply) == {"shop": want}
    assert "with stop_on_client_after" in " ".join(group(reply).reasons)


def test_sysbatch_work_on_a_node_that_is_down_does_not_run():
    site = Site(1024, 1024, 1024).run(job(kind="sysbatch"), on=[0, 1, 2])
    site.nodes[2]["Status"] = "down"
    assert ends(site.plan(drain=[0])) == {"shop": "FITS 2 1 1"}


def test_a_disconnected_canary_costs_an_old_allocation_for_a_while():
    more = 'disconnect {\nlost_after = "1h"\n}\nupdate {\ncanary = 1\n}'
    site = Site(2048, 2048).run(job(count=2, more=more), on=[1, 1])
    site.run(job(count=2, memory=300, more=more), on=[0]).deploy(canaries=1)
    assert ends(site.plan(lose=[0])) == {"shop": "FITS 3 1 3"}


def test_ignoring_system_jobs_does_not_spare_an_old_version():
    site = Site(1024, 1024).run(job(kind="system"), on=[0])
    site.run(job(kind="system", memory=200), on=[1]).deploy("paused")
    assert ends(site.plan(drain=[0], ignore_system=True)) == {"shop": "FITS 2 1 1"}


def test_the_first_wave_of_a_drain_goes_before_a_lost_node_is_missed():
    reply = Site(256, 256, 256).run(job(count=3), on=[0, 1, 2]).plan(drain=[0], lose=[1])
    assert ends(reply) == {"shop": "BLOCKS 3 1 1"}
    assert not reply.waits_for_deadline


@pytest.mark.parametrize(("lose", "want"), [([], FIT_VERDICT_BLOCKS), ([1], FIT_VERDICT_DEPENDS)])
def test_drained_batch_work_may_come_back_if_its_job_also_loses_a_node(lose, want):
    text = clusters.job(clusters.group(), clusters.group("side"), kind="batch")
    site = Site(1024, 1024, 1024).run(text, on=[0, 1])
    site.allocations[1] |= {"Name": "shop.side[0]", "TaskGroup": "side"}
    reply = site.plan(drain=[0], lose=lose)
    assert [one.verdict for one in reply.groups if one.name == "web"] == [want]


def test_a_queued_allocation_takes_the_place_of_a_drained_one_only_once_that_has_stopped():
    site = Site(1024, 1024).run(job(count=5, more=RACKS), on=[0, 1])
    for node in site.nodes:
        node["Meta"] = {"rack": "a"}
    assert ends(site.plan(drain=[0])) == {"shop": "FITS 2 1 2"}


def test_the_deadline_of_this_drain_replaces_the_batch_work_of_an_earlier_one():
    site = Site(1024, 1024, 1024).run(job(kind="batch", count=2), on=[0, 1])
    site.nodes[1] |= {"DrainStrategy": {"Deadline": 10**9}, "SchedulingEligibility": "ineligible"}
    assert ends(site.plan(drain=[0])) == {"shop": "BLOCKS 2 0 1"}
