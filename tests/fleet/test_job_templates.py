"""How a job file that is a template is read without its values."""

import random

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE, CONCLUSION_PASS, Gate
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.plan_service_pb2 import PlanFleetRequest
from meshplan_server.api.methods import plan_fleet
from meshplan_server.hcl.unrendered.marks import LANGUAGES
from meshplan_server.render.text import validation_text
from tests.fleet.jobs import merged
from tests.fleet.templates import (
    SPELLINGS,
    each_language,
    either,
    errors,
    given,
    job,
    line_of,
    plan,
    read,
)


def test_what_another_file_declares_is_unknown_and_named():
    old = job(job="datacenters = local.sites", task="user = var.owner")
    assert errors(read(old)) == ["unknown-local", "unknown-variable"]
    reply = plan(old, old.replace("app:1", "app:2"), undeclared=True)
    assert (reply.groups[0].action, errors(reply)) == (pb.ACTION_REPLACE, [])
    assert "local.sites, var.owner" in reply.not_checked[0].why
    other = plan(old, old.replace("owner", "admin"), undeclared=True)
    assert other.groups[0].action == pb.ACTION_UNKNOWN


@each_language
@pytest.mark.parametrize("edited", ["first", "second"])
def test_an_edit_to_either_branch_is_planned_and_its_condition_is_named(language, edited):
    old = job(task=either(language, 'user = "first"', 'user = "second"'))
    reply = plan(old, old.replace(f'"{edited}"', '"new"'))
    [change] = reply.changes
    assert (change.before.string_value, change.after.string_value) == (edited, "new")
    assert change.after_range.line == line_of(old, edited)
    assert ('big" holds' if edited == "first" else 'big" does not') in reply.not_checked[0].why


@each_language
def test_an_edit_in_place_does_not_hide_one_in_a_branch_that_is_not_read(language):
    old = job(task=either(language, 'kill_timeout = "1s"', 'user = "a"'))
    reply = plan(old, old.replace("1s", "2s").replace('"a"', '"b"'))
    assert reply.groups[0].action == pb.ACTION_UNKNOWN


@each_language
@pytest.mark.parametrize("edit", [("big", "small"), ("size", "other"), ("-1", "-2")])
def test_an_edit_that_gives_the_same_hcl_is_never_no_change(language, edit):
    value = SPELLINGS[language][0].format("size")
    old = job(
        top=f'variable "tag" {{\n default = "{value}-1"\n}}',
        task="user = var.tag\n" + either(language, "leader = true", ""),
    )
    assert plan(old, old.replace(*edit)).groups[0].action == pb.ACTION_UNKNOWN


def test_an_edit_to_an_assignment_is_never_no_change():
    old = job(top="{% set tag = 1 %}", task='user = "{{ tag }}"')
    assert plan(old, old.replace("tag = 1", "tag = 2")).groups[0].action == pb.ACTION_UNKNOWN


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{% if a %}", "{% if not a %}"),
        ("{% if a == 'x' %}", '{% if a == "y" %}'),
        ("{% if a is defined %}", "{% if (a is not defined) %}"),
        ("{% if a != 1 %}", "{% if a == 1 %}"),
        ("[[ if eq .a `x` | not ]][[ end ]][[ if eq .a 1 ]]", "[[ if ne .a 1 ]]"),
        ('%{ if "${a}" == "x" }', '%{ if a == "y" }'),
    ],
)
def test_branches_that_exclude_each_other_are_not_both_read(first, second):
    ending = {"{": "{% endif %}", "[": "[[ end ]]", "%": "%{ endif }"}[first[0]]
    blocks = (f'{one}\nservice {{\n name = "a"\n}}\n{ending}\n' for one in (first, second))
    assert len(read(job(group="".join(blocks))).job.groups[0].services) == 1


@each_language
@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ({"task": 'usr = "a"'}, "unknown-field"),
        ({"task": 'user = "a'}, "syntax"),
        ({"config": 'comand = "a"'}, "invalid-driver-config"),
        ({"task": 'volume_mount {\n volume = "none"\n destination = "/a"\n}'}, "unknown-reference"),
    ],
)
def test_a_mistake_in_a_template_is_still_an_error(language, parts, code):
    name = SPELLINGS[language][0].format("name")
    branches = either(language, "priority = 1", "priority = 2") + f"\n{name}\n"
    text = job(job=branches, **parts).replace('group "web"', f'group "{name}"')
    assert errors(read(text)) == [code]


@each_language
def test_a_comma_after_a_placeholder_is_an_error(language):
    assert errors(read(job(task=f"user = {SPELLINGS[language][0].format('a')},"))) == ["syntax"]


@each_language
def test_a_mistake_in_the_branch_that_is_edited_is_an_error(language):
    old = job(task=either(language, "", 'user = "a"'))
    with pytest.raises(InvalidInputError, match="usr"):
        plan(old, old.replace("user", "usr"))


@each_language
def test_a_directive_that_is_never_ended_is_an_error(language):
    text = job(task=SPELLINGS[language][1].format("big"))
    [error] = read(text).diagnostics
    assert (error.code, error.range.line) == ("syntax", line_of(text, "big"))


@pytest.mark.parametrize("task", ["%{ if a }\n%{ endfor }", "{% for a in b %}\n{% endif %}"])
def test_a_directive_with_the_wrong_ending_is_an_error(task):
    assert errors(read(job(task=task))) == ["syntax"]


@pytest.mark.parametrize(
    ("old", "new", "variable"),
    [
        ('job "web" {', 'job "web" {\nnamespace = "__SPACE__"', "NOMAD_NAMESPACE"),
        ('job "web"', 'job "__NAME__"', "NOMAD_JOB_NAME"),
        ('job "web"', 'job "__NAME__"', "JOB"),
        ('group "web"', 'group "__NAME__"', "NOMAD_GROUP_NAME"),
        ('task "web"', 'task "__NAME__"', "NOMAD_TASK_NAME"),
    ],
)
def test_no_error_rests_on_a_variable_that_is_made_of_an_unknown_name(old, new, variable):
    text = job(task=f'service {{\n name = "${{{variable}}}-a"\n}}')
    reply = read(text.replace(old, new))
    assert (reply.stand_ins.template, errors(reply)) == ("search-and-replace", [])
    assert errors(read(text.replace(old, new.replace("__", "_"))))


def test_a_helper_in_a_task_hides_no_mistake_that_it_cannot_mend():
    text = job(task='[[ template "extras" . ]]', config='ports = ["http"]')
    assert errors(read(text)) == []
    assert errors(read(text.replace("ports", "privilegd"))) == ["invalid-driver-config"]
    unclosed = text.replace('job "web"', 'job [[ template "name" . ]]').removesuffix("}\n")
    assert errors(read(unclosed)) == ["syntax"]


def test_no_error_rests_on_what_a_helper_may_add_to_the_job():
    task = 'dispatch_payload {\n file = "a"\n}\ntemplate {\n destination = "b"\n'
    task += ' data = "{{ with secret `a` }}{{ env `NOMAD_META_a` }}{{ end }}"\n}'
    assert read(job(task=task)).findings
    reply = read(job(job='[[ template "common" . ]]', task=task))
    assert (list(reply.findings), list(reply.diagnostics)) == ([], [])


@each_language
def test_no_error_rests_on_what_another_branch_would_add(language):
    volume = 'volume "a" {\n type = "host"\n source = "a"\n}'
    mount = either(language, 'volume_mount {\n volume = "a"\n destination = "/a"\n}', "", "other")
    text = job(group=either(language, "", volume), task=mount)
    assert (
        errors(read(text.replace('driver = "docker"', either(language, "", 'driver = "a"')))) == []
    )


UNFOLLOWED = [
    pytest.param('[[ template "job" . ]]\n', id="all in a helper"),
    pytest.param("{% extends 'a' %}{% block b %}{% endblock %}", id="inherited"),
    pytest.param(job(group="count = 1{{ zeros }}"), id="part of a number"),
    pytest.param(job(task="[[ .kind ]] {\n}"), id="type of a block"),
    pytest.param(job(group="count = <%= @size %>"), id="ERB"),
    pytest.param(
        job(task="{% if a %}\nenv {\n{% endif %}\n{% if not a %}\n}\n{% endif %}"), id="braces"
    ),
]


@pytest.mark.parametrize("text", UNFOLLOWED)
def test_a_template_that_cannot_be_followed_is_not_checked(text):
    reply = read(text)
    [entry] = reply.not_checked
    assert (entry.code, reply.conclusion) == ("template-not-followed", CONCLUSION_PASS)
    assert ("--render-with" in entry.fix, list(reply.diagnostics)) == (True, [])
    assert validation_text("web.hcl", reply).startswith("web.hcl: not read")


@pytest.mark.parametrize(
    ("old", "strict", "codes", "conclusion"),
    [
        (job(), False, ["template-not-followed"], CONCLUSION_PASS),
        (job(), True, ["template-not-followed"], CONCLUSION_INCOMPLETE),
        (UNFOLLOWED[0].values[0], True, [], CONCLUSION_PASS),
    ],
)
def test_such_a_template_in_a_fleet(old, strict, codes, conclusion):
    file = FleetFile(current=given(old), desired=given(UNFOLLOWED[0].values[0]))
    options = FleetOptions(gate=Gate(strict=strict))
    reply = merged(plan_fleet([PlanFleetRequest(options=options), PlanFleetRequest(file=file)]))
    assert [one.name for one in reply.passed_over] == ["web.hcl"]
    assert ([one.code for one in reply.not_checked], reply.conclusion) == (codes, conclusion)
    assert not reply.jobs


@pytest.mark.parametrize(
    "task",
    [
        'user = "[[ or .user "hunter2xyz" ]]"\n[[ if .a ]]\nleader = true\n[[ end ]]',
        '[[ if eq .word "hunter2xyz" ]]\nuser = "a"\n[[ end ]]',
    ],
)
def test_a_template_that_is_not_public_keeps_its_words(task):
    old = job(task=task)
    new = old.replace('user = "', 'user = "b')
    assert b"hunter2xyz" in plan(old, new, public=True).SerializeToString()
    assert b"hunter2xyz" not in plan(old, new, public=False).SerializeToString()


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_jumble_of_marks_gets_an_answer(language):
    marks = [one.format("a") if "{}" in one else one for all in SPELLINGS.values() for one in all]
    marks += [
        "{",
        "}",
        "[",
        "]",
        '"',
        "\n",
        "<<E\n",
        "\nE\n",
        "#",
        "/*",
        "a = ",
        "$A",
        "__A__",
        "${",
    ]
    chance, text = random.Random(1), job()
    for _ in range(150):
        jumbled = text
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(jumbled))
            jumbled = jumbled[:at] + chance.choice(marks) + jumbled[at:]
        for more in ({"template": language}, {"possible_templates": [language]}):
            reply = read(jumbled, **more)
            assert reply.HasField("job") or errors(reply) or reply.not_checked
            assert all(one.range.line <= jumbled.count("\n") + 1 for one in reply.diagnostics)
