"""What a plan says of templates."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR as ERROR
from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO as INFO
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING as WARNING
from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from meshplan_server.findings import templates
from tests.findings.templated import DOCKER, job, template
from tests.support import codes_in, plan

CODES = codes_in(templates)
ENV = "env = true"
SQUARE = 'left_delimiter = "[["\nright_delimiter = "]]"'
SECRET = '{{ with secret "kv/web" }}{{ .Data.a }}{{ end }}'
EXPIRING = "vault { allow_token_expiration = true }\n"
TASK_DIR = "a = ${NOMAD_TASK_DIR}"
RAW = 'driver = "raw_exec"\nconfig { command = "/bin/true" }'


def found(desired, current=None, **options):
    return [one for one in plan(current, desired, **options).findings if one.code in CODES]


def source(path, settings=""):
    return f'template {{\nsource = "{path}"\ndestination = "local/out"\n{settings}\n}}\n'


def prestart(runs):
    return f'task "init" {{\n{runs}\nlifecycle {{ hook = "prestart" }}\n}}'


def signal(name):
    return template("a", f'change_mode = "signal"\nchange_signal = "{name}"')


@pytest.mark.parametrize(
    ("blocks", "code", "severity", "words"),
    [
        (template("{{ $labels.job }}"), "invalid-template", ERROR, "$labels"),
        (template("[[servers]]", SQUARE), "invalid-template", ERROR, "servers"),
        (template('{{ env "A" "b" }}'), "invalid-template", ERROR, '"env" takes 1'),
        (template('{{ if key "a" }}{{ env }}{{ end }}'), "invalid-template", WARNING, "branch"),
        (template("{{ .A }}", "error_on_missing_key = true"), "invalid-template", ERROR, ".A"),
        (template("MY-KEY=1", ENV), "invalid-env-template", ERROR, "MY-KEY"),
        (template('{{ if key "a" }}\nb\n{{ end }}', ENV), "invalid-env-template", WARNING, '"="'),
        (source("local/in"), "unusable-template-path", ERROR, "local/in"),
        (source("${NOMAD_ALLOC_DIR}/in"), "unusable-template-path", ERROR, "nothing puts"),
        (source("local"), "unusable-template-path", ERROR, "folder"),
        (source("local/in", 'data = "a"'), "unusable-template-path", ERROR, "both"),
        (template("a", to="local/in") + source("local/in"), "unusable-template-path", ERROR, "in"),
        (template("a", to="${NOMAD_TASK_DIR}/"), "unusable-template-path", ERROR, "folder"),
        (template("a", to="x") + template("b", to="x/y"), "unusable-template-path", ERROR, "x/y"),
        (template('{{ nomadVar "a.b" }}'), "template-read-fails", ERROR, "a.b"),
        (template('{{ nomadVar "nomad/job/web" }}'), "template-read-fails", ERROR, "nomad/job/"),
        (template('{{ nomadVarExists "a.b" }}'), "template-read-fails", WARNING, "a.b"),
        (template('{{ key "${NOMAD_DC}/a" }}'), "template-read-fails", WARNING, "NOMAD_DC"),
        (template(SECRET), "template-read-fails", WARNING, "no vault block"),
        (EXPIRING + template(SECRET), "vault-token-expires", WARNING, "allow_token_expiration"),
        (template("{{ .A }}{{ .B }}"), "template-renders-wrongly", WARNING, '".A", ".B"'),
        (template('{{ env "A" }}', SQUARE), "template-renders-wrongly", WARNING, '"env"'),
        (template('{{ sprig_regexMatch "*" "a" }}'), "template-renders-wrongly", WARNING, "never"),
        (template('A="{{ key "a" }}""', ENV), "invalid-env-template", WARNING, "unmatched"),
        (template(TASK_DIR), "template-renders-wrongly", WARNING, "NOMAD_TASK_DIR"),
        (template(TASK_DIR, ENV), "template-renders-wrongly", WARNING, "NOMAD_TASK_DIR"),
        (template('{{ nomadVar "nomad/jobs/db" }}'), "template-needs-permission", INFO, "policy"),
        (template('{{ plugin "a" }}'), "template-needs-permission", INFO, "plugin"),
        (source("/etc/in"), "template-needs-permission", INFO, "/etc/in"),
        (source("/local/in"), "template-needs-permission", WARNING, "/local/in"),
        (template("a", to="../out"), "template-needs-permission", WARNING, "../out"),
        (template("{{ if 1 }}" * 99 + "{{ end }}" * 99), "template-not-checked", INFO, "checked"),
        (signal("HUP"), "unknown-signal", WARNING, "HUP"),
        ('kill_signal = "SIGSTP"', "unknown-signal", WARNING, "SIGSTP"),
    ],
)
def test_reported(blocks, code, severity, words):
    [finding] = found(job(blocks))
    assert (finding.code, finding.severity) == (code, severity)
    assert words in finding.message
    assert finding.fix


@pytest.mark.parametrize(
    "text",
    [
        job(template("{{ if false }}{{ env }}{{ end }}")),
        job(template("# {{ .Name }} ${NOMAD_DC}")),
        job(template(SECRET), top="vault {}"),
        job(EXPIRING + template(SECRET, "once = true")),
        job(template('{{ nomadVar "nomad/jobs/web/g/app" }}{{ nomadVar "/shared/db@prod.eu" }}')),
        job(template(f"#!/bin/sh\n{TASK_DIR}")),
        job(template(TASK_DIR, to="local/run.sh")),
        job(template(TASK_DIR + "$${HOME}")),
        job(template(TASK_DIR), runs=DOCKER.replace("web:1", "grafana/loki:3")),
        job(template('{{ key "a" }}', SQUARE, to="local/a.ctmpl")),
        job(template("a", to="/etc/out")),
        job(signal("sighup")),
        job(source("local/in") + 'artifact { source = "https://example.com/in" }'),
        job(source("local/in") + 'dispatch_payload { file = "in" }', top='type = "batch"'),
        job(source("local/in"), group="ephemeral_disk { sticky = true }"),
        job(source("local/in"), group=prestart(RAW)),
        job(source("../alloc/in"), group=prestart(DOCKER)),
        job(source("${NOMAD_META_in}")),
        job(source("secrets/vault_token")),
        job(source("etc/hosts"), runs=RAW.replace("raw_exec", "exec")),
    ],
)
def test_quiet(text):
    assert found(text) == []


@pytest.mark.parametrize(
    ("read", "needs_a_token"),
    [
        ('secret "pki/cert/ca"', False),
        ('secret "team/pki_int/cert/ca_chain"', False),
        ('secret "pki/issuer/default/json"', False),
        ('secret "pki/issue/web" "common_name=web"', True),
        ('secret "pki/cert/ca" "a=b"', True),
        ('secret "secret/cert/ca"', True),
        ('secret "apps/data/web/cert/ca"', True),
        ('secret "web/cert/key"', True),
    ],
)
def test_what_a_pki_engine_gives_to_anyone_needs_no_token(read, needs_a_token):
    text = template(f"{{{{ with {read} }}}}{{{{ .Data.a }}}}{{{{ end }}}}")
    assert bool(found(job(text))) == bool(found(job(EXPIRING + text))) == needs_a_token


PORT = 'port = {{ env "NOMAD_ALLOC_INDEX" }}'
ALERTS = '{{ define "slack.text" }}{{ range .Alerts }}{{ .Status }}{{ end }}{{ end }}'


@pytest.mark.parametrize(
    ("image", "blocks", "words"),
    [
        ("traefik", template(f"[entryPoints.web]\n{PORT}", SQUARE), "plain text"),
        ("traefik", template(f"[http.services]\n{PORT}", SQUARE), None),
        ("traefik", template('[http.services]\n{{ key "a" }}', SQUARE), "plain text"),
        ("hashicorp/vault", template(PORT, SQUARE), "plain text"),
        ("hashicorp/consul-template", template(PORT, SQUARE), None),
        ("prom/alertmanager", template(PORT, SQUARE, to="local/a.tmpl"), "plain text"),
        ("web", template('{{ printf "%s:80" (env "NOMAD_DC") }}', SQUARE), "plain text"),
        ("web", template('{{ printf "%s:80" (key "a") }}', SQUARE), None),
        ("web", template("{{ range .Alerts }}a{{ end }}"), '".Alerts"'),
        ("web", template("## {{ range .Alerts }}\nfiring\n{{ end }}"), '".Alerts"'),
        ("web", template("# {{ range .Alerts }}\n# firing\n# {{ end }}\na"), None),
        ("web", template(ALERTS), '"slack.text"'),
        ("prom/alertmanager", template(f"{ALERTS}\n{PORT}"), '"slack.text"'),
        ("prom/alertmanager", template(ALERTS, SQUARE), None),
        ("web", template(f"{ALERTS}\n{PORT}"), None),
    ],
)
def test_a_program_with_templates_of_its_own(image, blocks, words):
    findings = found(job(blocks, runs=DOCKER.replace("web", image)))
    assert [one.code for one in findings] == ["template-renders-wrongly"] * bool(words)
    assert all(words in one.message for one in findings)


@pytest.mark.parametrize(
    ("blocks", "codes"),
    [
        (template("url: ${var.a}\n{{ range .Alerts }}a{{ end }}"), ["template-renders-wrongly"]),
        (template(f"url: ${{var.a}}\n{PORT}", SQUARE), ["template-renders-wrongly"]),
        (template('A="${var.a}""', ENV), ["invalid-env-template"]),
        (template("${var.a}", ENV), []),
        (template('{{ service "${var.a}" }}'), []),
        (template(PORT, 'left_delimiter = var.a\nright_delimiter = "]]"'), []),
    ],
)
def test_a_stand_in_in_the_text_hides_no_fault_of_its_markup(blocks, codes):
    text, stand_ins = 'variable "a" {}\n' + job(blocks), StandIns(variables=["*"])
    findings = found(JobInput(file=JobFile(name="a.hcl", text=text, stand_ins=stand_ins)))
    assert [(one.code, one.severity) for one in findings] == [(code, WARNING) for code in codes]


def test_a_public_read_of_vault_does_not_hide_one_that_needs_a_token():
    [finding] = found(job(template('{{ with secret "pki/cert/ca" }}{{ end }}' + SECRET)))
    assert "no vault block" in finding.message


def test_a_confined_task_cannot_supply_a_source_in_another_tasks_folder():
    [finding] = found(job(source("local/in"), group=prestart(DOCKER)))
    assert finding.code == "unusable-template-path"


@pytest.mark.parametrize(
    ("version", "severities"), [("1.7.7", [ERROR]), ("1.11.3", []), ("9.0.0", [])]
)
def test_functions_follow_the_target(version, severities):
    findings = found(job(template("{{ partitions }}")), version=version)
    assert [one.severity for one in findings] == severities


@pytest.mark.parametrize("text", ["{{ novelty }}", '{{ service "web?novelty=1" }}'])
def test_a_release_that_we_do_not_know_may_have_a_new_function_or_query(text):
    [finding] = found(job(template(text)), version="9.0.0")
    assert finding.severity == WARNING


def test_a_warning_that_only_moves_is_not_the_changes():
    assert found(job(template("a\n{{ .Name }}")), job(template("{{ .Name }}"))) == []


@pytest.mark.parametrize(
    ("before", "settings", "count", "said"),
    [
        ("a", "", 3, True),
        ("a", "", 1, False),
        ("a", 'change_mode = "noop"', 3, False),
        ("a", 'splay = "10m"', 3, False),
        ('{{ key "b" }}', "", 3, False),
        (None, "", 3, False),
    ],
)
def test_restarting_together_is_said_when_an_edit_brings_it(before, settings, count, said):
    group = f"count = {count}"
    current = before and job(template(before), group=group)
    findings = found(job(template('{{ key "a" }}', settings), group=group), current)
    assert [one.code for one in findings] == ["template-restarts-all"] * said
