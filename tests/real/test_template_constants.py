"""Holds meshplan to a real Nomad client on which calls in a template fail.

MESHPLAN_SEED        picks the templates
MESHPLAN_TEMPLATES   how many
"""

import base64
import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.nomad.versions import Version
from tests.findings.template_calls import CALLS
from tests.findings.templated import job
from tests.gotemplate.one_liners import ENV_BLOCK, KEY, SECRET, SERVICE, VARIABLE, one_liners
from tests.lab.start_lab import StartLab
from tests.support import plan

SEED = int(os.environ.get("MESHPLAN_SEED", "1"))
TEMPLATES = int(os.environ.get("MESHPLAN_TEMPLATES", "60"))
_PATIENCE = 20  # seconds
_PAIRS = [{"Key": KEY, "Value": base64.b64encode(b"4").decode()}]
_NODE = {"Node": "one", "Address": "127.0.0.1"}
_INSTANCES = [{"Node": _NODE, "Service": {"Service": SERVICE, "Port": 80, "Tags": ["a"]}}]
# The stand-in for Consul answers for Vault too.
_REPLIES = {
    f"/v1/kv/{KEY}": _PAIRS,
    "/v1/kv/app": _PAIRS,
    f"/v1/health/service/{SERVICE}": _INSTANCES,
    f"/v1/health/connect/{SERVICE}": _INSTANCES,
    "/v1/catalog/services": {SERVICE: ["a"]},
    "/v1/catalog/nodes": [_NODE],
    f"/v1/catalog/node/{SERVICE}": {"Node": _NODE},
    "/v1/catalog/datacenters": ["dc1"],
    f"/v1/{SECRET}": {"data": {"size": "4"}},
    "/v1/secret": {"data": {"keys": ["app"]}},
}


class ImpatientLab(StartLab):
    """Many of the queries are well formed and get no answer, so it does not wait long for one."""

    def _outcome(self, path, job):
        is_late = time.time() - job["SubmitTime"] / 1e9 > _PATIENCE
        return super()._outcome(path, job) or ({"outcome": "waits"} if is_late else None)


@pytest.fixture(scope="module")
def lab():
    with ImpatientLab() as lab:
        lab.consul.planted |= _REPLIES
        lab.api("PUT", f"/v1/var/{VARIABLE}", {"Items": {"size": "4"}})
        yield lab


def job_with(name, text, is_strict=False):
    data = json.dumps(text, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
    strict = "error_on_missing_key = true" if is_strict else ""
    blocks = f'{ENV_BLOCK}template {{\ndestination = "a"\ndata = {data}\n{strict}\n}}'
    return job(blocks, top='datacenters = ["dc1"]').replace('"web" {', f'"{name}" {{', 1)


def run(lab, jobs):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lab.start, jobs))


def verdict(text, version):
    """A warning counts only if it says that the template fails."""
    findings = plan(None, text, version=version).findings
    if any(one.severity == SEVERITY_ERROR for one in findings):
        return "error"
    warnings = [one.code for one in findings if one.severity == SEVERITY_WARNING]
    return "warning" if "invalid-template" in warnings else "nothing"


def test_the_client_agrees_with_the_table_of_calls(lab):
    """The texts that render share a few templates, which saves starting a task for each."""
    failing, rendering = [row[0] for row in CALLS], [row[2] for row in CALLS]
    shared = ["".join(rendering[first::6]) for first in range(6)]
    texts = [*failing, *shared]
    results = run(lab, [job_with(f"row-{number}", text) for number, text in enumerate(texts)])

    outcomes = {text: result["outcome"] for text, result in zip(texts, results, strict=True)}
    assert outcomes == dict.fromkeys(failing, "fails") | dict.fromkeys(shared, "starts")


def test_meshplan_foresees_which_templates_fail(lab, capsys):
    lines = one_liners(TEMPLATES, SEED, Version.parse(lab.version))
    jobs = [job_with(f"line-{number}", line, number % 5 == 4) for number, line in enumerate(lines)]
    results = run(lab, jobs)
    verdicts = [verdict(text, lab.version) for text in jobs]
    pairs = list(zip((one["outcome"] for one in results), verdicts, strict=True))
    counts = Counter(pairs)
    with capsys.disabled():
        print(f"\nNomad {lab.version}, seed {SEED}: {sorted(counts.items())}")
        for line, pair, result in zip(lines, pairs, results, strict=True):
            if pair not in (
                ("starts", "nothing"),
                ("fails", "error"),
                ("fails", "warning"),
                ("waits", "nothing"),
            ):
                print(*pair, line, result.get("nomad_says", "")[-120:])

    assert not counts["starts", "error"]
    foreseen = counts["fails", "error"] + counts["fails", "warning"]
    assert foreseen > 0.8 * (foreseen + counts["fails", "nothing"])
    assert min(foreseen, counts["starts", "nothing"]) > TEMPLATES / 4
