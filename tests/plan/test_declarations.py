"""Every path through the jobspec must say what a change to it does."""

import re
from pathlib import Path

import pytest

from meshplan_server.diff import Declared
from meshplan_server.nomad import versions
from meshplan_server.plan.effects import RULES
from meshplan_server.plan.reasons import Reason
from meshplan_server.schema import JOB, Kind
from meshplan_server.schema.table import all_blocks


def paths(block=JOB, outer=Declared(), prefix=""):  # noqa: B008 (a tuple)
    for field in block.fields:
        declared = outer.entering(field)
        yield f"{prefix}{field.name}", field, declared
        if field.kind is Kind.BLOCK:
            yield from paths(field.block, declared, f"{prefix}{field.name}.")


def undeclared():
    return [path for path, field, r in paths() if not (r.update or r.rule or field.presence)]


def test_every_field_path_declares_its_effect():
    assert undeclared() == []


def test_a_field_that_loses_its_effect_is_noticed(monkeypatch):
    task = JOB.by_name["groups"].block.by_name["tasks"].block
    monkeypatch.setattr(task.by_name["logs"].block.by_name["max_files"], "update", 0)
    # The same message under `sidecar_task` is ruled by its parent.
    assert undeclared() == ["groups.tasks.logs.max_files"]


def test_every_stored_field_path_declares_when_it_is_read():
    handed_down = ("vault", "secrets")  # a server keeps these only in tasks
    unread = [path for path, _, declared in paths() if not declared.read]
    assert [path for path in unread if path.split(".")[0] not in handed_down] == []


def test_every_named_rule_exists_and_is_used():
    assert {declared.rule for *_, declared in paths()} - {""} == set(RULES)


@pytest.mark.parametrize("version", [versions.OLDEST, versions.DEFAULT, versions.NEWEST], ids=str)
def test_the_version_table_names_real_fields(version):
    rules = versions.rules_of(version)
    named = rules.missing_fields | rules.stored_fields
    assert named
    assert named <= {field.full_name for block in all_blocks() for field in block.fields}


def test_the_manual_explains_every_reason_for_a_fate_as_a_plan_does():
    page = (Path(__file__).parents[2] / "docs" / "plans.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| `[A-Z_`, ]+` \| (.*)\. \|$", page, re.MULTILINE)
    explained = [(code, text[0].lower() + text[1:]) for code, text in rows]
    assert explained == [(reason.code, reason.value) for reason in Reason]
