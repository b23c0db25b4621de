"""What holds only in a rollout's first passes: stopping allocations, and refusals that end."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import FATE_IN_PLACE, FATE_REPLACED, FATE_STOPPED
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fit.test_answers import BLOCKS, DEPENDS, FITS, PORT, constraint, found
from tests.fit.test_evictions import evictions, of, planned
from tests.support import plan

DISTINCT = "constraint { distinct_hosts = true }"
LETTERS = {FATE_IN_PLACE: "i", FATE_REPLACED: "R", FATE_STOPPED: "S"}


def stopping(one):
    return one | {"ID": f"{one['ID']}-old", "DesiredStatus": "stop"}


def with_delay(seconds, more="", kind="service"):
    """Nomad changes this delay in place."""
    return job(group(more=f'shutdown_delay = "{seconds}s"\n{more}'), kind=kind)


def fates(reply):
    """A letter for each allocation of the first group, in the order of their indexes."""
    entries = reply.groups[0].allocations
    return "".join(v for _, v in sorted((i, LETTERS[e.fate]) for e in entries for i in e.ids))


def rolling(memory=100, **fields):
    """Another job's allocation on node 0, beside its stopping predecessor."""
    successor = allocation(0, memory=memory, of="other", **fields)
    return [stopping(successor), successor]


@pytest.mark.parametrize(
    ("more", "others", "fate"),
    [
        pytest.param("", rolling(600), "R", id="they overfill the node"),
        pytest.param("", rolling(300), "i", id="they leave room"),
        pytest.param("", rolling(port=81), "R", id="they share a port"),
        pytest.param(DISTINCT, [stopping(allocation(0))], "R", id="its own predecessor"),
        pytest.param("", [stopping(allocation(0))], "i", id="which alone does no harm"),
    ],
)
def test_a_stopping_allocation_may_turn_an_update_in_place_into_a_replacement(more, others, fate):
    given = cluster([node(0), node(1)], [allocation(0), *others])
    reply = plan(with_delay(1, more), with_delay(2, more), cluster=given)
    assert (fates(reply), reply.groups[0].fit.verdict) == (fate, FITS)
    warnings = [(one.severity, one.fix) for one in found(reply, "needless-replacement")]
    wait = SEVERITY_WARNING, "submit the job once that allocation has ended"
    assert warnings == ([wait] if fate == "R" else [])


def test_with_no_other_node_it_waits_and_is_then_updated_in_place():
    given = cluster([node(0)], [allocation(0), *rolling(600)])
    reply = plan(with_delay(1), with_delay(2), cluster=given)
    assert (fates(reply), [one.code for one in reply.findings]) == ("i", ["placement-waits"])


@pytest.mark.parametrize(("neighbour", "fate"), [("equal", "R"), ("low", "i")])
def test_a_system_job_stays_in_place_where_it_could_evict(neighbour, fate):
    load = [allocation(0), of(neighbour, memory=600), stopping(of(neighbour, memory=600))]
    reply = planned(with_delay(2, kind="system"), load, old=with_delay(1, kind="system"))
    assert (fates(reply), evictions(reply)) == (fate, "")


@pytest.mark.parametrize(
    ("count", "update", "expected"),
    [
        (2, "max_parallel = 1", "Ri"),
        (2, "max_parallel = 2", "RR"),
        (3, "max_parallel = 1", "RRi"),
        (3, "max_parallel = 2", "RRi"),
        (2, "max_parallel = 0", "RR"),
    ],
)
def test_added_distinct_hosts_spares_the_last_on_a_node(count, update, expected):
    more = f"update {{ {update} }}\n"
    given = cluster([node(n) for n in range(4)], [allocation(0, i) for i in range(count)])
    reply = plan(
        job(group("web", count, more)), job(group("web", count, more + DISTINCT)), cluster=given
    )
    assert (fates(reply), found(reply, "needless-replacement")) == (expected, [])


@pytest.mark.parametrize("kind", ["service", "system"])
def test_a_new_allocation_waits_for_a_stopping_one(kind):
    given = cluster([node(0)], [stopping(allocation(0, of="other", port=80))])
    reply = plan(None, job(group(more=PORT), kind=kind), cluster=given)
    [finding] = reply.findings
    assert (reply.groups[0].fit.verdict, finding.code) == (FITS, "placement-waits")
    assert finding.severity == SEVERITY_INFO


def test_a_group_waits_for_the_room_that_another_gives_up_in_its_second_pass():
    given = cluster([node(0)], [allocation(0, index, 500) for index in range(2)])
    new = job(group(count=2, memory=300), group("api", memory=400))
    reply = plan(job(group(count=2, memory=500)), new, cluster=given)
    assert [(one.code, one.group) for one in reply.findings] == [("placement-waits", "api")]


@pytest.mark.parametrize("kind", ["service", "system"])
def test_a_job_may_evict_rather_than_wait(kind):
    load = [stopping(of("equal")), of("low")]
    assert evictions(planned(job(group(memory=500), kind=kind), load)) == "low@0?"


def test_a_failed_allocation_does_not_run_the_old_version():
    failed = allocation(1, 1, 600) | {"ClientStatus": "failed"}
    given = cluster([node(0), node(1, 600)], [allocation(0, 0, 600), failed])
    never = "reschedule {\nattempts = 0\nunlimited = false\n}"
    old, new = (job(group("web", 2, never, memory=memory)) for memory in (600, 700))
    fit = plan(old, new, cluster=given).groups[0].fit
    assert (fit.verdict, fit.reached, fit.old_running) == (BLOCKS, 1, 0)


@pytest.mark.parametrize(("nodes", "fate", "verdict"), [(1, "i", DEPENDS), (2, "R", FITS)])
def test_a_refusal_in_the_first_pass_calls_for_canaries(nodes, fate, verdict):
    canary = "update { canary = 1 }"
    given = cluster([node(number) for number in range(nodes)], [allocation(0), *rolling(400)])
    reply = plan(with_delay(1, canary), with_delay(2, canary), cluster=given)
    assert (fates(reply), reply.groups[0].fit.verdict) == (fate, verdict)


def test_nothing_is_evicted_from_a_node_that_does_not_qualify():
    load = [allocation(0), of("low"), stopping(of("low"))]
    old, new = (job(group(count=count, more=DISTINCT)) for count in (1, 2))
    assert evictions(planned(new, load, old=old)) == ""


def test_nomad_may_evict_what_is_stopping_already_and_need_not_wait():
    reply = planned(job(group(memory=700)), [stopping(of("low"))])
    assert (reply.groups[0].fit.verdict, list(reply.findings)) == (FITS, [])


def test_a_system_job_evicts_nothing_where_that_would_not_be_enough():
    load = [of("equal", memory=700), stopping(of("equal", memory=700)), of("low", memory=100)]
    assert evictions(planned(job(group(memory=500), kind="system"), load)) == ""


def test_nomad_overlooks_the_jobs_own_allocations_and_so_evicts_rather_than_wait():
    load = [allocation(0, memory=400), stopping(of("equal", memory=500)), of("low", memory=100)]
    old, new = (job(group(count=count, memory=400)) for count in (1, 2))
    assert evictions(planned(new, load, old=old)) == "low@0?"


def test_what_the_first_pass_replaces_may_take_the_room_of_another_group():
    given = cluster([node(0, 900), node(1, 400)], [allocation(0), *rolling(600)])
    new = job(group(more='shutdown_delay = "2s"'), group("api", memory=350))
    web, api = plan(with_delay(1), new, cluster=given).groups
    assert (web.fit.verdict, api.fit.verdict) == (FITS, DEPENDS)


def in_racks(*racks):
    return [node(number, Meta={"rack": rack}) for number, rack in enumerate(racks)]


def per_rack(most):
    return constraint("${meta.rack}", "distinct_property", str(most))


@pytest.mark.parametrize(
    ("racks", "most", "expected"), [("ab", 1, "ii"), ("aa", 2, "iR"), ("aa", 3, "ii")]
)
def test_distinct_property_counts_a_system_jobs_updates_in_place_twice(racks, most, expected):
    old, new = (with_delay(seconds, per_rack(most), "system") for seconds in (1, 2))
    reply = plan(old, new, cluster=cluster(in_racks(*racks), [allocation(0), allocation(1)]))
    assert fates(reply) == expected
    assert {one.by_chance for one in reply.groups[0].allocations} == {"R" in expected}


@pytest.mark.parametrize(("memory", "evicted"), [(300, "low@1?"), (256, "")])
def test_a_system_job_may_move_to_a_full_node_of_the_same_rack(memory, evicted):
    """It stays where it is unless it is replaced."""
    old = job(group(more=per_rack(1)), kind="system")
    new = job(group(more=per_rack(1), memory=memory), kind="system", more="priority = 51")
    load = [allocation(0), of("low", 1, memory=900)]
    assert evictions(planned(new, load, in_racks("a", "a"), old)) == evicted


@pytest.mark.parametrize(("memory", "fate", "reached"), [(600, "S", 1), (300, "i", 2)])
def test_a_sysbatch_allocation_that_cannot_be_updated_in_place_stops(memory, fate, reached):
    old, new = (with_delay(seconds, kind="sysbatch") for seconds in (1, 2))
    given = cluster([node(0), node(1)], [allocation(0), allocation(1), *rolling(memory)])
    reply = plan(old, new, cluster=given)
    assert (fates(reply), reply.groups[0].fit.reached) == (f"{fate}i", reached)
    assert bool(found(reply, "node-loses-system-allocation")) == (fate == "S")
