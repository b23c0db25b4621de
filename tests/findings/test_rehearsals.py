"""What only a run with the job's own values can tell. The verdicts follow a real client's."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from tests.findings.templated import job, template
from tests.support import plan

SETTING = 'env { MODE = "it\'s" }\nmeta { tier = "gold" }\n'
PORT = 'network {\nport "http" {}\n}'


def errors(text, settings=""):
    reply = plan(None, job(SETTING + template(text, settings), group=PORT))
    return [one.code for one in reply.findings if one.severity == SEVERITY_ERROR]


@pytest.mark.parametrize(
    ("text", "fails"),
    [
        ('{{ add (env "NOMAD_PORT_http") 1 }}', True),
        ('{{ add (env "NOMAD_PORT_http" | parseInt) 1 }}', False),
        ('{{ range sprig_default "a" }}{{ . }}{{ end }}', True),
        ('{{ range split "," "a,b" }}{{ . . }}{{ end }}', True),
        ('{{ range split "," "" }}{{ . . }}{{ end }}', False),
        ('{{ if eq (env "NOMAD_META_tier") "gold" }}{{ eq 1 }}{{ end }}', True),
        ('{{ if eq (env "NOMAD_META_tier") "free" }}{{ eq 1 }}{{ end }}', False),
        ('{{ if ne (env "NOMAD_PORT_http") "80" }}{{ eq 1 }}{{ end }}', False),
        ('{{ if not (env "NOMAD_ADDR") }}{{ eq 1 }}{{ end }}', False),
        ('{{ if key "a" }}{{ add "1" 1 }}{{ end }}', False),
        ('{{ key "a" }}{{ add "1" 1 }}', True),
        ('{{ $n := "1" }}{{ if key "a" }}{{ $n = 1 }}{{ end }}{{ add $n 1 }}', True),
        ('{{ $n := "1" }}{{ if env "HOME" }}{{ $n = 1 }}{{ end }}{{ add $n 1 }}', False),
        ('{{ if keyExists "a" | len }}on{{ end }}', True),
        ('{{ if key "a" | len }}on{{ end }}', False),
        ('{{ env "NOMAD_META_tier" | parseInt }}', True),
        ('{{ env "NOMAD_META_absent" | parseInt }}{{ parseInt "+1" }}', False),
        ('{{ parseUint "-1" }}', True),
        ('{{ parseBool "yes" }}', True),
        ('{{ parseBool "T" }}', False),
        ('{{ parseFloat "1,5" }}', True),
        ('{{ parseFloat "1e3" }}', False),
        # Nomad's first rendering comes before any lookup has its answer.
        ('{{ keyOrDefault "a" "many" | toTitle | parseInt }}', True),
        ('{{ keyOrDefault "a" "4" | parseInt }}', False),
        ('{{ if keyExists "a" }}{{ keyOrDefault "a" "many" | parseInt }}{{ end }}', False),
        ('{{ (index (nomadService "db") 0).Port }}', True),
        ('{{ $all := service "db" }}{{ with index $all 0 }}{{ .Port }}{{ end }}', True),
        ('{{ with service "db" }}{{ (index . 0).Port }}{{ end }}', False),
        ('{{ $all := service "db" }}{{ if $all }}{{ index $all 0 }}{{ end }}', False),
        ('{{ $all := service "db" }}{{ if gt (len $all) 0 }}{{ index $all 0 }}{{ end }}', False),
        ('{{ $all := service "db" }}{{ and $all (index $all 0) }}', False),
    ],
)
def test_a_failure_that_every_rendering_meets(text, fails):
    assert errors(text) == ["invalid-template"] * fails


@pytest.mark.parametrize(
    ("text", "fails"),
    [
        ('A={{ env "MODE" }}', True),
        ('A="{{ env "MODE" }}"', False),
        ('A={{ env "meta.rack" }}\'', False),
        ('{{ env "NOMAD_ADDR_http" }}', True),
        ('{{ env "NOMAD_ADDR_none" }}', False),
        ('{{ env "NOMAD_NAMESPACE" }}=1', False),
        ('{{ range $i, $x := split "," "a,b" }}{{ $x }}={{ $i }}\n{{ end }}', False),
        ("{{ range loop 3 }}{{ if eq . 2 }}{{ break }}{{ end }}{{ . }}{{ end }}", True),
        ('{{ define "row" }}[{{ . }}]{{ end }}{{ template "row" "a" }}', True),
        ('{{ toUpper "a" }}{{ key "rest" }}', False),
        ('{{ keyOrDefault "line" "none" }}', False),
        ('A={{ key "a" }}\n{{ range split "," "b" }}{{ . }}{{ end }}', True),
        ('{{ key "a" }}{{ range split "," "b" }}{{ . }}{{ end }}', False),
    ],
)
def test_a_line_that_every_rendering_writes(text, fails):
    assert errors(text, "env = true") == ["invalid-env-template"] * fails
