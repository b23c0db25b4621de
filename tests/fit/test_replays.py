"""The bounds and the search against random choices, and several jobs on one cluster."""

import random
from collections import Counter

import pytest

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_FITS
from meshplan.v1.input_pb2 import Target
from meshplan_server.cluster import ClusterState
from meshplan_server.fit.placing import fitters_of
from meshplan_server.fit.replay import Replay
from meshplan_server.fit.together import shortages
from meshplan_server.fit.updates import work_of
from meshplan_server.fit.verdicts import outcomes
from meshplan_server.intake import Intake, updates
from meshplan_server.masking import Masker
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.support import job_input, plan

PORT = 'network {\nport "http" { static = 80 }\n}'
EXTRAS = [
    *[""] * 4,
    PORT,
    "constraint { distinct_hosts = true }",
    'constraint {\ndistinct_property = "${meta.rack}"\nvalue = "2"\n}',
]


def planned(old, new, state):
    pair = Intake(Masker()).pair(job_input(old), job_input(new), Target())
    return updates.plan(*pair, state)


def tight_rollout(draw):
    nodes, olds, news, running = draw.randint(2, 4), [], [], []
    for name in "abc"[: draw.randint(1, 3)]:
        had, size = draw.randint(0, 3), draw.choice([100, 200, 300])
        running += [allocation(draw.randrange(nodes), i, size, name) for i in range(had)]
        olds.append(group(name, had, memory=size))
        limit, canaries = draw.randint(1, 3), draw.choice([0, 0, 1, 2])
        update = f"update {{\nmax_parallel = {limit}\ncanary = {canaries}\n}}"
        count, size = max(had + draw.randint(-1, 1), 1), size + draw.choice([-50, 0, 0, 100])
        news.append(
            group(name, count, f"{update}\n{draw.choice(EXTRAS)}", memory=size, image="app:2")
        )
    used = Counter()
    for one in running:
        used[one["NodeID"]] += one["AllocatedResources"]["Tasks"]["app"]["Memory"]["MemoryMB"]
    records = [
        node(n, used[f"id-{n}"] + draw.choice([0, 100, 300, 600]), Meta={"rack": draw.choice("xy")})
        for n in range(nodes)
    ]
    return work_of(planned(job(*olds), job(*news), ClusterState(cluster(records, running))))


def random_end(work, draw):
    replay = Replay(work, fitters_of(work), optimistic=False)
    while True:
        moves = [(replay.promote, promotion) for promotion in replay.promotions()]
        for one in replay.groups:
            for _ in range(3):
                turn = one.turn()
                placements = (
                    replay.try_turn(one.fitter, turn, one.fitter.candidates(0)) if turn else []
                )
                able = [
                    (replay.move, one, turn, *pair)
                    for pair in placements
                    if replay.accepts(pair[1])
                ]
                if able or not replay.try_again(one):
                    break
            moves += able
        if not moves:
            return {one.fitter.name: one.is_done for one in replay.groups}
        action, *arguments = draw.choice(moves)
        action(*arguments)


def check(seed):
    draw = random.Random(seed)
    work = tight_rollout(draw)
    verdicts = {name: one.verdict for name, one in outcomes(work, budget=5000).items()}
    for _ in range(15):
        for name, is_done in random_end(work, draw).items():
            assert verdicts[name] != (FIT_VERDICT_BLOCKS if is_done else FIT_VERDICT_FITS), seed
    return verdicts.values()


def test_no_choice_of_nodes_or_order_contradicts_a_verdict():
    verdicts = Counter(verdict for seed in (*range(120), 756) for verdict in check(seed))
    assert min(verdicts[FIT_VERDICT_FITS], verdicts[FIT_VERDICT_BLOCKS]) > 30


def together(memory, *pairs, running=()):
    state = ClusterState(cluster([node(0, memory)], running))
    return shortages([work_of(planned(old, new, state)) for old, new in pairs])


def test_jobs_that_fit_alone_and_not_together_name_the_resource_and_the_rival():
    pairs = [(None, job(group(memory=600), name=name)) for name in "ab"]
    assert together(1200, *pairs) == []
    [found] = together(1199, *pairs)
    assert (found.job, found.group, found.resource, found.competitors) == (1, "web", "memory", (0,))
    assert found.reason == "memory: needs 600 MB; the most free is 599, on node-0"


def test_a_system_job_takes_a_port_from_a_service():
    pairs = [(None, job(group(more=PORT), name=kind, kind=kind)) for kind in ("service", "system")]
    assert [(one.job, one.resource, one.competitors) for one in together(1000, *pairs)] == [
        (0, "ports", (1,))
    ]


def test_a_canary_may_wait_for_the_room_that_another_job_gives_back():
    new = group(image="app:2", more="update { canary = 1 }")
    pairs = [(job(group(), name=name), job(new, name=name)) for name in "ab"]
    assert together(768, *pairs, running=[allocation(0, of=name) for name in "ab"]) == []


@pytest.mark.parametrize(
    ("kind", "most", "verdict"),
    [
        ("sysbatch", 2, FIT_VERDICT_DEPENDS),
        ("sysbatch", 3, FIT_VERDICT_FITS),
        ("system", 2, FIT_VERDICT_FITS),
    ],
)
def test_nothing_makes_up_for_an_overcounted_property_without_a_deployment(kind, most, verdict):
    rule = f'constraint {{\ndistinct_property = "${{meta.rack}}"\nvalue = "{most}"\n}}'
    old, new = (job(group(more=rule, image=image), kind=kind) for image in ("app:1", "app:2"))
    nodes = [node(number, Meta={"rack": "a"}) for number in (0, 1)]
    reply = plan(old, new, cluster=cluster(nodes, [allocation(0), allocation(1)]))
    assert reply.groups[0].fit.verdict == verdict
