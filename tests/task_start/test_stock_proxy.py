"""The checks of a task's start pass over a sidecar that is all Nomad's own."""

import pytest

from meshplan.v1.input_pb2 import Target as GivenTarget
from meshplan_server import jobspec
from meshplan_server.admission import admit
from meshplan_server.findings import of_a_job
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.nomad import versions
from meshplan_server.nomad.target import Target
from tests.support import job_input, parse

SIDECAR = 'service {\nname = "web"\nport = "80"\nconnect {\nsidecar_service {}\n%s}\n}\n'
BAD_OVERLAY = 'sidecar_task {\nconfig {\nimage = "${NOT_SET}"\nimgae = 1\n}\n}\n'


def job(services, driver="docker"):
    task = f'task "app" {{\ndriver = "{driver}"\nconfig {{\nimage = "web:1"\n}}\n}}\n'
    group = f'group "web" {{\nnetwork {{\nmode = "bridge"\n}}\n{services}{task}}}\n'
    return f'job "web" {{\ndatacenters = ["dc1"]\n{group}}}\n'


@pytest.mark.parametrize("driver", ["docker", "podman"])
@pytest.mark.parametrize("version", [versions.OLDEST, *versions.MEASURED, versions.NEWEST], ids=str)
def test_the_checks_would_find_nothing_in_it(version, driver):
    written = jobspec.read(job_input(job(SIDECAR % "", driver)))
    admitted = admit(written, Target(GivenTarget(nomad_version=str(version))))
    assert admitted.stock_proxies == {("groups", 0, "tasks", 1)}
    passed_over = of_a_job.in_job(RuleLoop(), admitted)
    admitted.stock_proxies.clear()
    assert of_a_job.in_job(RuleLoop(), admitted) == passed_over


@pytest.mark.parametrize("before_it", ["", SIDECAR.replace("80", "81") % ""])
def test_one_that_the_job_alters_is_checked(before_it):
    found = {one.code for one in parse(job(before_it + SIDECAR % BAD_OVERLAY)).findings}
    assert {"invalid-driver-config", "unknown-variable-reference"} <= found
