"""Live plans of a file and of a folder on a tight cluster with ACLs, held to what Nomad does.

Each of two nodes has 1000 MB, and runs 400 MB of "web" and 300 MB of "hog", from another namespace.
"""

import pytest

from tests.fit.clusters import group, job
from tests.lab.nodes import custom_node
from tests.lab.secured_lab import POLICIES, SecuredLab
from tests.lab.shell import Shell
from tests.live.site import ageless

APART = "constraint { distinct_hosts = true }\n"
HOG = job(group(count=2, memory=300, more=APART), name="hog", more='namespace = "team"')
NODES = 'node { policy = "read" }\n'


def web(memory, more=""):
    return job(group(count=2, memory=memory, more=APART + more), name="web")


def on_volume(source):
    modes = 'access_mode = "multi-node-multi-writer"\nattachment_mode = "file-system"'
    volume = f'volume "data" {{\ntype = "csi"\nsource = "{source}"\n{modes}\n}}'
    return job(group(memory=10, more=volume), name="db")


@pytest.fixture(scope="module")
def lab():
    with SecuredLab() as lab:
        for number in range(2):
            node = custom_node(number, lab.version, memory=1000, csi={"healthy": True})
            lab.put_node(node)
        lab.http("POST", "/v1/namespace/team", {"Name": "team"})
        lab.http("POST", "/v1/node/pool/spare", {"Name": "spare"})
        lab.add_csi_volume("data")
        for text in (HOG, web(400)):
            lab.run(lab.parse(text))
        yield lab


@pytest.fixture(scope="module")
def reader(lab):
    return lab.shell(POLICIES["nomad-plan"], "documented")


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / "jobs" / f"{name}.nomad.hcl").parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    return write


def verdict(plan):
    return plan["groups"][0]["fit"].get("verdict", "").removeprefix("FIT_VERDICT_")


def codes(items):
    return {one["code"] for one in items or ()}


def is_placed(lab, text):
    return not lab.plan(lab.parse(text))["FailedTGAllocs"]


@pytest.mark.parametrize(("memory", "expected"), [(700, "FITS"), (701, "BLOCKS")])
def test_a_file_is_replayed_beside_other_namespaces(lab, reader, write, memory, expected):
    code, plan = reader.meshplan("plan", write("web", web(memory)))
    assert (verdict(plan), code) == (expected, int(expected == "BLOCKS"))
    assert not any(one.endswith(("not-read", "hidden")) for one in codes(plan["assumptions"]))
    assert is_placed(lab, web(memory)) == (expected == "FITS")


@pytest.mark.parametrize(
    "rules",
    [
        'namespace "default" { policy = "read" }',
        'namespace "*" { policy = "read" }\nnamespace "te*" { capabilities = ["list-jobs"] }',
    ],
    ids=["one namespace", "all but one"],
)
def test_a_token_that_misses_a_namespace_proves_only_a_block(lab, write, rules):
    shell = lab.shell(NODES + rules, "narrow")
    listed = shell.run("nomad", "operator", "api", "/v1/allocations?namespace=*").stdout
    assert ("web" in listed, "hog" in listed) == (True, False)
    code, plan = shell.meshplan("plan", write("web", web(701)))
    assert (code, verdict(plan)) == (0, "")
    assert "namespaces-hidden" in codes(plan["assumptions"])
    assert verdict(shell.meshplan("plan", write("web", web(1001)))[1]) == "BLOCKS"


def test_a_snapshot_serves_jobs_that_came_after_it(lab, reader, write, tmp_path):
    reader.run("meshplan", "snapshot", str(saved := tmp_path / "saved"))
    write("db", on_volume("data"))
    write("lost", on_volume("dta").replace('"db"', '"lost"'))
    write("spare", job(group(memory=10), name="spare", more='node_pool = "spare"'))
    write("typo", job(group(memory=10), name="typo", more='node_pool = "sprae"'))
    write("web", web(400))
    code, live = reader.meshplan("plan", str(tmp_path / "jobs"))
    plans = {one["job"]["id"]: one.get("plan", {}) for one in live["jobs"]}
    found = {name: codes(plan.get("findings")) for name, plan in plans.items()}
    blocks = {"rollout-blocks"}
    expected = {"db": set(), "lost": blocks, "spare": blocks, "typo": {"not-in-cluster"}}
    assert (code, found) == (1, expected | {"web": set(), "hog": set()})
    assert (verdict(plans["db"]), live["summary"]["unmanaged"]) == ("FITS", 1)
    _, replayed = Shell().meshplan("plan", str(tmp_path / "jobs"), f"--replies={saved}")
    assert ageless(replayed) == ageless(live)
    assert [is_placed(lab, on_volume(name)) for name in ("data", "dta")] == [True, False]


def test_jobs_that_fit_alone_but_not_together(lab, reader, write, tmp_path):
    texts = [job(group(count=2, memory=200), name=name) for name in ("first", "second")]
    for number, text in enumerate(texts):
        write(str(number), text)
    code, fleet = reader.meshplan("plan", str(tmp_path / "jobs"))
    verdicts = [verdict(one["plan"]) for one in fleet["jobs"] if "plan" in one]
    assert (code, verdicts) == (0, ["FITS"] * 2)
    [found] = fleet["findings"]
    assert found["finding"]["message"].endswith("together they run out of memory")

    assert is_placed(lab, texts[1])
    lab.run(lab.parse(texts[0]))
    assert not is_placed(lab, texts[1])
