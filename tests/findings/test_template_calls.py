"""What a plan says of the calls in a template."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR as ERROR
from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO as INFO
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING as WARNING
from tests.findings.template_calls import CALLS, IN_VARIABLE
from tests.findings.templated import DOCKER, job, template
from tests.gotemplate.one_liners import ENV_BLOCK
from tests.support import plan

RAW = 'driver = "raw_exec"\nconfig { command = "/bin/true" }'
INDEX = '{{ index (service "mail") 0 }}'
IN_LOCAL = '{{ file (printf "%s/in" (env "NOMAD_TASK_DIR")) }}'


def found(blocks, version="", **parts):
    findings = plan(
        None, job(f"vault {{}}\n{ENV_BLOCK}{blocks}", **parts), version=version
    ).findings
    return [one for one in findings if "template" in one.code]


@pytest.mark.parametrize(("fails", "words", "renders"), CALLS)
def test_a_call_that_fails_and_one_that_does_not(fails, words, renders):
    [finding] = found(template(fails))
    assert (finding.code, finding.severity) == ("invalid-template", ERROR)
    assert words in finding.message
    assert found(template(renders)) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{{ range service "web" }}{{ .Adress }}{{ end }}', 'did you mean ".Address"'),
        ('{{ range nomadService "web" }}{{ .ServiceMeta.a }}{{ end }}', "its fields are"),
        ('{{ range $i, $one := ls "a" }}{{ $one | toUpper }}{{ end }}', "a key with its value"),
        ('{{ with service "web" }}{{ .Port }}{{ end }}', '"range"'),
        ('{{ if key "a" }}{{ service "a b" }}{{ end }}', "TAG.NAME"),
        ("{{ range services }}{{ index (service .Name) 0 }}{{ end }}", "first renders"),
    ],
)
def test_a_failure_that_rests_on_data_is_a_warning(text, words):
    [finding] = found(template(text))
    assert (finding.code, finding.severity) == ("invalid-template", WARNING)
    assert words in finding.message + finding.fix


@pytest.mark.parametrize(
    "text",
    [
        '{{ range $one := service "web" }}{{ $one.Port }}{{ else }}{{ len $one }}{{ end }}',
        '{{ range $i, $one := service "web" }}{{ add $i $one.Port }}{{ join "," .Tags }}{{ end }}',
        "{{ range services }}{{ if service .Name }}{{ index (service .Name) 0 }}{{ end }}{{ end }}",
        "{{ range services }}{{ $all := service .Name }}{{ if not $all }}{{ continue }}{{ end }}"
        "{{ index $all 0 }}{{ end }}",
        '{{ if not (env "HOME") }}{{ sprig_fail "HOME must be set" }}{{ end }}',
        '{{ $size := "none" }}{{ if ne $size "none" }}{{ parseInt $size }}{{ end }}',
        "{{ $count := 0 }}{{ if gt $count 0 }}{{ divide $count 8 }}{{ end }}",
        '{{ $all := ls "a" }}{{ range $all }}{{ index $all 0 }}{{ end }}',
        '{{ env "NOMAD_ALLOC_ID" | base64Decode }}{{ service (env "NOMAD_NAMESPACE") }}',
    ],
)
def test_a_call_that_may_work_is_not_reported(text):
    assert found(template(text)) == []


@pytest.mark.parametrize("text", [INDEX, IN_VARIABLE % INDEX])
def test_the_lookup_that_has_no_answer_yet_is_named(text):
    [finding] = found(template(text))
    assert '"service" has no answer yet for "mail"' in finding.details


def test_another_template_of_the_task_may_have_fetched_the_list():
    indexing = template(IN_VARIABLE % INDEX)
    assert found(indexing + template('{{ service "mail|passing" }}', to="b")) == []
    assert len(found(indexing + template('{{ service "web" }}', to="b"))) == 1


def test_a_field_of_a_secret_is_missing_in_the_first_rendering():
    text = '{{ (secret "kv/a").Data.b }}'
    assert found(template(text)) == []
    assert [one.severity for one in found(template(text, "error_on_missing_key = true"))] == [ERROR]


@pytest.mark.parametrize(("version", "count"), [("2.0.0", 1), ("2.0.1", 0)])
def test_a_variable_is_an_empty_map_at_first_in_later_releases(version, count):
    assert len(found(template('{{ (nomadVar "nomad/jobs").a }}'), version)) == count


@pytest.mark.parametrize("call", ["parseInt", "regexMatch", "service", "sockaddr", "sprig_fail"])
def test_no_message_shows_a_refused_text(call):
    more = '"a"' if call == "regexMatch" else ""
    [finding] = found(template(f'{{{{ {call} "hunter2 (" {more} }}}}'))
    assert "hunter2" not in str(finding)


@pytest.mark.parametrize(
    ("blocks", "runs", "severities"),
    [
        (template('{{ file "local/in" }}'), DOCKER, [ERROR]),
        (template("a", to="local/in") + template('{{ file "./local/in" }}'), RAW, [ERROR]),
        (template('{{ if key "a" }}{{ file "local/in" }}{{ end }}'), RAW, [WARNING]),
        (template('{{ file "etc/hosts" }}'), RAW, [WARNING]),
        (template('{{ file "/etc/hosts" }}'), RAW, [INFO]),
        (template(IN_LOCAL), DOCKER, [WARNING]),
        (template(IN_LOCAL), RAW, [ERROR]),
        (template("a", to="local/in") + template(IN_LOCAL), RAW, []),
        ('artifact { source = "https://example.com/in" }\n' + template(IN_LOCAL), RAW, []),
        (template('{{ file (key "path") }}{{ file "" }}'), RAW, []),
    ],
)
def test_file_reads_on_the_host(blocks, runs, severities):
    assert [one.severity for one in found(blocks, runs=runs)] == severities


def test_a_prestart_task_may_write_the_file():
    prestart = f'task "init" {{\n{RAW}\nlifecycle {{ hook = "prestart" }}\n}}'
    assert found(template(IN_LOCAL), runs=RAW, group=prestart) == []
