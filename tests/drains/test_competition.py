"""Groups that want the same room, against trying every order and every node."""

import functools
import random
import re

import pytest

from meshplan.v1.fit_pb2 import FitVerdict
from tests.drains.sites import Site, codes, ends, group, job
from tests.fit import clusters
from tests.plan.states import NOW


def possible_ends(free, sizes, counts):
    """Each way in which placing can end, as how many of each group are left without a node."""

    @functools.cache
    def from_here(free, left):
        moves = [
            (less(free, node, sizes[one]), less(left, one, 1))
            for one in range(len(sizes))
            for node in range(len(free))
            if left[one] and sizes[one] <= free[node]
        ]
        return frozenset().union(*(from_here(*move) for move in moves)) if moves else {left}

    def less(amounts, at, by):
        return (*amounts[:at], amounts[at] - by, *amounts[at + 1 :])

    return from_here(tuple(free), tuple(counts))


def random_site(seed):
    rng = random.Random(seed)
    sizes = [rng.choice((100, 200, 300, 500)) for _ in range(rng.randint(1, 3))]
    counts = [rng.randint(1, 2) for _ in sizes]
    free = [rng.choice((50, 200, 300, 400, 600, 900)) for _ in range(rng.randint(1, 3))]
    site = Site(4000, *(amount + 1000 for amount in free))
    site.run(job("filler", len(free), 1000), on=range(1, len(free) + 1))
    for number, (size, count) in enumerate(zip(sizes, counts, strict=True)):
        site.run(job(f"job-{number}", count, size), on=[0] * count)
    return site, possible_ends(free, sizes, counts)


@pytest.mark.parametrize("seed", range(60))
def test_each_verdict_is_that_of_all_the_possible_ends(seed):
    site, possible = random_site(seed)
    reply = site.plan(lose=[0])
    verdicts = {frozenset([False]): "FITS", frozenset([True]): "BLOCKS"}
    unsure = []
    for name, end in ends(reply).items():
        number = int(name[-1])
        want = verdicts.get(frozenset(bool(left[number]) for left in possible), "DEPENDS")
        assert end.split()[0] == want
        unsure += [number] * (want == "DEPENDS")
    one_must_lose = bool(unsure) and all(any(left[n] for n in unsure) for left in possible)
    assert ("displaced-groups-compete" in codes(reply)) == one_must_lose


def follow(site, way):
    if freed := re.fullmatch(r"free (\d+) MB of memory on node node-(\d)", way):
        site.nodes[int(freed[2])]["NodeResources"]["Memory"]["MemoryMB"] += int(freed[1])
    else:
        count = re.fullmatch(r"add (a|\d) nodes? like node-0", way)[1]
        site.nodes += Site(*[4000] * 9).nodes[6 : 6 + (1 if count == "a" else int(count))]


def test_each_way_to_make_room_makes_the_group_fit():
    followed = []
    for seed in range(40):
        for one in random_site(seed)[0].plan(lose=[0]).groups:
            for way in one.ways_to_fit:
                follow(site := random_site(seed)[0], way)
                assert ends(site.plan(lose=[0]))[one.job.id].startswith("FITS"), (seed, way)
                followed.append(way.split()[0])
    assert min(followed.count("free"), followed.count("add")) > 10


def test_the_least_that_must_be_freed_and_a_node_that_may_be_opened_are_named():
    site = Site(1024, 511, 1024).run(job(count=2), on=[0, 1])
    site.nodes[2]["SchedulingEligibility"] = "ineligible"
    assert list(group(site.plan(drain=[0])).ways_to_fit) == [
        "make node node-2 eligible",
        "free 1 MB of memory on node node-1",
        "add a node like node-0",
    ]


def test_no_new_node_helps_a_group_that_is_pinned_to_its_own():
    pinned = 'constraint {\nattribute = "${node.unique.name}"\nvalue = "node-0"\n}'
    found = group(Site(1024, 1024).run(job(more=pinned), on=[0]).plan(drain=[0]))
    assert (found.running_after, list(found.ways_to_fit)) == (0, [])
    assert [one.kind for one in found.ruled_out] == ["constraint", "status"]


def preempting(*memories):
    site = Site(*memories).run(job(memory=600, of_the_job="priority = 80"), on=[0])
    site.scheduler["PreemptionConfig"] = {"ServiceSchedulerEnabled": True}
    return site


def test_what_is_evicted_is_named():
    reply = preempting(1024, 700).run(job("blog"), on=[1]).plan(lose=[0])
    assert ends(reply) == {"shop": "FITS 1 0 1"}
    assert [(one.job, one.node, one.certain) for one in group(reply).evictions] == [
        ("blog", "node-1", True)
    ]
    assert codes(reply) == ["displaced-group-evicts"]


def test_nothing_is_evicted_while_a_node_has_room():
    reply = preempting(1024, 700, 600).run(job("blog"), on=[1]).plan(lose=[0])
    assert (list(group(reply).evictions), codes(reply)) == ([], [])


@pytest.mark.parametrize(("memory", "want"), [(256, "DEPENDS 2 0 1"), (512, "FITS 2 0 2")])
def test_a_displaced_group_must_find_room_for_what_is_evicted_of_it_too(memory, want):
    site = preempting(1024, 700, memory).run(job("blog", count=2), on=[0, 1])
    site.nodes[1]["NodeResources"]["Cpu"]["CpuShares"] = 150  # for one allocation
    assert ends(site.plan(lose=[0]))["blog"] == want


def test_many_groups_of_all_sizes_are_proved_to_fit_where_the_sums_leave_no_doubt():
    site = Site(12_000, 8000, 8000, 8000)
    for number, size in enumerate((128, 256, 512, 1024) * 5 + (2048,)):
        site.run(job(f"job-{number}", memory=size), on=[0])
    assert {end.split()[0] for end in ends(site.plan(lose=[0])).values()} == {"FITS"}


@pytest.mark.parametrize(
    ("algorithm", "want"), [("binpack", "FITS"), ("spread", "DEPENDS"), (None, "DEPENDS")]
)
def test_a_small_group_takes_the_only_large_node_only_if_that_scores_best(algorithm, want):
    site = Site(1024, 700, 300).run(job(memory=600), on=[0]).run(job("blog", memory=200), on=[0])
    site.scheduler["SchedulerAlgorithm"] = algorithm
    assert ends(site.plan(lose=[0]))["shop"].split()[0] == want


@pytest.mark.parametrize(("most", "want"), [(1, "DEPENDS"), (2, "FITS")])
def test_the_volumes_of_two_jobs_count_towards_one_nodes_limit(most, want):
    site = Site(1024, 1024)
    modes = 'access_mode = "single-node-writer"\nattachment_mode = "file-system"'
    for name in ("shop", "blog"):
        site.run(
            job(name, more=f'volume "v" {{\ntype = "csi"\nsource = "{name}"\n{modes}\n}}'), [0]
        )
        site.volumes.append({"ID": name, "PluginID": "disks"})
    site.nodes[1]["CSINodePlugins"] = {"disks": {"Healthy": True, "NodeInfo": {"MaxVolumes": most}}}
    assert {end.split()[0] for end in ends(site.plan(drain=[0])).values()} == {want}


def test_the_rollout_of_a_system_job_names_what_it_evicts():
    site = Site(1024, 512).run(job(kind="system"), on=[1])
    site.run(job(kind="system", memory=400), on=[0]).deploy()
    site.run(job("blog", of_the_job="priority = 20"), on=[1])
    site.scheduler["PreemptionConfig"] = {"SystemSchedulerEnabled": True}
    assert [one.job for one in group(site.plan(drain=[0])).evictions] == ["blog"]


@pytest.mark.parametrize(("preempts", "want"), [(True, "DEPENDS"), (False, "FITS")])
def test_a_group_that_evicts_too_few_holds_up_the_rest_of_its_job(preempts, want):
    """Nomad overlooks "web" on node 1, takes "blog" to be enough, and rejects the node's plan."""
    groups = clusters.group(count=2, memory=600) + clusters.group("side", count=1, memory=10)
    site = Site(1024, 1024).run(clusters.job(groups), on=[0, 1])
    side = {"ID": "side", "Name": "shop.side[0]", "TaskGroup": "side"}
    site.allocations.append(site.allocations[0] | side)
    site.run(job("blog", of_the_job="priority = 20"), on=[1])
    site.scheduler["PreemptionConfig"] = {"ServiceSchedulerEnabled": preempts}
    verdicts = {one.name: FitVerdict.Name(one.verdict) for one in site.plan(lose=[0]).groups}
    assert verdicts == {"web": "FIT_VERDICT_BLOCKS", "side": f"FIT_VERDICT_{want}"}


def test_a_group_that_is_about_to_be_rescheduled_evicts_once_a_successor_has_its_room():
    site = Site(1024, 700, 700).run(job(memory=600), on=[0])
    site.run(job("blog", memory=600, of_the_job="priority = 45"), on=[1])
    failed = {"ClientStatus": "failed", "ModifyTime": NOW * 10**9}
    site.run(job("api", memory=600, of_the_job="priority = 55"), on=[2], **failed)
    site.scheduler["PreemptionConfig"] = {"ServiceSchedulerEnabled": True}
    reply = site.plan(drain=[0])
    assert [(one.job, one.certain) for one in group(reply).evictions] == [("blog", False)]
    assert "displaced-group-evicts" in codes(reply)


def test_what_has_a_higher_priority_is_spared_if_the_lower_ones_free_enough():
    site = preempting(1024, 1000).run(job("wiki", memory=100, of_the_job="priority = 15"), [0])
    site.run(job("logs", memory=700, of_the_job="priority = 20"), on=[1])
    site.run(job("blog", memory=100), on=[1])
    assert [one.job for one in group(site.plan(lose=[0])).evictions] == ["logs"]


def test_a_job_that_waits_may_take_the_room_first():
    site = Site(1024, 300).run(job(), on=[0]).run(job("blog", count=2, memory=40), on=[1])
    assert ends(site.plan(drain=[0])) == {"shop": "DEPENDS 1 0 0"}


def test_a_group_that_blocks_is_given_the_end_in_which_its_rival_goes_first():
    site = Site(1024, 300).run(job("blog", count=2), on=[0, 0]).run(job(), on=[0])
    assert ends(site.plan(lose=[0]))["blog"] == "BLOCKS 2 0 0"


def test_a_pass_that_evicts_too_few_beside_its_own_successor_places_neither():
    site = Site(2048, 1000).run(job(count=2, memory=600, of_the_job="priority = 80"), on=[0, 0])
    site.run(job("blog", memory=100), on=[1])
    site.scheduler["PreemptionConfig"] = {"ServiceSchedulerEnabled": True}
    assert ends(site.plan(lose=[0])) == {"shop": "BLOCKS 2 0 0"}


def test_a_job_that_waits_with_no_allocation_yet_may_evict_a_displaced_group():
    site = Site(1024, 300).run(job(count=2, of_the_job="priority = 20"), on=[0, 1])
    site.run(job("blog"), on=[])
    site.scheduler["PreemptionConfig"] = {"ServiceSchedulerEnabled": True}
    assert [one.job for one in group(site.plan(lose=[0])).evictions] == ["shop"]


@pytest.mark.parametrize(("priority", "want"), [(20, "DEPENDS"), (75, "BLOCKS")])
def test_on_a_large_cluster_losing_any_node_only_tells_that_a_group_may_evict(priority, want):
    site = preempting(1024, 700, *[100] * 30)
    site.run(job("blog", of_the_job=f"priority = {priority}"), on=[1])
    [loss] = site.plan(lose_any=True).losses
    assert (loss.node.name, ends(loss)) == ("node-0", {"shop": f"{want} 1 0 0"})
