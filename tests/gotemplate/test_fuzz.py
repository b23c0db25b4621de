"""No input may raise anything but our own error, or make the work explode."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshplan_server import gotemplate
from meshplan_server.gotemplate import limits
from meshplan_server.gotemplate.env_file import env_file
from meshplan_server.gotemplate.rehearsal import env_refusal, failure
from meshplan_server.nomad.versions import DEFAULT
from tests.gotemplate.mutations import PIECES, mutants
from tests.gotemplate.one_liners import one_liners
from tests.gotemplate.reading import ANALYSES, parse

CHARACTERS = st.characters(exclude_categories=())
SOUP = st.lists(st.sampled_from(PIECES) | st.text(CHARACTERS, max_size=3), max_size=12).map("".join)
DELIMITER = st.just("") | st.sampled_from(PIECES)
DEPTH = limits.NESTING


def offsets(text, left="", right=""):
    """Every offset that parsing or an analysis reports."""
    try:
        template = parse(text, left=left, right=right)
    except gotemplate.TemplateError as error:
        return [error.offset]
    assert gotemplate.canonical(template)
    found = [item for analysis in ANALYSES for item in analysis(template)]
    found += env_file(template).refusals
    for value in ("a", None):
        met = (run(template, lambda _, value=value: value) for run in (failure, env_refusal))
        found += filter(None, met)
    return [getattr(item, "call", item).offset for item in found]


@settings(max_examples=400)
@given(SOUP, SOUP, DELIMITER, DELIMITER)
def test_any_text(outside, inside, left, right):
    text = f"{outside}{left or '{{'}{inside}{right or '}}'}"
    assert all(0 <= offset <= len(text) for offset in offsets(text, left, right))


def test_mutated_templates():
    for text, left, right, _ in mutants(2000, seed=2):
        assert all(0 <= offset <= len(text) for offset in offsets(text, left, right)), text


def test_calls_of_every_function():
    for text in one_liners(2000, 2, DEFAULT):
        assert all(0 <= offset <= len(text) for offset in offsets(text)), text


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("{{ " + "print (" * DEPTH + "1" + ")" * DEPTH + " }}", id="parentheses"),
        pytest.param("{{ range loop 2 }}A=1\nB" * DEPTH + "{{ end }}\n" * DEPTH, id="loops"),
        pytest.param('{{ if key "a" }}' + '{{ else if key "b" }}' * 2000 + "{{ end }}", id="arms"),
        pytest.param('{{ if key "a" }}A{{ else }}B{{ end }}' * 2000, id="choices in a line"),
        pytest.param('{{ if env "A"' + " | toLower" * 5000 + " }}{{ end }}", id="pipeline"),
        pytest.param(
            "".join(
                f'{{{{ define "{n}" }}}}' + f'{{{{ template "{n + 1}" }}}}' * 2 + "{{ end }}"
                for n in range(2000)
            )
            + '{{ template "0" }}',
            id="templates that double",
        ),
        pytest.param("{{ print " + "0" * 10_000 + "1 }}", id="digits"),
    ],
)
def test_large_but_within_the_limits(text):
    assert parse(text + "end").trace.texts[-1].text.endswith("end")
    assert offsets(text)
