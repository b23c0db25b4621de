"""Files as people save them give the clean file's job, or a message that names the cause."""

import codecs
import json

import pytest

from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan.v1.plan_pb2 import ACTION_REPLACE
from tests import support
from tests.jobspec.jobs import api_json, errors, hcl

HCL = hcl(task='env { CITY = "Tromsø" }')
JSON = api_json(task={"Env": {"CITY": "Tromsø"}}).replace("\\u00f8", "ø")
CLEAN = support.parse(HCL).nomad_json


def parse(data, name="job.txt"):
    return support.parse(JobInput(file=JobFile(name=name, data=data)))


@pytest.mark.parametrize("text", [HCL, JSON, json.dumps({"Job": json.loads(JSON)})])
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: text.replace("  ", "\t"), id="tabs"),
        pytest.param(str.rstrip, id="no final newline"),
        pytest.param(lambda text: f"\n\n  {text}\n\n", id="blank lines around"),
    ],
)
def test_layout_changes_nothing(text, save):
    reply = parse(save(text).encode(), "døgn.txt")
    assert (reply.nomad_json, list(reply.diagnostics)) == (CLEAN, [])


@pytest.mark.parametrize("text", [HCL, JSON])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_a_mark_is_read_with_a_warning(text, encoding):
    reply = parse(f"\ufeff{text}".encode(encoding))
    assert reply.nomad_json == CLEAN
    assert [one.code for one in reply.diagnostics] == ["nomad-refuses-encoding"]


@pytest.mark.parametrize(("text", "codes"), [(HCL, []), (JSON, ["nomad-refuses-encoding"])])
def test_a_byte_order_mark_troubles_nomad_only_in_json(text, codes):
    reply = parse(codecs.BOM_UTF8 + text.encode())
    assert (reply.nomad_json, [one.code for one in reply.diagnostics]) == (CLEAN, codes)


@pytest.mark.parametrize("text", [HCL, JSON])
def test_an_unnamed_encoding_is_not_guessed(text):
    [error] = errors(parse(text.encode("cp1252")))
    assert error.code == "invalid-encoding"
    assert "Troms" in text.splitlines()[error.range.line - 1]


@pytest.mark.parametrize("text", [HCL, JSON, 'password = "hunter2"'])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_zero_bytes_are_named_and_their_line_is_not_shown(text, encoding):
    [error] = parse(text.encode(encoding)).diagnostics
    assert (error.code, error.range.line, error.source_line) == ("invalid-encoding", 1, "")
    assert "no byte order mark" in error.message


def test_a_replacement_character_may_be_written():
    assert not parse(HCL.replace("ø", "\ufffd").encode()).diagnostics


def test_an_unnamed_encoding_in_a_comment_is_harmless():
    assert parse("# Tromsø\n".encode("cp1252") + HCL.encode()).nomad_json == CLEAN


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f"// The shop\n{JSON}", "a comment"),
        (JSON.replace("\n", " # note\n", 1), "a comment"),
        (JSON.replace('"docker"', '"docker",}'), "a comma follows the last item"),
    ],
)
def test_what_json_does_not_allow_is_named(text, says):
    [error] = errors(parse(text.encode()))
    assert says in error.message


def test_crlf_in_a_heredoc_is_a_real_change():
    text = hcl(task='template {\ndestination = "local/a"\ndata = <<EOF\na\nb\nEOF\n}')
    plan = support.plan(text, text.replace("\n", "\r\n"))
    [change] = plan.changes
    assert (change.effect, change.reason) == (ACTION_REPLACE, "line-endings-only")
