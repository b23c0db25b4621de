"""Lists of more than 1,000 items, which Nomad's own paging repeats or never ends.

The allocations show that before Nomad 1.10.2. MESHPLAN_TOOLS chooses the release.
"""

import json

import pytest

from tests.fit.clusters import group, job
from tests.lab import tools
from tests.lab.nodes import custom_node
from tests.lab.nomad_lab import Lab
from tests.lab.shell import Shell
from tests.live.site import ageless, verdict

HERE = 'datacenters = ["dc1"]\n'


@pytest.fixture
def lab():
    tools.require_isolated_network()
    with Lab(tools.NOMAD, nodes=0) as lab:
        # Together they have room for 1,200 allocations of 10 MB.
        for number in range(2):
            lab.put_node(custom_node(number, lab.version, memory=6000, cpu=90_000, disk=900_000))
        yield lab


def plan_live_and_saved(lab, tmp_path, text):
    """The plan of a folder with this job, which a snapshot must give too."""
    (folder := tmp_path / "jobs").mkdir(exist_ok=True)
    (folder / "job.nomad.hcl").write_text(text)
    shell, saved = Shell(NOMAD_ADDR=lab.address), tmp_path / "saved"
    if not saved.exists():
        assert shell.run("meshplan", "snapshot", str(saved)).stderr == ""
    code, live = shell.meshplan("plan", str(folder))
    assert ageless(Shell().meshplan("plan", str(folder), f"--replies={saved}")[1]) == ageless(live)
    return code, live


def test_one_job_in_prod_and_1010_dispatched_in_prod_batch(lab, tmp_path):
    def web(memory):
        return job(group(memory=memory), name="web", more=HERE + 'namespace = "prod"')

    for name in ("prod", "prod-batch"):
        lab.http("POST", f"/v1/namespace/{name}", {"Name": name})
    lab.run(lab.parse(web(100)))
    # The dispatched jobs wait for a datacenter that has no node.
    waiting = 'namespace = "prod-batch"\ndatacenters = ["none"]\nparameterized {}'
    for name in ("report", "zip"):
        lab.register(lab.parse(job(group(), kind="batch", name=name, more=waiting)))
    for _ in range(1010):
        lab.http("POST", "/v1/job/report/dispatch?namespace=prod-batch", {"JobID": "report"})

    code, fleet = plan_live_and_saved(lab, tmp_path, web(200))
    assert (code, sorted(one["job"]["id"] for one in fleet["jobs"])) == (
        0,
        ["report", "web", "zip"],
    )
    assert "not_checked" not in fleet
    listed = json.loads((tmp_path / "saved/nomad/jobs.json").read_text())
    assert len(listed) == len({stub["ID"] for stub in listed}) == 1013


def test_1100_allocations(lab, tmp_path):
    # As text, the first allocation's index of about 50 sorts after the others' of about 100.
    lab.write_until(50)
    lab.run(lab.parse(job(group(memory=10), name="early", more=HERE)))
    lab.write_until(100)
    lab.register(lab.parse(job(group(count=1100, memory=10), name="many", more=HERE)))

    for count, expected in ((99, "FITS"), (100, "BLOCKS")):
        text = job(group(count=count, memory=10), name="new", more=HERE)
        code, fleet = plan_live_and_saved(lab, tmp_path, text)
        [plan] = [one["plan"] for one in fleet["jobs"] if one["job"]["id"] == "new"]
        assert (code, verdict(plan)) == (int(expected == "BLOCKS"), expected)
        assert (not lab.plan(lab.parse(text))["FailedTGAllocs"]) == (expected == "FITS")
