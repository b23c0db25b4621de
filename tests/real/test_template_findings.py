"""A real Nomad client must do what the findings about templates say it does."""

import pytest

from tests.findings.templated import job, template
from tests.lab.start_lab import StartLab
from tests.support import plan

FROM_SOURCE = 'template {\nsource = "local/in"\ndestination = "local/out"\n}\n'
FILE_IN_LOCAL = template("a", to="local/in") + template(
    '{{ file (print (env "NOMAD_TASK_DIR") "/in") }}'
)


@pytest.fixture(scope="module")
def lab():
    with StartLab() as lab:
        yield lab


@pytest.mark.parametrize(
    ("blocks", "outcome", "code"),
    [
        (template("a", to="secrets"), "fails", "unusable-template-path"),
        (template("a", to="../alloc/data"), "fails", "unusable-template-path"),
        (template("a", to="x") + template("b", to="x/y"), "fails", "unusable-template-path"),
        (template("a", to="local/in") + FROM_SOURCE, "fails", "unusable-template-path"),
        (template('{{ nomadVar "nomad/job/web" }}'), "waits", "template-read-fails"),
        (template("{{ range loop 2 }}{{ . 1 }}{{ end }}"), "fails", "invalid-template"),
        (template("{{ .A }}", "error_on_missing_key = true"), "fails", "invalid-template"),
        (template('{{ "a" | toUpper }}', "env = true"), "fails", "invalid-env-template"),
        (
            template("a", to="local/in") + template('{{ file "local/in" }}'),
            "fails",
            "template-read-fails",
        ),
        (FILE_IN_LOCAL, "fails", "template-read-fails"),
        (
            template('A="{{ keyOrDefault "a" "b" }}""', "env = true"),
            "fails",
            "invalid-env-template",
        ),
        (template('{{ sprig_regexMatch "*" "a" }}'), "starts", "template-renders-wrongly"),
        ('kill_signal = "sigterm"', "unplaced", "unknown-signal"),
        (template("a", 'change_mode = "signal"\nchange_signal = "sighup"'), "starts", None),
    ],
)
def test_the_client_agrees(lab, blocks, outcome, code):
    text = job(blocks)

    assert lab.start(text)["outcome"] == outcome
    assert [one.code for one in plan(None, text).findings] == ([code] if code else [])
