"""References to variables. A real client confirmed which of these tasks start."""

import pytest

from meshplan.v1 import SEVERITY_ERROR, Severity
from tests.findings import bug_jobs
from tests.support import parse, plan

JOB = """job "shop" {
  meta { git-sha = "1" }
  %(job)s
  group "web" {
    network {
      port "my-port" {}
    }
    %(group)s
    task "app" {
      driver = "%(driver)s"
      config {
        %(program)s
        %(config)s
      }
      %(task)s
    }
  }
}"""
UNKNOWN = "unknown-variable-reference"
ERROR, WARNING = f"error {UNKNOWN}", f"warning {UNKNOWN}"
NOT_FILLED_IN = "warning variable-not-filled-in"
SECRET = "${secret.db.key}"
PARAMETERIZED = 'type = "batch"\nparameterized { meta_optional = ["size"] }'


def job(config="", *, driver="docker", task="", group="", job=""):
    program = 'image = "app:1"\nports = ["my-port"]' if driver == "docker" else 'command = "app"'
    return JOB % locals()


def args(*words, **parts):
    return job(f"args = [{', '.join(f'{chr(34)}{word}{chr(34)}' for word in words)}]", **parts)


def template(data, more=""):
    return f'template {{\ndestination = "local/a"\n{more}\ndata = <<EOT\n{data}\nEOT\n}}'


def env_template(data):
    return template(data, "env = true")


def service(line):
    return f'service {{\nname = "web"\nprovider = "nomad"\n{line}\n}}'


def with_secret(*lines, **parts):
    return job(task="\n".join([bug_jobs.secret(), *lines]), **parts)


def checked(*lines, provider="nomad", path="/"):
    check = bug_jobs.check(*lines, path=path)
    return service(f'port = "my-port"\n{check}').replace('"nomad"', f'"{provider}"')


def said(findings):
    name = Severity.Name
    return [f"{name(one.severity)[9:].lower()} {one.code}" for one in findings]


CASES = {
    "a dash becomes an underscore": (args("${NOMAD_PORT_my_port}"), []),
    "and is not kept": (args("${NOMAD_PORT_my-port}"), [ERROR]),
    "but for some families": (args("${NOMAD_ALLOC_PORT_my-port}"), []),
    "which are not cleaned": (args("${NOMAD_ALLOC_PORT_my_port}"), [ERROR]),
    "env sees the label": (job(task='env { A = "${NOMAD_PORT_my-port}" }'), []),
    "and not the cleaned name": (job(task='env { A = "${NOMAD_PORT_my_port}" }'), [WARNING]),
    "meta in both cases": (args("${NOMAD_META_git_sha}", "${NOMAD_META_GIT_SHA}"), []),
    "dispatched meta": (
        args("${NOMAD_META_size}", "${NOMAD_JOB_PARENT_ID}", job=PARAMETERIZED),
        [],
    ),
    "no parent": (args("${NOMAD_JOB_PARENT_ID}"), [ERROR]),
    "cores are always there": (args("${NOMAD_CPU_CORES}"), []),
    "the node's own": (args("${attr.a.b}", "${meta.rack}", "${node.unique.name}"), []),
    "no such node variable": (args("${node.name}"), [ERROR]),
    "an object as text": (args("${node}"), [ERROR]),
    "through env": (args('$${env[\\"A\\"]}', "$${upper(A)}", task='env { A = "1" }'), []),
    "env has no node meta": (args('$${env[\\"meta.rack\\"]}'), [ERROR]),
    "in a call": (args("$${upper(A)}"), [ERROR]),
    "in a branch that may not run": (args('$${true ? \\"a\\" : B}'), []),
    "escaped once": (args("$${A}"), [ERROR]),
    "escaped twice": (args("$$${A}", "%%%{code}"), []),
    "a shell's default": (args("$${A:-1}"), ["error invalid-interpolation"]),
    "curl's format": (args("%%{code}"), ["error invalid-interpolation"]),
    "no such function": (args("$${trim(NOMAD_DC)}"), ["error invalid-interpolation"]),
    "from a template": (args("${A}", task=env_template("A=1")), []),
    "not from that template": (args("${B}", task=env_template("A=1")), [ERROR]),
    "from unknown lines": (args("${B}", task=env_template('{{ key "env" }}')), []),
    "a template comes after env": (
        job(task=env_template("A=1") + '\nenv { B = "${A}" }'),
        [WARNING],
    ),
    "a vault token": (args("${VAULT_TOKEN}", task="vault {}"), []),
    "a withheld vault token": (args("${VAULT_TOKEN}", task="vault { env = false }"), [ERROR]),
    "an identity": (args("${NOMAD_TOKEN}", task="identity { env = true }"), []),
    "the client's usual names": (args("${HOME}", driver="raw_exec"), []),
    "the client's other names": (args("${WAIT}", driver="raw_exec"), [WARNING]),
    "never Nomad's own": (args("${NOMAD_JOB}", driver="raw_exec"), [ERROR]),
    "a lookup": (job(task=template('{{ env "A" }}')), [WARNING]),
    "a lookup with a default": (job(task=template('{{ or (env "A") "a" }}')), []),
    "a lookup in a comment": (job(task=template('# {{ env "A" }}')), []),
    "a lookup that must succeed": (job(task=template('{{ mustEnv "A" }}')), [ERROR]),
    "a group's service has no task": (
        job(group=service('tags = ["${NOMAD_TASK_NAME}"]')),
        [WARNING],
    ),
    "a task's service has": (job(task=service('tags = ["${NOMAD_TASK_NAME}"]')), []),
    "a proxy's own references": (job(group=service('tags = ["to=$${1}/$${host}"]')), []),
    "a secret in config and env": (
        with_secret(f'env {{ A = "{SECRET}" }}', config=f'args = ["{SECRET}"]'),
        [],
    ),
    "no such secret block in config": (with_secret(config='args = ["${secret.dp.key}"]'), [ERROR]),
    "no such secret block in env": (with_secret('env { A = "${secret.dp.key}" }'), [WARNING]),
    "another program's secret": (job(task='env { A = "$${secret.db.key}" }'), []),
    "a secret in meta": (with_secret(f'meta {{ a = "{SECRET}" }}'), [NOT_FILLED_IN]),
    "a secret in a template": (with_secret(template(f"a = {SECRET}")), [NOT_FILLED_IN]),
    "a secret in a template's comment": (with_secret(template(f"# {SECRET}")), []),
    "a secret in a lookup": (with_secret(template('{{ env "secret.db.key" }}')), [NOT_FILLED_IN]),
    "a secret in a destination": (
        with_secret(template("a").replace("local/a", f"local/{SECRET}")),
        [NOT_FILLED_IN],
    ),
    "a secret in a group's service": (
        with_secret(group=service(f'tags = ["{SECRET}"]')),
        [NOT_FILLED_IN],
    ),
    "a secret in a Consul check": (with_secret(checked(provider="consul", path=f"/{SECRET}")), []),
    "a secret in a Nomad check": (
        with_secret(checked(path=f"/{SECRET}")),
        [NOT_FILLED_IN],
    ),
    "a Nomad check has no task": (job(task=checked(path="/${NOMAD_TASK_NAME}")), [NOT_FILLED_IN]),
    "but has its group": (job(task=checked(path="/${NOMAD_GROUP_NAME}")), []),
    "a check's body": (job(group=checked('body = "${NOMAD_DC}"')), [NOT_FILLED_IN]),
    "a retired attribute": (args("${attr.consul.dns.addr}"), ["info retired-node-attribute"]),
    "no shell": (args("--dc=$NOMAD_DC"), ["warning unexpanded-variable"]),
    "a shell": (args("-c", "echo $NOMAD_DC"), []),
    "the program's own dollar": (args("--format=$remote_addr"), []),
    "an image around a node's value": (
        job().replace("app:1", "app:1:${NOMAD_DC}"),
        ["error driver-refuses-task"],
    ),
    "an image with a node's value": (job().replace("app:1", "app:${NOMAD_DC}"), []),
    "an image from env": (
        job(task='env { TAG = "a b" }').replace("app:1", "app:${TAG}"),
        ["error driver-refuses-task"],
    ),
    "no such capability": (job('cap_add = ["CAP_CHOWN", "choown"]'), ["error driver-refuses-task"]),
}


@pytest.mark.parametrize(("text", "want"), CASES.values(), ids=CASES)
def test_a_reference(text, want):
    findings = plan(None, text).findings
    assert said(findings) == want
    assert all(one.fix and one.range.line for one in findings)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (args("${NOMAD_PORT_web}"), "NOMAD_PORT_my_port"),
        (args("${NOMAD_SECRET_DIR}"), "NOMAD_SECRETS_DIR"),
        (args("${LEVL}", task='env { LEVEL = "1" }'), "LEVEL"),
    ],
)
def test_did_you_mean(text, meant):
    assert plan(None, text).findings[0].fix == f'did you mean "{meant}"?'


@pytest.mark.parametrize(
    ("version", "want"), [("1.8.4", [ERROR]), ("1.9.7", []), ("1.3.0", [WARNING])]
)
def test_a_name_exists_from_its_release(version, want):
    text = args("${node.pool}", job='datacenters = ["a"]')
    assert said(plan(None, text, version=version).findings) == want


@pytest.mark.parametrize(("version", "want"), [("1.11.1", [ERROR]), ("1.11.2", [])])
def test_a_qemu_task_sees_the_clients_environment_from_its_release(version, want):
    text = bug_jobs.of_task(driver="qemu", config='image_path = "${HOME}/disk"')
    assert said(plan(None, text, version=version).findings) == want


def test_a_job_that_cannot_start_is_still_valid():
    reply = parse(args("${A}"))
    assert (bool(reply.nomad_json), list(reply.diagnostics)) == (True, [])
    assert reply.findings[0].severity == SEVERITY_ERROR
