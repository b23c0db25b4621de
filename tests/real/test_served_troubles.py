"""`meshplan serve --live` while Nomad is away, goes back in time, or turns its token down."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fit.clusters import group
from tests.lab import tools
from tests.lab.nodes import custom_node
from tests.lab.nomad_lab import Lab
from tests.lab.random_writes import CALLED, CUT_AND_FILL, UNIT, in_the_mesh, job_text
from tests.lab.secured_lab import POLICIES, SecuredLab
from tests.lab.served import LiveServer, audit_of, fleet_of, paused, plan_of, stop_of
from tests.rpc.running import NOT_SERVING, SERVING, eventually

PLAN = plan_of(CUT_AND_FILL)
SMALL_JOB = job_text("small", group(memory=UNIT))
# Each of these passes while the cluster can be read.
HARMLESS = plan_of(SMALL_JOB), fleet_of(SMALL_JOB), stop_of("idle"), audit_of(without_consul=True)
EVENT_SETTINGS = {
    "small buffer": "server { event_buffer_size = 1 }",
    "no events": "server { enable_event_broker = false }",
}


def place(lab, name, units=1, more="", namespace="default"):
    """The job has no deployment, so nothing about it changes once this returns."""
    more += "\nupdate { max_parallel = 0 }"
    job = lab.parse(job_text(name, group(memory=units * UNIT, more=more), namespace=namespace))
    assert not lab.register(job).get("FailedTGAllocs")
    return job


def place_caller(lab, name, units=1, calls=CALLED, **where):
    return place(lab, name, units, in_the_mesh(name, calls), **where)


def put_node(lab, number, units=100):
    lab.put_node(custom_node(number, lab.version, cpu=40_000, memory=units * UNIT))


def populate(lab):
    put_node(lab, 0)
    place(lab, CALLED, more=in_the_mesh(CALLED))
    place(lab, "idle")


def agreed_plan(server):
    """The server's first answer, which must be that of a fresh read."""
    served = server.ask(PLAN)
    assert served.text == server.read_afresh(PLAN).text
    assert served.conclusion == "FAIL", served.text
    return served


def assert_serving(server):
    assert {server.ask(question).conclusion for question in HARMLESS} == {"PASS"}
    eventually(lambda: server.health() == SERVING)


def assert_not_serving(server):
    """The calls are made side by side, since each may try Nomad more than once."""
    with ThreadPoolExecutor() as pool:
        over_http = pool.submit(server.post, HARMLESS[0])
        for answer in (*pool.map(server.ask, HARMLESS), over_http.result()):
            assert answer.conclusion in ("INCOMPLETE", "UNAVAILABLE"), answer.text
    eventually(lambda: server.health() == NOT_SERVING)
    assert server.health("meshplan.v1.PlanService") == NOT_SERVING
    assert server.health("liveness") == SERVING


@pytest.fixture(scope="module", params=EVENT_SETTINGS)
def lab(request):
    with Lab(tools.NOMAD, nodes=0, config=EVENT_SETTINGS[request.param]) as lab:
        populate(lab)
        yield lab


@pytest.fixture(scope="module")
def server(lab):
    with LiveServer(NOMAD_ADDR=lab.address) as server:
        yield server


only_with_events = pytest.mark.parametrize("lab", ["small buffer"], indirect=True, scope="module")


def test_writes_that_pile_up_while_the_server_is_paused_are_all_seen(lab, server):
    before = agreed_plan(server)
    with paused(server.worker):
        jobs = [place_caller(lab, f"burst-{number}") for number in range(8)]
        for job in jobs[::2]:
            lab.stop(job, purge=True)
    after = agreed_plan(server)
    assert ("burst-7" in after.text, "burst-6" in after.text) == (True, False)
    assert after.index > before.index


@pytest.mark.parametrize("climbs", [False, True], ids=["index stays lower", "index climbs past"])
def test_a_restored_snapshot_undoes_what_came_after_it(lab, server, climbs):
    first, snapshot = agreed_plan(server), lab.save()
    put_node(lab, 1)
    place_caller(lab, "undone", units=3)
    undone = agreed_plan(server)
    assert "undone" in undone.text

    with paused(server.worker):
        lab.restore(snapshot)
        if climbs:
            put_node(lab, 0, units=101)
            place_caller(lab, "later")
    restored = agreed_plan(server)
    assert "undone" not in restored.text
    if climbs:
        assert (restored.index > undone.index, "later" in restored.text) == (True, True)
    else:
        assert (restored.index < undone.index, restored.text) == (True, first.text)


@only_with_events
def test_another_past_with_the_same_indexes_is_not_taken_for_the_old_one(lab, server):
    """Indexes repeat if a snapshot is restored on servers that have lost their disks.

    Only the end of the event stream tells of that, so without one the server is fooled.
    """
    snapshot, fork = lab.save(), lab.last_index() + 30

    def go_on(units, calls):
        lab.write_until(fork)
        put_node(lab, 0, 200 + units)
        place_caller(lab, "twin", units, calls)
        return [lab.exchange("GET", f"/v1/{name}")[1] for name in ("jobs", "nodes", "allocations")]

    indexes = go_on(units=1, calls="other")
    assert "twin" not in agreed_plan(server).text
    with paused(server.worker):
        lab.kill(and_erase=True)
        lab.launch()
        lab.restore(snapshot)
        assert go_on(units=7, calls=CALLED) == indexes
    # The first call may still meet a connection to the Nomad that is gone.
    if (answer := server.ask(PLAN)).conclusion not in ("INCOMPLETE", "UNAVAILABLE"):
        assert answer.text == server.read_afresh(PLAN).text
    assert "twin" in agreed_plan(server).text


@only_with_events
def test_nothing_passes_while_nomad_is_down_and_its_next_write_is_seen(lab, server):
    assert_serving(server)
    lab.kill()
    eventually(lambda: server.health() == NOT_SERVING)  # no call is needed for this
    assert_not_serving(server)
    with LiveServer(NOMAD_ADDR=lab.address) as started_meanwhile:
        assert_not_serving(started_meanwhile)
        lab.launch()
        eventually(lambda: server.health() == SERVING)
        place_caller(lab, "newcomer")
        for one in (server, started_meanwhile):
            assert "newcomer" in agreed_plan(one).text
            assert_serving(one)


@only_with_events
def test_nothing_passes_while_nomad_hangs(lab):
    with LiveServer("--read-timeout=1", NOMAD_ADDR=lab.address) as server:
        assert_serving(server)
        with paused(lab.process.pid):
            assert_not_serving(server)
        eventually(lambda: server.health() == SERVING)
        assert_serving(server)


@pytest.fixture(scope="module")
def secured():
    with SecuredLab() as lab:
        populate(lab)
        with LiveServer(NOMAD_ADDR=lab.address, token=lab.root_token) as server:
            yield lab, server


def test_the_servers_token_expires_and_its_file_gets_a_new_one(secured):
    lab, server = secured

    def reads_with_a_brief_token():
        server.replace_token(lab.token("reader", POLICIES["nomad-plan"], ExpirationTTL="2s"))
        return server.ask(PLAN).conclusion == "FAIL"

    eventually(reads_with_a_brief_token)
    eventually(lambda: server.health() == NOT_SERVING)
    assert_not_serving(server)

    place_caller(lab, "unseen")
    server.replace_token(lab.token("reader", POLICIES["nomad-plan"]))
    assert "unseen" in agreed_plan(server).text
    assert_serving(server)


def test_the_servers_token_is_deleted_or_its_file_is_empty_or_gone(secured):
    lab, server = secured
    for spoil in (
        lab.delete_token,
        lambda _: server.token_file.write_text(""),
        lambda _: server.token_file.unlink(),
    ):
        server.replace_token(token := lab.token("reader", POLICIES["nomad-plan"]))
        assert_serving(server)
        spoil(token)
        assert_not_serving(server)


def test_the_servers_policy_shrinks_and_grows_again(secured):
    lab, server = secured
    whole = POLICIES["nomad-plan"]
    server.replace_token(lab.token("reader", whole))
    agreed_plan(server)
    lab.http("POST", "/v1/namespace/team", {"Name": "team"})
    place_caller(lab, "teammate", namespace="team")
    assert "teammate" in agreed_plan(server).text

    lab.set_policy("reader", whole + 'namespace "team" { policy = "deny" }')
    place_caller(lab, "meanwhile", units=5, namespace="team")
    assert "teammate" not in agreed_plan(server).text
    lab.set_policy("reader", 'namespace "*" { policy = "read" }')
    assert "nodes-not-read" in agreed_plan(server).text
    lab.set_policy("reader", 'node { policy = "read" }')
    assert_not_serving(server)

    lab.set_policy("reader", whole)
    assert "meanwhile" in agreed_plan(server).text
    place_caller(lab, "afterwards", namespace="team")
    assert "afterwards" in agreed_plan(server).text
    assert_serving(server)
