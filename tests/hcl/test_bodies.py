"""Dynamic blocks, free-form bodies, the JSON syntax, and conversions for a decoder."""

import json

import pytest

from meshplan_server import hcl
from meshplan_server.hcl.conversion import to_bool, to_int, to_string
from meshplan_server.hcl.plain import to_int_list, to_plain, to_string_list, to_string_map
from tests.hcl.reading import errors_in, first_attribute, job_with, load_text, marked, read_job


def dynamic(*lines: str, type_: str = "task") -> str:
    return f'job "j" {{\ndynamic "{type_}" {{\n' + "\n".join(lines) + "\n}\n}\n"


def test_dynamic_blocks_expand_in_place_with_nested_iterators():
    content, problems = read_job("""
    job "j" {
      task "first" {}
      dynamic "task" {
        for_each = { b = [1], a = [] }
        iterator = outer
        labels   = [outer.key]
        content {
          dynamic "env" {
            for_each = outer.value
            content { A = "${outer.key}${env.key}${env.value}" }
          }
          config {
            nested { name = outer.key }
          }
        }
      }
      task "last" {}
    }
    """)
    assert problems == []
    assert content["task"] == [
        {"label": "first"},
        {"label": "a", "config": [{"nested": [{"name": "a"}]}]},
        {"label": "b", "env": [{"A": "b01"}], "config": [{"nested": [{"name": "b"}]}]},
        {"label": "last"},
    ]


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (['labels = ["a"]', "content {}"], "invalid-dynamic"),
        (["for_each = []", "content {}"], "invalid-dynamic"),
        (["for_each = []", 'labels = ["a"]'], "invalid-dynamic"),
        (["for_each = []", 'labels = (["a"])', "content {}"], "invalid-dynamic"),
        (["for_each = []", 'labels = ["a"]', 'iterator = "x"', "content {}"], "invalid-dynamic"),
        (["for_each = []", 'labels = ["a", "b"]', "content {}"], "wrong-labels"),
        (["for_each = 2", 'labels = ["a"]', "content {}"], "wrong-type"),
        (["for_each = [1, null]", "labels = [task.value]", "content {}"], "wrong-type"),
    ],
)
def test_a_bad_dynamic_block_is_reported_and_skipped(lines, code):
    content, problems = read_job(dynamic(*lines))
    assert (content, [problem.code for problem in problems]) == ({}, [code])


def test_a_dynamic_block_of_an_unknown_type_is_left_for_the_decoder_to_report():
    job = load_text(dynamic("for_each = []", "content {}", type_="tsak")).job
    assert [block.type for block in job.body.content({"task": 1})[1]] == ["tsak"]


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ('one "x" y { a = 1 }\none {}', {"one": [{"x": [{"y": [{"a": 1}]}]}, {}]}),
        ("a = { b = { c = 1 } }", {"a": [{"b": {"c": 1}}]}),
        ("a { b = { c = 1 } }", {"a": [{"b": [{"c": 1}]}]}),
        ("a = ({ b = 1 })\nc = merge({ d = 1 })", {"a": {"b": 1}, "c": {"d": 1}}),
        ("a = null\nb { c = null }", {"b": [{"c": None}]}),
        ("a = 1\na {}", {"a": [{}]}),
        ("dynamic a { for_each = [] }", {"dynamic": [{"a": [{"for_each": []}]}]}),
    ],
)
def test_free_form_shape(body, shape):
    assert read_job(f'job "j" {{\nconfig {{\n{body}\n}}\n}}')[0]["config"] == [shape]


def test_a_free_form_body_reports_each_bad_entry_and_keeps_the_rest():
    content, problems = read_job('job "j" {\nconfig {\na = var.x\nb = 1\nc = [][0]\n}\n}')
    assert content["config"] == [{"b": 1}]
    assert [marked(problem) for problem in problems] == ["var.x", "[0]"]


def test_the_json_syntax():
    task = {"env": {"A": "${var.x[0]}", "//": "a comment"}, "config": [{"a": {"${1}": "${[1]}"}}]}
    generated = {"for_each": [7], "iterator": "i", "labels": ["${i.value}"], "content": task}
    document = {
        "variable": {"x": {"type": "list(string)", "default": ["${not_a_template}"]}},
        "locals": [{"n": 1}, {"m": "${local.n + 1}"}],
        "job": {"j": {"group": [{"a": {"count": "${local.m}"}}, {"b": [{}, None]}, {"c": None}]}},
    }
    document["job"]["j"]["dynamic"] = {"task": generated}
    content, problems = read_job("  " + json.dumps(document))
    assert problems == []
    assert content == {
        "group": [{"label": "a", "count": 2}, {"label": "b"}, {"label": "b"}],
        "task": [
            {"label": "7", "env": [{"A": "${not_a_template}"}], "config": [{"a": {"1": [1]}}]}
        ],
    }


@pytest.mark.parametrize(
    ("text", "code", "place"),
    [
        ('{"job": {"j": {},}}', "syntax", "}"),
        ('{"job": {"j": {"a": 01}}}', "syntax", "1"),
        ('{"job": {"j": {"a": "\\x"}}}', "syntax", '"'),
        ('{"job": {"j": {}}} x', "syntax", "x"),
        ('{"job": {}}', "syntax", "{}"),
        ('{"job": {"j": {"env": 1}}}', "syntax", "1"),
        ('{"job": {"j": {"a": "${1 +}"}}}', "syntax", "}"),
        ('{"job": {"j": {"a": 1, "a": 2}}}', "duplicate-attribute", '"a"'),
        ('{"job": {"j": {"a": {"b": 1, "b": 2}}}}', "duplicate-key", '"b"'),
        ('{"Job": {"ID": "j"}}', "unknown-attribute", '"Job"'),
        ('\n{"job": {"j": {}}}', "syntax", "{"),
    ],
)
def test_mistakes_in_the_json_syntax(text, code, place):
    [problem] = errors_in(text)
    assert (problem.code, marked(problem)) == (code, place)


@pytest.mark.parametrize(
    ("convert", "expression", "result"),
    [
        (to_string, "0644", "644"),
        (to_string, "true", "true"),
        (to_int, '"256.0"', 256),
        (to_int, "-0", 0),
        (to_bool, '"1"', True),
        (to_string_list, 'setunion(["b", 1])', ["1", "b"]),
        (to_int_list, '["1", 2]', [1, 2]),
        (to_string_map, "{a = 1.50}", {"a": "1.5"}),
        (to_plain, "[4 / 2, 0.1, 9223372036854775808]", [2, 0.1, 2.0**63]),
    ],
)
def test_conversion(convert, expression, result):
    value = first_attribute(load_text(job_with(expression))).value()
    assert repr(convert(value)) == repr(result)


@pytest.mark.parametrize(
    ("convert", "expression"),
    [
        (to_string, "null"),
        (to_string, "[]"),
        (to_int, "1000 / 3"),
        (to_int, "true"),
        (to_int, "9223372036854775808"),
        (to_int, "NOMAD_PORT_http"),
        (to_bool, "1"),
        (to_string_list, '"a"'),
        (to_string_list, "[null]"),
        (to_string_map, "[{}]"),
    ],
)
def test_a_refused_conversion_leaves_the_place_to_the_caller(convert, expression):
    value = first_attribute(load_text(job_with(expression))).value()
    with pytest.raises(hcl.HclError) as caught:
        convert(value)
    assert (caught.value.problem.code, caught.value.problem.at) == ("wrong-type", None)
