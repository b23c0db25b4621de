"""What parses, what does not, and what the error says."""

import pytest

from meshplan_server.gotemplate import analyses, limits
from meshplan_server.gotemplate.functions import disabled_by_default
from meshplan_server.nomad.versions import Version
from tests.gotemplate.reading import marked, parse, refusal


@pytest.mark.parametrize(
    ("text", "message", "fix"),
    [
        ("a{{ ^end }}", '"end" belongs to no', ""),
        ("{{ ^else }}", '"else" belongs to no', ""),
        ('a\n{{ ^range service "db" }}\n', '"range" has no "end"', ""),
        ("{{ if 1 }}{{ else }}{{ ^else }}{{ end }}", "one too many", ""),
        ("{{ with 1 }}{{ else ^if 2 }}{{ end }}", '"else if" cannot follow "with"', "two actions"),
        ('^{{ env "A"\n', "never closed", "left_delimiter"),
        ('{{ env "A" ^}', '"}"', "whole right delimiter"),
        ("{{ env ^'DC' }}", "single quotes", "double quotes"),
        ('{{ regexMatch ^"\\d" "1" }}', "invalid escape", "backquotes"),
        ("{{ if (eq 1 1 ^}}{{ end }}", "parentheses", ""),
        ("{{ if 1 }}{{ ^elseif 2 }}{{ end }}", '"elseif"', '"else if"'),
        ("{{ if 1 }}{{ ^endif }}", '"endif"', '"end"'),
        ("{{ range . }}{{ else }}{{ ^break }}{{ end }}", '"break"', ""),
        ("{{ ^/* note */ }}", '"/*"', "touches the delimiters"),
        ("^{{/* note */ }}", "comment", "touches the delimiters"),
        ('{{^-env "A"}}', "trim marker", "space"),
        ("{{ ^$labels.job }}", '"$labels"', "Prometheus"),
        ("{{ $port := 1 }}{{ ^$prot }}", '"$prot"', 'did you mean "$port"'),
        ("{{ if 1 }}{{ $a := 1 }}{{ end }}{{ ^$a }}", '"$a"', "before the block"),
        ('{{ $a := 1 }}{{ define "x" }}{{ ^$a }}{{ end }}', '"$a"', "block"),
        ("{{^instance}}", '"instance"', "Grafana"),
        ('{{ env "A" | ^default "b" }}', '"default"', '"sprig_default"'),
        ('{{ ^toJson "a" }}', '"toJson"', '"toJSON"'),
        ('{{ ^sprig_joyn "," "a" }}', '"sprig_joyn"', '"sprig_join"'),
        ("{{ env ^NOMAD_DC }}", '"NOMAD_DC"', "double quotes"),
        ("{{ if false }}{{ ^nothing }}{{ end }}", '"nothing"', ""),
        ('{{ if env "A" ^== "b" }}{{ end }}', '"="', "eq A B"),
        ("{{ .Data.db^-name }}", '"-"', "index"),
        ('{{ 1 | ^"a" }}', "function must follow", ""),
        ("{{ with ^$a, $b := 1 }}{{ end }}", "too many variables", ""),
        ("{{ ^}}", "lacks a value", ""),
        ("{{ ^09 }}", "not a valid number", ""),
        ("{{ ^18446744073709551616 }}", "not a valid number", ""),
        ('{{ define "a" }}1{{ end }}{{ ^define "a" }}2{{ end }}', '"a" is defined twice', ""),
        ('{{ if 1 }}^{{ define "a" }}{{ end }}{{ end }}', '"define"', ""),
    ],
)
def test_refused(text, message, fix):
    text, offset = marked(text)
    error = refusal(text)
    assert (error.offset, error.is_limit) == (offset, False)
    assert message in error.message
    assert fix in error.fix


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ('"a\\tb\\u00e9\\101\\""', 'a\tbéA"'),
        ('"\\xc3\\xa9"', "é"),
        ("`a\\n\r\n}}`", "a\\n\n}}"),
        ("'\\n'", 10),
        ("017", 15),
        ("-0x_1F", -31),
        ("0b1_1", 3),
        ("09.5", 9.5),
        ("0x1p-2", 0.25),
        ("1+2i", 1 + 2j),
        ("18446744073709551615", 2**64 - 1),
        ("true", True),
    ],
)
def test_literal(spelling, value):
    [call] = parse(f"{{{{ print {spelling} }}}}").trace.calls
    assert call.arguments == (value,)


@pytest.mark.parametrize(
    ("text", "lacks", "has", "words"),
    [
        ("{{ with 1 }}{{ else with 2 }}{{ end }}", "1.8.4", "1.9.0", "1.9.0"),
        ('{{ mustEnv "A" }}', "1.4.1", "1.4.2", "1.4.2"),
        ('{{ mustEnv "A" }}', "1.2.0", "2.0.5", "1.4.2"),
        ('{{ sprig_fromJson "1" }}', "1.5.8", "1.4.13", "1.5.9"),
        ("{{ peerings }}", "1.7.5", "1.6.9", "1.7.6"),
        ('{{ sprig_sha512sum "a" }}', "1.9.4", "1.9.5", "1.9.5"),
        ("{{ sprig_now }}", "1.10.2", "1.10.1", "1.10.2 removed"),
        ("{{ sprig_randBytes 4 }}", "1.11.3", "1.9.7", "1.10.2 removed"),
    ],
)
def test_differs_by_release(text, lacks, has, words):
    assert analyses.failures(parse(text, has)) == ()
    error = refusal(text, nomad=lacks)
    assert words in error.message + error.fix


def test_functions_that_clients_disable():
    assert disabled_by_default(Version(1, 9, 3)) == {"plugin", "writeToFile"}
    assert "executeTemplate" in disabled_by_default(Version(1, 9, 4))


def test_other_delimiters():
    template = parse('{{ $labels.job }} [[- env "A" -]] b', left="[[", right="]]")
    assert [piece.text for piece in template.trace.texts] == ["{{ $labels.job }}", "b"]
    assert '"servers"' in refusal("[[servers]]", left="[[", right="]]").message


@pytest.mark.parametrize(
    "text",
    [
        "{{ print 'hunter2' }}",
        '{{ print "hunter2\\q" }}',
        '{{ print "hunter2 }}',
        '{{ print "a""hunter2" }}',
        '{{ end "hunter2" }}',
        "{{ 1hunter2 }}",
        "{{ " + "hunter2" * 20 + " }}",
        '{{ define "a hunter2" }}1{{ end }}' * 2,
    ],
)
def test_an_error_quotes_no_text(text):
    error = refusal(text)
    assert "hunter2" not in error.message + error.fix


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("a" * (limits.LENGTH + 1), id="length"),
        pytest.param("{{/**/}}" * (limits.TOKENS + 1), id="tokens"),
        pytest.param("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", id="parentheses"),
        pytest.param("{{ if 1 }}" * 5000 + "{{ end }}" * 5000, id="blocks"),
        pytest.param('{{ block "a" 1 }}' * 5000, id="definitions"),
    ],
)
def test_a_limit_is_no_syntax_error(text):
    assert refusal(text).is_limit


def test_a_long_delimiter_is_a_limit():
    assert refusal("a", right="]" * 1000).is_limit
