"""Holds meshplan to a real Nomad client on whether randomly damaged jobs start.

MESHPLAN_SEED   picks the jobs
MESHPLAN_JOBS   how many
"""

import base64
import os

import pytest

from tests.lab.start_lab import StartLab
from tests.starts.comparison import compare
from tests.starts.exemptions import LOOKUP
from tests.starts.generator import generate
from tests.starts.trial import record

SEED = os.environ.get("MESHPLAN_SEED", "1")
JOBS = int(os.environ.get("MESHPLAN_JOBS", "400"))
_TEMPLATE = 'template {\ndestination = "local/a"\ndata = <<EOT\n%s\nEOT\n}'
# This one is indented as the generator's are, which is how the exemptions find a template.
_ENV_TEMPLATE = """template {
      destination = "local/a"
      env = true
      data = <<EOT
%s
EOT
    }"""
_JOB = """
job "known" {
  task "app" {
    driver = "raw_exec"
    config {
      command = "/bin/sleep"
      args    = ["600"]
    }
    %s
  }
}
"""


@pytest.fixture(scope="module")
def lab():
    with StartLab() as lab:
        yield lab


@pytest.mark.parametrize(
    ("extra", "outcome", "words"),
    [
        (_TEMPLATE % '{{ key "absent" }}', "waits", "absent"),
        (_TEMPLATE % '{{ range service "absent" }}{{ end }}', "starts", ""),
        (_TEMPLATE % "{{ absent }}", "fails", "absent"),
        # This one fails only after the task has started.
        ('service {\nport = "80"\naddress_mode = "driver"\n}', "fails", "no driver network"),
        ('constraint {\nattribute = "${meta.rack}"\nvalue = "absent"\n}', "unplaced", "absent"),
        ("absent = 1", "refused", "absent"),
    ],
)
def test_the_lab_tells_outcomes_apart(lab, extra, outcome, words):
    result = lab.start(_JOB % extra)

    assert result["outcome"] == outcome
    assert words in result.get("nomad_says", "")


def compare_lines(lab, *lines):
    jobs = [{"id": line, "job": _JOB % (_ENV_TEMPLATE % line)} for line in lines]
    comparison = compare(record(lab, jobs, at_a_time=1))
    assert not comparison.disagreements
    return comparison


def test_a_default_that_cannot_be_parsed_fails_although_the_key_exists(lab):
    value = base64.b64encode(b"4").decode()
    lab.consul.planted["/v1/kv/workers"] = [{"Key": "workers", "Value": value}]
    # `key` waits for ever unless the key is there.
    line = 'N={{ keyOrDefault "workers" "%s" | parseInt }}{{ key "workers" }}'
    comparison = compare_lines(lab, line % "2", line % "many")

    assert comparison.outcomes == {"starts": 1, "fails": 1}
    assert comparison.foreseen == {"invalid-template": 1}


def test_an_untested_index_fails_although_the_service_has_an_instance(lab):
    lab.consul.planted["/v1/health/service/one"] = [{"Node": {}, "Service": {"Port": 80}}]
    comparison = compare_lines(
        lab,
        '{{ with service "one" }}PORT={{ (index . 0).Port }}{{ else }}none{{ end }}',
        'PORT={{ (index (service "one") 0).Port }}',
    )

    assert comparison.outcomes == {"starts": 1, "fails": 1}
    assert comparison.foreseen == {"invalid-template": 1}


def test_a_line_that_an_address_could_complete_is_left_to_the_lookup(lab):
    instance = {"Node": {}, "Service": {"Address": "A=b"}, "Checks": []}
    lab.consul.planted["/v1/health/service/odd"] = [instance]
    line = '{{ range service "%s" }}{{ .Address }}{{ else }}none{{ end }}'
    comparison = compare_lines(lab, line % "odd", line % "absent")

    assert comparison.outcomes == {"starts": 1, "fails": 1}
    assert comparison.exempted == {LOOKUP: 1}


def test_jobs_start_before_they_are_damaged(lab):
    cases = [generate(SEED, number, mutated=False) for number in range(JOBS, JOBS + 30)]

    assert [one for one in record(lab, cases) if one["outcome"] != "starts"] == []


def test_meshplan_foresees_which_jobs_fail(lab, capsys):
    comparison = compare(record(lab, [generate(SEED, number) for number in range(JOBS)]))
    with capsys.disabled():
        print(f"\nseed {SEED}\n{comparison.report()}")

    assert not list(comparison.disagreements)
    # Agreement means little unless every kind of outcome was there to be judged.
    assert comparison.outcomes["starts"] > 0.3 * JOBS
    assert comparison.foreseen.total() > 0.25 * JOBS
    assert comparison.outcomes["refused"]
    assert comparison.exempted.total() < 0.1 * JOBS
