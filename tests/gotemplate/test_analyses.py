"""What a template does when it runs."""

import pytest

from meshplan_server import gotemplate
from meshplan_server.gotemplate import Source, analyses
from tests.gotemplate.reading import marked, parse


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{{ ^env }}", '"env" takes 1 argument, and is given 0'),
        ('{{ "a" | ^env "b" }}', "is given 2"),
        ("{{ ^printf }}", "at least 1 argument,"),
        ('{{ ^nomadService "a" "b" }}', "1 or 3"),
        ('{{ if eq ^env "A" "b" }}{{ end }}', '"env" takes'),
        ("{{ ^env 1 }}", "must be a string"),
        ('{{ env "A" | ^join "," }}', "must be a list of strings"),
        ("{{ .Name | ^toUpper }}", "is nothing"),
        ('{{ ^index . "a" }}', "nothing"),
        ('{{ ^eq (env "A") 1 }}', "cannot compare"),
        ('{{ ^template "row" . }}', '"row" is not defined'),
        ('{{ ^executeTemplate "row" }}', '"row" is not defined'),
        ('{{ ^"a" "b" }}', "not a function"),
        ('{{ ^(env "A") "b" }}', "not a function"),
        ("{{ ^parseJSON `{a: 1}` }}", "not valid JSON"),
        ('{{ with parseJSON `{"a": 1}` }}{{ ^.a 1 }}{{ end }}', "is given arguments"),
        ("{{ range loop 3 }}{{ ^eq 1.5 . }}{{ end }}", "cannot compare"),
        ("{{ ^nil }}", '"nil"'),
        ("{{ ^$a = 1 }}", '"$a"'),
        ('{{ ^(env "A").Name }}', '".Name" is asked of a string'),
        ('{{ ^range env "A" }}{{ end }}', "a string"),
        ('{{ define "a" }}{{ ^template "a" }}{{ end }}{{ template "a" }}', "for ever"),
    ],
)
def test_fails(text, words):
    text, offset = marked(text)
    [failure] = analyses.failures(parse(text))
    assert (failure.offset, failure.certain) == (offset, True)
    assert words in failure.message


@pytest.mark.parametrize(
    ("text", "certain"),
    [
        ("{{ if true }}{{ env }}{{ end }}", [True]),
        ("{{ if false }}{{ env }}{{ end }}", []),
        ("{{ if .Name }}{{ else }}{{ env }}{{ end }}", [True]),
        ('{{ if key "a" }}{{ env }}{{ end }}', [False]),
        ('{{ if key "a" }}{{ else if env }}{{ end }}', [False]),
        ('{{ with secret "a" }}{{ env }}{{ else }}{{ key }}{{ end }}', [True, False]),
        ('{{ range service "a" }}{{ env }}{{ end }}', [False]),
        ('{{ or (key "a") env }}', [False]),
        ("{{ range loop 3 }}{{ if eq . 2 }}{{ break }}{{ end }}{{ env }}{{ end }}", [True]),
        ("{{ range loop 3 }}{{ if eq . 0 }}{{ break }}{{ end }}{{ env }}{{ end }}", [False]),
        ("{{ range loop 3 3 }}{{ env }}{{ end }}", [False]),
        ('{{ or "a" env }}', []),
        ('{{ and "a" env }}', [True]),
        ('{{ define "a" }}{{ env }}{{ end }}', []),
        ('{{ block "a" 1 }}{{ env }}{{ end }}{{ if key "a" }}{{ template "a" }}{{ end }}', [True]),
        ('{{ define "a" }}{{ env }}{{ end }}{{ executeTemplate (key "a") }}', [False]),
        ("{{ $on := true }}{{ $on = false }}{{ if $on }}{{ env }}{{ end }}", [False]),
        ('{{ if key "a" }}{{ $a := 1 }}{{ else }}{{ $a }}{{ end }}', [False]),
        ('{{ indent 2.0 "a" }}{{ join "," nil }}{{ eq .Name 1 }}', []),
    ],
)
def test_whether_a_failure_is_reached(text, certain):
    assert [failure.certain for failure in analyses.failures(parse(text))] == certain


@pytest.mark.parametrize(("nomad", "count"), [("1.9.6", 1), ("1.9.7", 0)])
def test_range_over_a_number(nomad, count):
    assert len(analyses.failures(parse("{{ range 3 }}{{ end }}", nomad))) == count


@pytest.mark.parametrize(
    ("text", "name", "handled"),
    [
        ('{{ env "A" }}', "A", False),
        ("{{ `A` | env | toUpper }}", "A", False),
        ('{{ env (("A")) }}', "A", False),
        ('{{ $a := "A" }}{{ if 1 }}{{ $a := "B" }}{{ end }}{{ env $a }}', "A", False),
        ('{{ with "A" }}{{ env . }}{{ end }}', "A", False),
        ('{{ $a := "A" }}{{ range loop 2 }}{{ env $a }}{{ $a = "B" }}{{ end }}', None, False),
        ('{{ env (print "A" 1) }}', None, False),
        ('{{ if env "A" }}{{ end }}', "A", True),
        ('{{ or (env "A") "b" }}', "A", True),
        ('{{ env "A" | trimSpace | sprig_default "b" }}', "A", True),
        ('{{ $a := env "A" }}{{ if eq $a "" }}{{ $a = "b" }}{{ end }}', "A", True),
        ('{{ $a := "" }}{{ $a = env "A" }}{{ with $a }}{{ end }}', "A", True),
        ('{{ envOrDefault "A" "b" }}', "A", True),
        ('{{ with secret (printf "kv/%s" (env "A")) }}{{ end }}', "A", False),
    ],
)
def test_reading_the_environment(text, name, handled):
    [read] = (read for read in gotemplate.reads(parse(text)) if read.source is Source.ENV)
    assert (read.name, read.call.handles_empty) == (name, handled)
    assert text.startswith("env", read.call.offset)


def test_reading_the_cluster():
    template = parse(
        '{{ with secret "kv/a" }}{{ nomadVar "b" }}{{ end }}{{ if keyExists "c" }}{{ key "c" }}'
        '{{ end }}{{ nomadService 1 "hash" "d" }}{{ service "tag.e@dc2" "any" }}{{ services }}'
    )
    assert [(r.source, r.name, r.waits, r.call.certain) for r in gotemplate.reads(template)] == [
        (Source.VAULT_SECRET, "kv/a", True, True),
        (Source.NOMAD_VARIABLE, "b", True, True),
        (Source.CONSUL_KEY, "c", False, True),
        (Source.CONSUL_KEY, "c", True, False),
        (Source.NOMAD_SERVICE, "d", False, True),
        (Source.CONSUL_SERVICE, "tag.e@dc2", False, True),
        (Source.CONSUL_CATALOG, None, False, True),
    ]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("{{ .Values.name }} {{ . }}", [".Values.name", "."]),
        ("{{ range .Alerts }}{{ .Name }}{{ end }}", [".Alerts"]),
        (
            '{{ range service "a" }}{{ .Name }}{{ $.Port }}{{ else }}{{ .A }}{{ end }}',
            [".Port", ".A"],
        ),
        ('{{ if secret "a" }}{{ .Data }}{{ end }}', [".Data"]),
        ('{{ with secret "a" }}{{ .Data }}{{ end }}', []),
        ('{{ block "a" . }}{{ .Name }}{{ end }}', [".Name"]),
        ('{{ block "a" node }}{{ .Name }}{{ $.Name }}{{ end }}', []),
        ("{{ $ = node }}{{ $.Name }}", []),
    ],
)
def test_fields_of_nothing(text, fields):
    template = parse(text)
    assert [field.text for field in template.trace.fields_of_nothing] == fields
    assert analyses.failures(template) == ()
    strict = analyses.failures(template, error_on_missing_key=True)
    assert len(strict) == len([field for field in fields if field != "."])


def test_literal_text():
    text = 'a {{- if key "k" -}} b {{ end }}c{{/* d */}}{{ if false }}e{{ end }}'
    assert parse(text).trace.texts == (
        (0, "a", True),
        (text.index("b"), "b ", False),
        (text.index("c"), "c", True),
    )


def test_interpolations_written_as_text():
    template = parse('a ${NOMAD_DC} {{ "${B}" }} ${C:-d} {{/* ${E} */}}')
    assert analyses.written_interpolations(template) == ((2, "NOMAD_DC", True),)


@pytest.mark.parametrize(
    ("text", "left", "right", "functions"),
    [
        ('{{ env "A" }} {{- range $i, $s := service "a" }}', "[[", "]]", ["env", "service"]),
        ('{{ $labels.job }} {{ printf "%d" 1 }} {{ node }}', "[[", "]]", []),
        ('[[ with secret "a" ]] [[ -f "a" ]] [[services]]', "", "", ["secret"]),
    ],
)
def test_actions_written_as_text(text, left, right, functions):
    found = analyses.written_actions(parse(text, left=left, right=right))
    assert [action.text for action in found] == functions


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("a{{/* one */}}b", "ab", True),
        ("a \n{{- /* one */ -}}\n b", "ab", True),
        ("a\n{{/* one */}}\nb", "a\nb", False),
        ("a {{- /* one */}}", "a {{/* one */}}", False),
        ('{{if key "a"}}{{/* one */}}{{end}}', '{{ if key  "a" }}{{ end }}', True),
        ('{{ "{{/* one */}}" }}', '{{ "{{/* two */}}" }}', False),
        ("{{ if 1 }}a{{ end }}b", "{{ if 1 }}ab{{ end }}", False),
        ("{{ if 1 }}{{ else }}a{{ end }}", "{{ if 1 }}a{{ end }}", False),
        ("{{ $a := 1 }}{{ $a = 2 }}", "{{ $a := 1 }}{{ $a := 2 }}", False),
        ("{{ .a.b }}", "{{ .a .b }}", False),
        ('{{ block "a" 1 }}b{{ end }}', '{{ block "a" 1 }}c{{ end }}', False),
    ],
)
def test_canonical_form(one, other, same):
    assert (gotemplate.canonical(parse(one)) == gotemplate.canonical(parse(other))) is same
