"""What Nomad makes of a template with `env = true`."""

import pytest

from meshplan_server.gotemplate.env_file import env_file
from tests.gotemplate.reading import marked, parse


def read(text, nomad="1.11.3"):
    return env_file(parse(text, nomad))


@pytest.mark.parametrize(
    ("text", "words", "certain"),
    [
        ("A=1\n  ^B: 1\n", 'no "="', True),
        ('^key: {{ env "A" }}', "does not start with a name", True),
        ('^MY-KEY={{ env "A" }}', '"MY-KEY"', True),
        ("^1A=b", '"1A"', True),
        ('{{ $a := "A=1" }}{{ $a = "b" }}{{ ^$a | toUpper }}', 'no "="', True),
        ('{{ ^sprig_ternary "a" "b" (keyExists "a") }}', 'no "="', True),
        ('^A={{ env "A" | toJSON }}"', "unmatched quote", True),
        ("^=b", "name", True),
        ('^A="one\n', "unmatched quote", True),
        ("^A=it's", "unmatched quote", True),
        ('^A="C:\\dir{{ env "A" }}"', "escape", True),
        ('^A="\\ud83d"', "escape", True),
        ("^A=1\t# why", "tab", True),
        ("^A=" + "a" * 70_000 + "\n", "64 KiB", True),
        ('{{ with secret "a" }}\n^a: {{ .Data.a }}\n{{ end }}', "name", True),
        ('{{ if key "a" }}^a b{{ else }}c d{{ end }}\n', 'no "="', True),
        ('{{ if key "a" }}\n^a b\n{{ end }}', 'no "="', False),
        ('{{ range service "a" }}\n^- {{ .Address }}\n{{ end }}', "name", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refused(text, words, certain):
    text, offset = marked(text)
    [refusal] = read(text).refusals
    assert (refusal.offset, refusal.certain) == (offset, certain)
    assert words in refusal.message


def test_refused_on_every_branch():
    refusals = read('{{ if key "a" }}a b\n{{ else }}c d\n{{ end }}').refusals
    assert [refusal.certain for refusal in refusals] == [True, False]


@pytest.mark.parametrize(
    ("text", "names", "unknown"),
    [
        (
            "# it's\n\n export A = 1 # it's\r\nb.c='\"'\nD=\"\\ud83d\\ude00\"\t\nE=",
            "A b.c D E",
            False,
        ),
        ('A="{{ env "A" }}\nB={{ env "B" }}\'', "A B", False),
        ('A="\\{{ env "A" }}"', "A", False),
        ('# {{ env "A" }}\n{{ $a := 1 }}A=1', "A", False),
        ('{{ if key "a" }}A{{ else }}B{{ end }}_URL=1', "A_URL B_URL", False),
        ('A={{ if key "a" }}"{{ end }}b{{ if key "a" }}"{{ end }}', "A", False),
        ("{{ if false }}a b\nB=1\n{{ end }}A=1", "A", False),
        ('A={{ range service "a" }}{{ .Port }},{{ end }}\nB=1', "A B", False),
        ('A=1{{ range service "a" }}B=2\n{{ end }}', "A B", False),
        ('{{ range loop 2 }}A=1{{ if . }}{{ break }}{{ end }}\n{{ end }}B="b"', "A B", False),
        ('{{ with secret "a" -}}\nA={{ .Data.a }}\n{{- else }}a b{{ end }}', "A", False),
        ('{{ "level" | toUpper }}=debug', "LEVEL", False),
        ('{{ $a := "" }}{{ $a = "x" }}{{ if key "a" }}{{ $a = "A=1" }}{{ end }}{{ $a }}', "", True),
        ('{{ $a := "" }}{{ $a = "x" }}{{ range ls "a" }}{{ $a }}{{ $a = 1 }}\n{{ end }}', "", True),
        ('{{ sprig_ternary "A=1" "b" (keyExists "a") }}', "A", False),
        ('A={{ env "A" | toJSON }}\nB=\'{{ env "A" | toJSON }}', "A B", False),
        ('DB_{{ env "A" }}=1', "", True),
        ('A=1\n{{ key "env" }}\n', "A", True),
        ('{{ env "A" }}: b', "", True),
        ('A=1{{ "\\n" }}B=2', "A", True),
        ('{{ define "a" }}\nB=1{{ end }}A=1{{ template "a" }}', "A", True),
        ("A{{ range loop 2 }}_{{ end }}=1", "A A_", True),
    ],
)
def test_accepted(text, names, unknown):
    assert read(text)[:3] == (set(names.split()), unknown, ())


def test_too_many_lines_to_read():
    assert read("A=1\n" * 60_000) == (set(), True, (), ())


def test_a_slash_in_a_name():
    assert read("a/b=1", "1.9.0").names == {"a/b"}
    assert '"a/b"' in read("a/b=1", "1.8.4").refusals[0].message


@pytest.mark.parametrize("text", ["hunter2", "a-hunter2==", "A='hunter2", "a hunter2=1"])
def test_a_refusal_quotes_no_value(text):
    [refusal] = read(text).refusals
    assert "hunter2" not in refusal.message + refusal.fix


@pytest.mark.parametrize(
    ("text", "is_suspect"),
    [
        ('A="{{ key "a" }}""', True),
        ('A={{ key "a" }}"', True),
        ('A="{{ key "a" }}\'', True),
        ('A="{{ range service "a" }}{{ .Address }}:{{ .Port }},{{ end }}', True),
        ('{{ range ls "a" }}{{ .Key }}="{{ .Value }}""\n{{ end }}', True),
        ('A="{{ key "a" }}:{{ key "b" }}" # it\'s', False),
        ('A={{ printf "\\"%s" (key "a") }}"', False),
        ('A={{ key "a" }}{{ if key "b" }}"{{ end }}', False),
        ('{{ key "lines" }}"', False),
    ],
)
def test_a_stray_quote_beside_an_action(text, is_suspect):
    found = read(text)
    assert not found.refusals
    assert ["unmatched quote" in one.message for one in found.suspects] == [True] * is_suspect
