"""Job files that are templates, read without their values."""

import random

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE, CONCLUSION_PASS, Gate
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from meshplan.v1.plan_service_pb2 import ParseJobRequest, PlanFleetRequest, PlanUpdateRequest
from meshplan_server.api.methods import parse_job, plan_fleet, plan_update
from meshplan_server.hcl.unrendered.marks import LANGUAGES
from meshplan_server.render.text import validation_text
from tests.fleet.jobs import merged

JOB = """<top>
job "web" {
<job>
  group "web" {
<group>
    task "web" {
      driver = "docker"
      config {
        image = "app:1"
<config>
      }
<task>
    }
  }
}
"""
# How each language spells a value, and an "if" with its "else".
SPELLINGS = {
    "terraform": ("${{{}}}", "%{{ if {} ~}}", "%{ else ~}", "%{ endif ~}"),
    "levant": ("[[ .{} ]]", "[[- if .{} ]]", "[[- else ]]", "[[- end ]]"),
    "go": ("{{{{ .{} }}}}", "{{{{- if .{} }}}}", "{{- else }}", "{{- end }}"),
    "jinja": ("{{{{ {} }}}}", "{{% if {} %}}", "{% else %}", "{% endif %}"),
}
each_language = pytest.mark.parametrize("language", SPELLINGS)


def job(**parts):
    text = JOB
    for name in ("top", "job", "group", "config", "task"):
        text = text.replace(f"<{name}>", parts.get(name, ""))
    return text


def either(language, first, second, condition="big"):
    _, opening, otherwise, ending = SPELLINGS[language]
    return "\n".join([opening.format(condition), first, otherwise, second, ending])


def given(text, name="web.hcl", public=None, **stand_ins):
    file = JobFile(name=name, text=text, public=public, stand_ins=StandIns(**stand_ins))
    return JobInput(file=file)


def plan(old, new, **more):
    return plan_update(PlanUpdateRequest(current=given(old, **more), desired=given(new, **more)))


def read(text, **more):
    return parse_job(ParseJobRequest(job=given(text, **more)))


def errors(reply):
    said = (*reply.diagnostics, *reply.findings)
    return [one.code for one in said if one.severity == SEVERITY_ERROR]


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


@pytest.mark.parametrize(
    ("language", "parts"),
    [
        ("terraform", {"group": "count = ${size}"}),
        ("terraform", {"job": 'datacenters = ${jsonencode({ a = "${b}}" }.a)}'}),
        ("terraform", {"task": '%{ if "${a}" == "}" }\nuser = "a"\n%{ endif }'}),
        ("terraform", {"config": 'args = [\n%{ for a in b }"${a}",%{ endfor }\n${more}\n"c"]'}),
        ("terraform", {"task": 'env {\n%{ for k, v in e }\n${k} = "${v}"\n%{ endfor }\n}'}),
        ("terraform", {"task": "resources {\n%{ for k, v in e }\n${k} = ${v}\n%{ endfor }\n}"}),
        ("levant", {"job": '[[ template "region" . ]]'}),
        ("levant", {"top": '[[ template "inputs" . ]]', "job": "datacenters = var.sites"}),
        ("levant", {"top": '[[ define "a" ]]not { HCL[[ end ]][[/* it\'s ]] */]][[ $a := 1 ]]'}),
        (
            "levant",
            {"config": 'args = [[[ range $i, $a := .b ]][[ if $i ]],[[ end ]]"a"[[ end ]]]'},
        ),
        ("levant", {"group": "count =\n[[- if .a -]]\n1\n[[- else -]]\n2\n[[- end ]]"}),
        ("levant", {"task": 'kill_timeout = "[[ var "wait" . ]]"'}),
        (
            "levant",
            {"task": '[[ if .a ]]\nuser = "a"\n[[ end ]][[ if .b ]]\nuser = "b"\n[[ end ]]'},
        ),
        (
            "levant",
            {"task": "[[ if .a ]]\nresources {}\n[[ end ]]\n[[ if .b ]]\nresources {}\n[[ end ]]"},
        ),
        ("levant", {"task": "template {\n[[ .destination ]]\ndata = <<E\na\n[[- .b -]]\nE\n}"}),
        ("levant", {"top": "[[/* rendered by Levant */]]", "job": "[[ $a := 1 ]]"}),
        ("go", {"job": 'region = "{{ .Region }}"'}),
        ("go", {"job": '{{- /* it\'s }} */}}\nregion = "{{ (ds "vars").region }}"'}),
        ("go", {"group": 'count = {{ index (ds "vars") "size" | default 1 }}'}),
        ("go", {"config": "args = [{{ range $i, $a := .B }}{{ if $i }},{{ end }}1{{ end }}]"}),
        (
            "go",
            {"task": 'template {\ndestination="a"\ndata=<<E\n{{`{{ key "a" }}`}}\nE\n}\n{{ .B }}'},
        ),
        ("jinja", {"top": "{% from 'a' import b %}{% macro c() %}}{% endmacro %}{# } #}"}),
        ("jinja", {"group": "count = {{ size | default(1) }}\n{% include 'network' %}"}),
        ("jinja", {"group": "{% if a %}\n${ disk() }\n{% endif %}"}),
        (
            "jinja",
            {
                "top": "#jinja2:variable_start_string:'[%', variable_end_string:'%]'",
                "group": "count = [% n %]",
            },
        ),
        (
            "jinja",
            {"task": 'template {\ndestination="a"\ndata="{{ \'{{\' }} key `a` }}"\n}\n{{ b }}'},
        ),
        ("envsubst", {"group": "count = ${SIZE}", "task": 'user = "${NOMAD_META_a}$USER"'}),
        ("jinja", {"job": 'region = "{{ region }}"', "task": 'kill_timeout = "{{ wait }}"'}),
        ("levant", {"config": 'mount {\ntype = "tmpfs"\ntarget = [[ var "a" . | quote ]]\n}'}),
        ("envsubst", {"job": "datacenters = $SITES"}),
        ("search-and-replace", {"group": "count = ${{SIZE}}", "task": 'user = "${{ a.b }}"'}),
        ("search-and-replace", {"job": "datacenters = __SITES__"}),
        ("search-and-replace", {"group": "count = @SIZE@", "task": 'kill_timeout = "%%WAIT%%"'}),
    ],
)
def test_a_template_is_recognised_and_an_edit_to_it_is_planned(language, parts):
    old = job(**parts).lstrip()
    assert read(old).stand_ins.template == language
    reply = plan(old, old.replace("app:1", "app:2"))
    [change] = reply.changes
    assert (change.after.string_value, change.effect) == ("app:2", pb.ACTION_REPLACE)
    at = change.after_range
    assert (at.line, at.column, at.end_line) == (line_of(old, "image"), 9, at.line)
    assert (errors(reply), list(reply.diagnostics)) == ([], [])
    assert not plan(old, f"{old}\n# a comment\n").job_changes


@pytest.mark.parametrize(
    "parts",
    [
        {"config": 'args = ["-c", "[[ -f a ]] && echo ${NOMAD_DC} $HOME __A__ {{.Name}}"]'},
        {"task": 'env {\n APP__PORTS__0 = "1"\n Log__IO__Level = "a"\n}'},
        {"top": 'locals {\n a = [[for b in ["c"] : b], [["d"]]]\n}'},
        {"task": 'template {\ndestination = "a"\ndata = <<E\n[[inputs.cpu]]\n{% if a %}\nE\n}'},
        {
            "task": 'template {\ndestination = "a"\nleft_delimiter = "[["\n'
            'right_delimiter = "]]"\ndata = "[[ env `HOME` ]]"\n}'
        },
    ],
)
def test_a_plain_job_is_not_taken_for_a_template(parts):
    reply = read(job(**parts))
    assert (reply.HasField("stand_ins"), errors(reply)) == (False, [])


@pytest.mark.parametrize(
    "parts",
    [
        {"top": 'variable "n" { default = 1 }', "group": "count = ${var.n}"},
        {"top": 'variable "n" { default = 1 }', "group": "count = ${n}"},
        {"group": "count = ${NOMAD_META_size}"},
        {"group": 'count = {{ key "size" }}'},
        {"task": 'env {\n{{ with secret "a" }}\nA = "{{ .Data.a }}"\n{{ end }}\n}'},
        {"task": 'template {\ndestination = "a"\n{{ range service "a" }}{{ .Port }}{{ end }}\n}'},
        {"task": 'template {\ndestination = "a"\ndata = <<E\n${HOME:-/root}\nE\n}'},
        {"task": 'user = "a"\nuser = "b"'},
    ],
)
def test_a_plain_job_that_nomad_refuses_stays_an_error(parts):
    assert errors(read(job(**parts)))


@pytest.mark.parametrize(
    ("placeholder", "more", "language"),
    [
        ("${wait}", {"possible_templates": ["terraform"]}, "terraform"),
        ("${wait}", {"name": "web.tftpl"}, "terraform"),
        ("${WAIT}", {"possible_templates": LANGUAGES}, "envsubst"),
        ("__WAIT__", {"possible_templates": LANGUAGES}, "search-and-replace"),
        ("${wait}", {"name": "web.tpl.hcl"}, "terraform"),
        ("{{ wait }}", {"name": "web.nomad.j2"}, "jinja"),
        ("${wait}", {"template": "terraform"}, "terraform"),
    ],
)
def test_placeholders_within_strings_count_only_where_a_template_is_expected(
    placeholder, more, language
):
    text = job(task=f'kill_timeout = "{placeholder}"')
    assert errors(read(text)) == ["wrong-type"]
    reply = read(text, **more)
    assert (reply.stand_ins.template, errors(reply)) == (language, [])


@pytest.mark.parametrize("more", [{"name": "web.nomad.ctmpl"}, {"possible_templates": ["go"]}])
def test_a_lookup_outside_a_template_block_counts_only_where_a_template_is_expected(more):
    reply = read(job(group='count = {{ key "size" }}'), **more)
    assert (reply.stand_ins.template, errors(reply)) == ("go", [])


def test_the_template_blocks_of_a_plain_job_are_still_checked_beside_jobs_in_go():
    text = job(task='template {\ndestination = "a"\ndata = <<E\nname = "{{ .A | nosuch }}"\nE\n}')
    assert errors(read(text, possible_templates=["go"])) == ["invalid-template"]


@pytest.mark.parametrize("image", ["IMAGE", "_WEB_IMAGE", "example.com/a/IMAGE_NAME:1"])
def test_an_image_in_capitals_is_a_placeholder(image):
    reply = read(job().replace("app:1", image))
    assert (reply.stand_ins.template, errors(reply)) == ("search-and-replace", [])


@pytest.mark.parametrize("image", ["NGINX", "My_App:1", "example.com/Web_App"])
def test_an_image_that_only_has_the_wrong_case_is_an_error(image):
    assert errors(read(job().replace("app:1", image))) == ["driver-refuses-task"]


def test_a_file_that_is_only_commented_for_levant_is_read():
    assert errors(read(job(top="[[/* rendered by Levant */]]"))) == []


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


@pytest.mark.parametrize(
    ("label", "language"), [("${name}", "terraform"), ("a-${NAME}", "envsubst"), ("${var.a}", "")]
)
def test_a_placeholder_in_a_label_needs_no_setting(label, language):
    reply = read(job().replace('job "web"', f'job "{label}"'))
    assert (reply.stand_ins.template, bool(errors(reply))) == (language, not language)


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
