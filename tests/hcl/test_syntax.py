"""The native syntax: layout, heredocs, and what a mistake is told."""

import pytest

from meshplan_server.base.source import Source
from tests.hcl.reading import errors_in, load_text, marked, read_job, value_of


def in_job(body: str) -> str:
    return f'job "j" {{\n{body}\n}}\n'


@pytest.mark.parametrize(
    ("heredoc", "text"),
    [
        pytest.param("<<E\nE", "", id="empty"),
        pytest.param("<<E\n  x\n  E  ", "  x\n", id="indented marker"),
        pytest.param("<<E\r\nx\r\nE\r", "x\r\n", id="CRLF stays"),
        pytest.param("<<E\n\\n $ % $${a} %%{a}\nE", "\\n $ % ${a} %{a}\n", id="escapes"),
        pytest.param("<<E\n${1}E\nEE\nE", "1E\nEE\n", id="marker must be alone"),
        pytest.param("<<E\n${<<F\nx\nF\n}\nE", "x\n\n", id="nested"),
        pytest.param("<<-E\n    a\n\t\tb\n E", "  a\nb\n", id="a tab counts as one"),
        pytest.param("<<-E\n  a\n\n     \n  b\nE", "a\n\n     \nb\n", id="blank lines stay"),
        pytest.param("<<-E\n  a\n${1}\nE", "  a\n1\n", id="sequence in column zero"),
        pytest.param("<<-E\n  ${1~}\n  a\n  b\nE", "1  a\nb\n", id="indent stays after a trim"),
        pytest.param("<<E\na\n  ${~1}\nE", "a\n1\n", id="a trim stops at the line"),
    ],
)
def test_heredoc(heredoc, text):
    assert value_of(heredoc) == text


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('"${\n1 # c\n}"', 1),
        ("1 /* x\ny */ + 2", 3),
        ("{\n\nb = 1,\n\nc = 2 // c\n}", {"b": 1, "c": 2}),
        ("{\nfor k in [1] :\nk => k\n}", {"1": 1}),
        ("max(1,\n2,\n)", 2),
        ("[<<E\nx\nE\n, 1,]", ["x\n", 1]),
        ("[[1]].0 .0", 1),
    ],
)
def test_layout_of_expressions(expression, value):
    assert value_of(expression) == value


@pytest.mark.parametrize(
    ("body", "place", "says"),
    [
        ("a = 1 b = 2", "b", "a new line after the attribute"),
        ("a = 1,", ",", "remove the comma"),
        ("a = 1 +\n2", "", "expected a value, found the end of the line"),
        ("a = [1\n2]", "2", 'expected "," or "]"'),
        ("a = {b = 1 c = 2}", "c", "a new line"),
        ("a = 'x'", "'", "double quotes"),
        ("a = 1.2.3", "1.2.3", "not a number"),
        ("a = [[1]].0.0", "0.0", "[0][1]"),
        ('a = "x\ny"', '"x', "not closed"),
        ('a = "C:\\dir"', "\\d", "not an escape"),
        ('a = "\\ud800"', "\\ud800", "not an escape"),
        ('a = "${PORT:-80}"', ":", '"$${"'),
        ('a = "%{ if true }"', "%{ if true }", "endif"),
        ('a = "%{ for x in [] }%{ endif }"', "%{ endif }", "endfor"),
        ('a = "%{ else }"', "%{ else }", "no directive"),
        ("a = <<E \nx\nE", "<<E", "nothing after it"),
        ("a = <<E\nx", "<<E", "never closed"),
        ("a = <<E\nx\ry\nE", "\r", "carriage return"),
        ("a = 1 /*", "/*", '"*/"'),
        ("a\u00a0= 1", "a\u00a0", "no-break space"),
        ('"a" = 1', '"a"', "cannot be quoted"),
        ("a.b = 1", ".", "cannot hold dots"),
        ('group "g"\n{\n}', "", "on the line of"),
        ('group "${x}" {}', '"${x}"', "a label cannot hold"),
        ("env { a = 1 b = 2 }", "b", "at most one attribute"),
        ("env {\na = 1 }", "}", "a new line"),
        ("env {} meta {}", "meta", "a new line after the block"),
        ("env {", "{", "never closed"),
        ("}", "}", "extra"),
    ],
)
def test_a_syntax_error_says_where_and_what(body, place, says):
    [problem] = errors_in(in_job(body))
    assert (problem.code, marked(problem)) == ("syntax", place)
    assert says in f"{problem.message}; {problem.fix}"


@pytest.mark.parametrize(
    "respell",
    [
        pytest.param(lambda text: text.replace("\n", " # c\n"), id="comments"),
        pytest.param(lambda text: text.replace(" ", "\t"), id="tabs"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: "\ufeff" + text.rstrip(), id="BOM and no final newline"),
    ],
)
def test_simple_lines_read_alike_however_they_are_laid_out(respell):
    def outline(block):
        attributes, blocks = block.body.content({})
        found = [(cut(a.name_span), cut(a.value_span), cut(a.span), a.value()) for a in attributes]
        return cut(block.span), list(block.labels), found, [outline(inner) for inner in blocks]

    def cut(span):
        return span.source.text[span.start : span.end].replace("\t", " ")

    text = in_job('a = "x"\nb-2 = 010\nc = false\ngroup "g" {\n}\nport "" {\nto = 1\n}\nenv {\n}')
    expected = (
        'job "j"',
        ["j"],
        [
            ("a", '"x"', 'a = "x"', "x"),
            ("b-2", "010", "b-2 = 010", 10),
            ("c", "false", "c = false", False),
        ],
        [
            ('group "g"', ["g"], [], []),
            ('port ""', [""], [("to", "1", "to = 1", 1)], []),
            ("env", [], [], []),
        ],
    )
    assert outline(load_text(text).job) == outline(load_text(respell(text)).job) == expected


def test_labels_may_be_bare_or_hold_escapes():
    content, _ = read_job(in_job('group é {}\ngroup "$${a}\\t" "b" { true = 1 }'))
    assert content["group"] == [{"label": "é"}, {"label": "${a}\t/b", "true": 1}]


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("", ["missing-job"]),
        ('job "a" {}\njob "b" {}', ["duplicate-block"]),
        ("job {}", ["wrong-labels"]),
        (in_job("a = 1\na = 2"), ["duplicate-attribute"]),
        ('a = 1\nlocal {}\njob "j" {}', ["unknown-attribute", "unknown-block"]),
        ('job "\udc80" {}', ["syntax"]),
    ],
)
def test_a_file_with_no_usable_job(text, codes):
    document = load_text(text)
    assert document.job is None
    assert [problem.code for problem in document.context.problems] == codes


def test_positions_count_code_points_from_one():
    source = Source("f", "é😀x\r\n\ny")
    assert [source.position(offset) for offset in (0, 2, 5, 7)] == [(1, 1), (1, 3), (2, 1), (3, 2)]
    assert [source.line(number) for number in (1, 2, 3, 4)] == ["é😀x", "", "y", ""]
