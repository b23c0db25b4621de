"""A server keeps the cluster, reads again only what has changed, and is never stale."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from meshplan import Planner, ServiceError
from meshplan.v1.conclusion_pb2 import CONCLUSION_FAIL, CONCLUSION_INCOMPLETE, CONCLUSION_PASS
from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan.v1.input_pb2 import Masking
from meshplan_server.reader import events
from tests.fleet import jobs as mesh
from tests.live.changing import EVENTS, JOBS, LOAD, MANAGER, NODES, Served
from tests.live.cluster import NOMAD_TOKEN, refusal, status
from tests.live.test_folder import sized
from tests.rpc.running import eventually
from tests.support import job_input

RENAMED = mesh.job("api", mesh.meshed("renamed"))


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(events, "_PATIENCE_SECONDS", 0.1)


def ask(served, text):
    return served.plan_update(desired=job_input(text), live=True)


def fits(served, memory, count=1):
    """Whether a new job of that size passes."""
    conclusion = ask(served, sized("new", memory, count)).conclusion
    assert conclusion in (CONCLUSION_PASS, CONCLUSION_FAIL)
    return conclusion == CONCLUSION_PASS


def read_anew(text):
    return Planner(live=True).plan_update(
        desired=job_input(text), live=True, masking=Masking(cluster_is_private=True)
    )


def test_a_call_on_an_unchanged_cluster_reads_only_its_own_job(nomad, served):
    nomad.run(sized("other"))
    first = ask(served, sized("new"))
    nomad.read_whole()
    assert ask(served, sized("new")) == first
    assert nomad.read_whole() == {"/v1/job/new"}
    assert first.cluster_index == nomad.index == served.cluster.status().index


def test_allocations_are_followed_by_their_events(nomad, served):
    assert fits(served, 600)
    nomad.read_whole()
    nomad.run(sized("big", 600, 2), 600)
    assert not fits(served, 600)
    nomad.end(nomad.load[0])
    assert fits(served, 600)
    assert LOAD not in nomad.read_whole()
    assert (served.cluster.status().allocations, served.cluster.status().nodes) == (1, 2)


def test_a_write_that_has_no_event_is_seen_too(nomad, served):
    nomad.run(sized("big", 600, 2), 600)
    assert not fits(served, 600)
    nomad.end(nomad.load[0], with_event=False)
    assert fits(served, 600)


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_purged_job_takes_its_allocations_with_it(nomad, served, comes_back):
    nomad.run(sized("big", 600, 2), 600)
    assert not fits(served, 600)
    nomad.read_whole()
    nomad.purge("big")
    if comes_back:
        nomad.run(sized("big", 600), 600)
    assert (fits(served, 600), fits(served, 600, 2)) == (True, not comes_back)
    assert LOAD not in nomad.read_whole()


def test_a_write_is_seen_after_the_stream_has_ended(nomad, served):
    nomad.run(sized("big", 600, 2), 600)
    assert not fits(served, 600)
    nomad.end_streams()
    nomad.end(nomad.load[0])
    assert fits(served, 600)
    nomad.end(nomad.load[0])
    assert fits(served, 600, 2)


def test_a_nomad_without_events_is_followed_by_its_lists(nomad, served):
    nomad.nomad[EVENTS] = status(500, "event broker is disabled")
    nomad.end_streams()
    nomad.run(sized("big", 600, 2), 600)
    assert not fits(served, 600)
    nomad.end(nomad.load[0])
    assert fits(served, 600)
    nomad.read_whole()
    assert fits(served, 600)
    assert nomad.read_whole() == {"/v1/job/new"}


def test_only_the_node_that_has_changed_is_read_again(nomad, served):
    assert not fits(served, 1500)
    nomad.read_whole()
    nomad.set_node(1, memory=2000)
    assert fits(served, 1500)
    assert nomad.read_whole() == {NODES, "/v1/node/id-1", "/v1/job/new"}


def test_an_allocation_on_a_purged_node_counts_only_while_that_node_is_there(nomad, served):
    nomad.run(sized("big", 600, 2), 600)
    del nomad.nomad[NODES][1]
    nomad.nomad["/v1/node/id-1"] = status(404, "node not found")
    nomad.written(NODES)
    for reply in (ask(served, sized("new", 400)), read_anew(sized("new", 400))):
        assert reply.groups[0].fit.verdict == FIT_VERDICT_FITS
    nomad.set_node(1)
    assert not fits(served, 600)


def test_only_the_job_that_has_changed_is_read_again(nomad, served):
    for text in (mesh.API, mesh.job("web", mesh.meshed("web")), sized("other", 10)):
        nomad.run(text, 10)
    assert "upstream-cut" not in [one.code for one in ask(served, RENAMED).findings]
    nomad.read_whole()
    nomad.run(mesh.WEB, 10)
    assert "upstream-cut" in [one.code for one in ask(served, RENAMED).findings]
    assert {path for path in nomad.read_whole() if "/api" not in path} == {JOBS, "/v1/job/web"}


def test_a_restored_snapshot_replaces_all_that_was_kept(nomad, served):
    """The node's index is the same in both pasts, so only the lower index of a table tells."""
    nomad.run(sized("other", 10), 10)
    assert not fits(served, 1500)
    nomad.nomad["/v1/node/id-1"]["NodeResources"]["Memory"]["MemoryMB"] = 2000
    nomad.tables[JOBS] = 3
    assert fits(served, 1500)


def test_nothing_that_was_kept_outlasts_the_stream(nomad, served):
    """Another Nomad may have come up between two checks, with other writes at the same indexes."""
    assert not fits(served, 1500)
    nomad.nomad["/v1/node/id-1"]["NodeResources"]["Memory"]["MemoryMB"] = 2000
    nomad.end_streams()
    assert eventually(lambda: fits(served, 1500))


def test_nothing_that_was_kept_outlasts_an_outage(nomad, served):
    assert not fits(served, 1500)
    nomad.is_down = True
    with pytest.raises(ServiceError, match="UNAVAILABLE: no connection to Nomad"):
        fits(served, 1500)
    assert "no connection" in eventually(lambda: served.cluster.status().problem)
    nomad.nomad["/v1/node/id-1"]["NodeResources"]["Memory"]["MemoryMB"] = 2000
    nomad.is_down = False
    assert fits(served, 1500)
    assert not served.cluster.status().problem


def test_a_node_that_cannot_be_read_makes_the_plan_incomplete_until_it_can(nomad, served):
    nomad.set_node(1, memory=2000)
    whole, nomad.nomad["/v1/node/id-1"] = nomad.nomad["/v1/node/id-1"], status(500)
    assert ask(served, sized("new")).conclusion == CONCLUSION_INCOMPLETE
    assert "/v1/node/id-1" in served.cluster.status().problem
    nomad.nomad["/v1/node/id-1"] = whole
    assert fits(served, 1500)
    assert not served.cluster.status().problem


def test_the_servers_expired_token_is_an_outage_until_its_file_is_renewed(nomad, tmp_path):
    nomad.secure()
    (file := tmp_path / "token").write_text(f"{NOMAD_TOKEN}\n")
    with Served(nomad_token_file=str(file)) as served:
        assert fits(served, 600)
        nomad.tokens.remove(NOMAD_TOKEN)
        with pytest.raises(ServiceError, match=r"UNAVAILABLE: .*ACL token not found"):
            fits(served, 600)
        assert served.cluster.status().problem
        file.write_text(MANAGER)
        assert fits(served, 600)


def test_a_right_that_is_taken_away_takes_what_it_showed_with_it(nomad, served):
    assert not fits(served, 1500)
    nomad.nomad[NODES] = refusal
    assert "nodes-not-read" in [one.code for one in ask(served, sized("new", 1500)).not_checked]


def test_calls_side_by_side_change_nothing_that_they_share(nomad, served):
    for text in (mesh.API, mesh.WEB):
        nomad.run(text, 100)
    texts = [RENAMED, mesh.API, sized("new", 950), sized("new", 400, 4)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda text: ask(served, text), texts * 4))
    assert replies == [read_anew(text) for text in texts] * 4


def test_after_each_random_write_the_plan_is_that_of_a_new_reading(nomad, served):
    chance, seen = random.Random(20), set()
    for step in range(60):
        kind, memory = chance.random(), chance.randrange(100, 500)
        if kind < 0.35:
            nomad.run(sized(f"job-{step}", memory, chance.randint(1, 2)), memory)
        elif kind < 0.45 and nomad.jobs:
            nomad.purge(chance.choice(nomad.jobs)["ID"])
        elif kind < 0.8 and nomad.load:
            nomad.end(chance.choice(nomad.load), with_event=kind < 0.75)
        elif kind < 0.95:
            nomad.set_node(chance.randrange(3), memory=memory * 4)
        else:
            nomad.end_streams()
        reply = ask(served, text := sized("new", 100, 60))
        assert reply == read_anew(text), f"after write {step}"
        seen.add(reply.groups[0].fit.SerializeToString())
    assert len(seen) > 10
