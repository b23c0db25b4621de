"""Changed files that no plan reads. Only those that may feed a job are said to be not checked."""

import pytest

from tests.cli.shell import needs_git
from tests.fleet.jobs import API, job

pytestmark = needs_git
PLAIN = {"api.hcl": 'variable "tag" {\n  default = "0"\n}\n' + API}
LEVANT = {"web.nomad": job("web", group='count = [[ .web.count ]]\n[[ fileContents "x.conf" ]]')}
ENVSUBST = {"web.nomad": job("web", group="count = ${REPLICAS}")}
PACK = {
    "meshplan.toml": 'include = ["*.tpl"]',
    "web/templates/web.nomad.tpl": job("web", group='count = [[ var "count" . | default 1 ]]'),
}
TERRAFORM = {
    "web/job.hcl": job("web", group="count = ${replicas}"),
    "web/main.tf": """resource "nomad_job" "web" {
  jobspec = templatefile("job.hcl", { replicas = local.size, conf = file("web.conf") })
}
locals {
  size = var.size
}
""",
}
MODULE = 'module "web" {\n  source = "./web"\n  %s = @\n}'
GENERATED = 'job = { taskGroups = [{ tasks = [{ driver = "docker", image = "app:@" }] }] }'

# Each has the jobs, a file, and that file's text, in which the edit changes the value at the "@".
FEED_A_JOB = [
    (PACK, "web/variables.hcl", 'variable "count" {\n  default = @\n}'),
    (PACK, "web/templates/_helpers.tpl", '[[ define "a" ]]@[[ end ]]'),
    (PACK, "web/templates/_config.tpl", '[[ define "a" ]]\n# @\n[[ end ]]'),
    (PACK, "web/metadata.hcl", 'dependency "common" {\n  ref = "v@"\n}'),
    (
        PACK | PLAIN | {"meshplan.toml": ""},
        "web/variables.hcl",
        'variable "count" {\n  default = @\n}',
    ),
    (PACK, "prod.hcl", "count = @"),
    (LEVANT, "levant.yml", "web:\n  count: @"),
    (LEVANT, "prod.yml", "web:\n  sites:\n  - dc@"),
    (LEVANT, "prod.json", '{"web": {"count": @}}'),
    (LEVANT, "play.yml", "- hosts: all\n  vars:\n    web: @"),
    (LEVANT, "x.conf", "port @"),
    (ENVSUBST, ".env", "REPLICAS=@"),
    (ENVSUBST, "deploy.sh", "export REPLICAS=@"),
    (PLAIN, "prod.vars", 'tag = "@"'),
    (PLAIN, "deploy.sh", "nomad job run -var tag=@ api.hcl"),
    (PLAIN, "jobs.nix", GENERATED),
    (PLAIN, "jobs.py", GENERATED),
    (PLAIN | {"jobs.nix": f"import ./tags.nix {GENERATED}"}, "tags.nix", "{ api = @; }"),
    (TERRAFORM, "web/variables.tf", 'variable "size" {\n  default = @\n}'),
    (TERRAFORM, "web/web.conf", "port @"),
    (TERRAFORM, "main.tf", MODULE % "size"),
    (TERRAFORM, "prod.tfvars", "size = @"),
    (PLAIN, "main.tf", 'resource "nomad_job" "db" {\n  jobspec = "@"\n}'),
]
FEED_NONE = [
    (PACK, "web/variables.hcl", 'variable "count" {\n  description = "@"\n}'),
    (PACK, "web/variables.hcl", 'variable "unused@" {\n  default = 1\n}'),
    (PACK, "web/outputs.tpl", "Deployed @."),
    (PACK, "web/metadata.hcl", 'pack {\n  version = "@"\n}'),
    (LEVANT, "levant.yml", "# @\nweb:\n  count: 1"),
    (LEVANT, "levant.yml", "web:\n  count: 1\nmail: @"),
    (LEVANT, "docker-compose.yml", "services:\n  web:\n    image: app:@"),
    (LEVANT, "tests/values.yml", "web:\n  count: @"),
    (ENVSUBST, "deploy.sh", 'export REPLICAS="$@"\nnomad job run web.nomad'),
    (PLAIN, "deploy.sh", 'nomad job run -var "tag=$@" api.hcl'),
    (PLAIN, "Makefile", "deploy:\n\tnomad job run api.hcl; sleep @"),
    (PLAIN, "test_jobs.py", GENERATED),
    (PLAIN, "ci.yml", "jobs:\n  task:\n    group: a\n    driver: docker-container:@"),
    (PLAIN, "client.py", "nomad.jobs(limit=@)"),
    (PLAIN, "agent.hcl", 'tag = "@"\nname = "a"\ndata_dir = "b"'),
    (PLAIN, "values.yml", "tag: @"),
    (PLAIN, "shell.nix", "{ packages = [ nomad_@ ]; }"),
    (TERRAFORM, "web/dns.tf", 'resource "dns_record" "web" {\n  size = @\n}'),
    (TERRAFORM, "db/variables.tf", 'variable "size" {\n  default = @\n}'),
    (TERRAFORM, "main.tf", MODULE % "zone"),
]


def unchecked(shell, files, edits):
    shell.commit(files)
    shell.write(edits)
    reply = shell.run("plan --against HEAD --format json").json
    return [one["what"] for one in reply.get("not_checked", ()) if one["code"] == "generator-input"]


@pytest.mark.parametrize(("jobs", "path", "text"), FEED_A_JOB + FEED_NONE)
def test_only_a_file_that_may_feed_a_job_is_not_checked(shell, jobs, path, text):
    found = unchecked(shell, jobs | {path: text.replace("@", "1")}, {path: text.replace("@", "2")})
    assert found == ([path] if (jobs, path, text) in FEED_A_JOB else [])


def test_a_value_that_comes_with_its_placeholder_shows_in_the_plan_of_the_job(shell):
    files = ENVSUBST | {".env": "REPLICAS=1"}
    edited = files["web.nomad"].replace("app:1", "${IMAGE}")
    assert unchecked(shell, files, {"web.nomad": edited, ".env": "REPLICAS=1\nIMAGE=a"}) == []


@pytest.mark.parametrize(("flags", "code"), [("", 0), ("--fail-on replace", 1), ("--strict", 2)])
def test_such_a_change_is_never_no_change(compare, flags, code):
    done = compare(LEVANT | {"levant.yml": "web: 1"}, {"levant.yml": "web: 2"}, flags)
    assert (done.code, "changes that were not read" in done.out) == (code, True)
