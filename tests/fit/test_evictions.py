"""Which allocations of other jobs a rollout evicts, and how sure the plan is of that."""

import random
from collections import Counter

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.input_pb2 import Masking
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fit.test_answers import BLOCKS, DEPENDS, FITS, PORT, found
from tests.support import plan

PRIORITIES = {"low": 10, "lower": 5, "middle": 30, "equal": 50}
GPU = {"Vendor": "nvidia", "Type": "gpu", "Name": "t4", "Instances": [{"ID": "a", "Healthy": True}]}


def of(name, on=0, memory=400, index=0, **fields):
    return allocation(on, index, memory, of=name, **fields)


def holding(one, **of_the_task):
    one["AllocatedResources"]["Tasks"]["app"] |= of_the_task
    return one


def planned(new, load, nodes=1, old=None, **fields):
    switches = {f"{kind}SchedulerEnabled": True for kind in ("Service", "Batch", "System")}
    given = cluster(
        [node(number) for number in range(nodes)] if isinstance(nodes, int) else nodes,
        load,
        scheduler={"PreemptionConfig": switches},
        jobs=[{"ID": name, "Priority": priority} for name, priority in PRIORITIES.items()],
    )
    return plan(old, new, cluster=given, **fields)


def evictions(reply):
    """Each allocation as its job and its node's number, with a "?" unless it is certain."""
    named = (one for each in reply.groups for one in each.fit.evictions)
    return " ".join(sorted(f"{e.job}@{e.node[-1]}{'' if e.certain else '?'}" for e in named))


@pytest.mark.parametrize(
    ("new", "load", "nodes", "verdict", "evicted"),
    [
        pytest.param(group(memory=700), [of("low")], 2, FITS, "", id="another node has room"),
        pytest.param(group(memory=700), [of("low")], 1, FITS, "low@0", id="no choice"),
        pytest.param(
            group(memory=700), [of("low"), of("low", 1)], 2, FITS, "low@0? low@1?", id="either node"
        ),
        pytest.param(
            group(count=2, memory=700),
            [of("low"), of("low", 1)],
            2,
            FITS,
            "low@0 low@1",
            id="both nodes",
        ),
        pytest.param(
            group(count=3, memory=700),
            [of("low"), of("equal", 1)],
            3,
            BLOCKS,
            "low@0",
            id="it evicts and still blocks",
        ),
        pytest.param(
            group(memory=500),
            [of("low"), of("middle")],
            1,
            FITS,
            "low@0",
            id="the lowest is enough",
        ),
        pytest.param(
            group(memory=500),
            [of("lower", memory=50), of("low", memory=600), of("middle", memory=100)],
            1,
            FITS,
            "low@0 lower@0?",
            id="the lowest is not enough",
        ),
        pytest.param(
            group(memory=500),
            [of("low"), of("low", index=1)],
            1,
            FITS,
            "low@0? low@0?",
            id="either of one priority",
        ),
        pytest.param(
            group(count=2, memory=500),
            [of("low"), of("low", index=1)],
            1,
            FITS,
            "low@0 low@0",
            id="one victim each",
        ),
        pytest.param(
            group(count=2, memory=500),
            [of("low", memory=250, index=index) for index in range(4)],
            1,
            DEPENDS,
            "low@0? low@0? low@0? low@0?",
            id="its own allocation is overlooked",
        ),
        pytest.param(
            group(more=PORT),
            [of("middle", memory=100, port=80), of("low", memory=100)],
            1,
            FITS,
            "middle@0",
            id="the holder of a port",
        ),
        pytest.param(
            group(resources='device "gpu" {}'),
            [holding(of("middle"), Devices=[{"DeviceIDs": ["a"]}]), of("low", memory=100)],
            [node(0, devices=[GPU])],
            FITS,
            "middle@0",
            id="the holder of a device",
        ),
        pytest.param(
            group(resources="cores = 2"),
            [holding(of("low"), Cpu={"CpuShares": 6000, "ReservedCores": [0, 1, 2]})],
            1,
            BLOCKS,
            "",
            id="nobody is evicted for cores",
        ),
        pytest.param(
            group(), [of("low")], [node(0, NodeMaxAllocs=1)], FITS, "low@0", id="node_max_allocs"
        ),
        pytest.param(
            group("a", memory=500) + group("b", memory=500),
            [of("low")],
            2,
            FITS,
            "",
            id="two groups have room in any order",
        ),
        pytest.param(
            group("a", memory=500) + group("b", memory=700),
            [of("low")],
            2,
            FITS,
            "low@0?",
            id="one group may take the room of another",
        ),
    ],
)
def test_a_service_evicts_only_when_no_node_has_room(new, load, nodes, verdict, evicted):
    reply = planned(job(new), load, nodes)
    assert (reply.groups[0].fit.verdict, evictions(reply)) == (verdict, evicted)
    warnings = [
        one for one in found(reply, "preempts-other-jobs") if one.severity == SEVERITY_WARNING
    ]
    assert bool(warnings) == bool(evicted)


def test_a_successor_takes_the_room_of_its_predecessor_before_it_evicts():
    old, new = (job(group(memory=500, image=image)) for image in ("app:1", "app:2"))
    assert evictions(planned(new, [of("low", 0, 900), of("shop", 1, 500)], 2, old)) == ""


def test_a_blocked_system_job_evicts_on_the_other_nodes():
    reply = planned(job(group(memory=700), kind="system"), [of("equal"), of("low", 1)], 3)
    assert (reply.groups[0].fit.verdict, evictions(reply)) == (BLOCKS, "low@1")
    [finding] = found(reply, "preempts-other-jobs")
    assert finding.message == 'group "web" evicts other jobs\' allocations to find room'
    assert finding.details == ['job "low" loses 1 allocation: low-web- on node-1']


def test_a_private_cluster_tells_the_names_of_what_is_evicted():
    load = [of("low"), of("low", 1)]
    reply = planned(job(group(memory=700)), load, 2, masking=Masking(cluster_is_private=True))
    assert evictions(reply) == "low@0? low@1?"
    [finding] = found(reply, "preempts-other-jobs")
    assert finding.details[0].startswith('job "low" may lose any of 2 allocations')


@pytest.mark.parametrize(("memory", "verdict"), [(700, DEPENDS), (900, FITS)])
def test_a_plan_that_evicts_too_few_is_rejected_for_every_group_on_the_node(memory, verdict):
    """Nomad takes 800 MB to be within reach, since it overlooks the 300 MB of group "api"."""
    load = [of("equal", memory=200), of("low"), allocation(0, memory=300, name="api")]
    old = job(group("api", memory=300))
    new = job(group("api", memory=300), group(memory=memory))
    api, web = planned(new, load, old=old).groups
    assert (api.fit.verdict, web.fit.verdict) == (verdict, BLOCKS)


def test_nomad_may_keep_to_the_node_on_which_it_evicts_too_few():
    """Node 1 would do, but on node 0 the 100 MB of "lower" seem to be enough."""
    load = [allocation(0, memory=400), of("low", memory=500), of("lower", memory=100)]
    old, new = (job(group(count=count, memory=400)) for count in (1, 2))
    reply = planned(new, [*load, of("low", 1, memory=1000)], 2, old)
    [finding] = found(reply, "preempts-other-jobs")
    assert (reply.groups[0].fit.verdict, "may evict" in finding.message) == (DEPENDS, True)


def random_rollout(draw):
    """A new service on full nodes. Returns its memory, its count, and each node's allocations."""
    nodes = [
        [
            of(draw.choice(list(PRIORITIES)), number, memory, index)
            for index, memory in enumerate(draw.choices([100, 200, 300], k=3))
        ]
        for number in range(draw.randint(1, 3))
    ]
    return draw.choice([300, 500, 700]), draw.randint(1, 3), nodes


def memory_of(one):
    return one["AllocatedResources"]["Tasks"]["app"]["Memory"]["MemoryMB"]


def evicted_at_random(draw, memory, count, nodes):
    """The IDs that one scheduler evicts, which keeps to the priorities and otherwise draws lots."""
    free, evicted = [1000 - sum(map(memory_of, load)) for load in nodes], set()
    left = [[one for one in load if one["JobID"] != "equal"] for load in nodes]
    for _ in range(count):
        numbers = range(len(nodes))
        able = [n for n in numbers if free[n] >= memory]
        able = able or [n for n in numbers if free[n] + sum(map(memory_of, left[n])) >= memory]
        if not able:
            break
        number = draw.choice(able)
        left[number].sort(key=lambda one: (-PRIORITIES[one["JobID"]], draw.random()))
        while free[number] < memory:
            evicted.add((victim := left[number].pop())["ID"])
            free[number] += memory_of(victim)
        free[number] -= memory
    return evicted


def test_no_choice_of_nodes_or_victims_contradicts_the_evictions():
    counts = Counter()
    for seed in range(150):
        memory, count, nodes = random_rollout(draw := random.Random(seed))
        load = [one for on_node in nodes for one in on_node]
        named = planned(job(group(count=count, memory=memory)), load, len(nodes)).groups[0].fit
        possible = {one.allocation_id for one in named.evictions}
        certain = {one.allocation_id for one in named.evictions if one.certain}
        for _ in range(20):
            evicted = evicted_at_random(draw, memory, count, nodes)
            assert certain <= evicted <= possible, seed
            assert bool(evicted) == bool(possible), seed
        counts.update(certain=len(certain), possible=len(possible - certain), none=not possible)
    assert min(counts.values()) > 20


@pytest.mark.parametrize(("memory", "evicted"), [(1000, "low@0 low@1?"), (9000, "low@0")])
def test_what_a_system_job_evicts_may_fill_a_node_that_it_updates_later(memory, evicted):
    more = "update { max_parallel = 1 }"
    old, new = (job(group(more=more, memory=size), kind="system") for size in (100, 700))
    load = [allocation(0, memory=100), allocation(1, memory=100), of("low"), of("low", 1, 100)]
    assert evictions(planned(new, load, [node(0), node(1, memory)], old)) == evicted
