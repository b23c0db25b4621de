"""The running jobs that `nomad-pack run` stops, because its pack no longer renders them."""

import pytest

from tests.fit.clusters import group, job
from tests.live.site import codes

CODE = "pack-stops-jobs"


def of_a_pack(name, deployment="shop@internal-ref", more=""):
    meta = f'meta = {{\n"pack.name" = "shop"\n"pack.deployment_name" = "{deployment}"\n}}\n'
    return job(group(memory=10), name=name, more=meta + more)


def rendered(name, image="app:1"):
    return job(group(memory=10, image=image), name=name)


@pytest.fixture(autouse=True)
def running(site):
    for text in (of_a_pack("web"), of_a_pack("worker"), of_a_pack("blog", "blog"), rendered("db")):
        site.run(text, memory=10)


@pytest.mark.parametrize("image", ["app:1", "app:2"])
@pytest.mark.parametrize("planned", ["jobs", "jobs/web.hcl"])
def test_a_sibling_with_no_file_is_not_left_alone(shell, planned, image):
    shell.write({"jobs/web.hcl": rendered("web", image)})
    done = shell.run(f"plan {planned}")
    assert f'warning[{CODE}] `nomad-pack run` of job "web" stops job "worker", unless' in done.out
    assert ("Left alone  blog, db:" in done.out) == (planned == "jobs")
    assert (done.code, "internal-ref" in done.out) == (0, False)


def test_a_sibling_that_is_planned_too_stays(shell):
    shell.write({"jobs/web.hcl": rendered("web", "app:2"), "jobs/worker.hcl": rendered("worker")})
    assert CODE not in shell.run("plan jobs").out


@pytest.mark.parametrize("name", ["blog", "db"])
def test_jobs_of_another_deployment_or_of_none_stay(shell, name):
    shell.write({"job.hcl": rendered(name, "app:2")})
    assert CODE not in codes(shell.run("plan job.hcl --format json").json)


def test_a_sibling_in_another_namespace_stops_but_a_launch_does_not(site, shell):
    site.run(of_a_pack("report", "blog", 'namespace = "team"'), memory=10)
    site.run(of_a_pack("child", "blog"), memory=10, ParentID="blog")
    shell.write({"job.hcl": rendered("blog", "app:2")})
    assert 'stops job "report" (namespace "team"), unless' in shell.run("plan job.hcl").out
