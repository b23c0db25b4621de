"""Which job files are taken for templates, and in which language."""

import pytest

from meshplan.v1 import plan_pb2 as pb
from meshplan_server.hcl.unrendered.marks import LANGUAGES
from tests.fleet.templates import errors, job, line_of, plan, read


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


@pytest.mark.parametrize(
    ("label", "language"), [("${name}", "terraform"), ("a-${NAME}", "envsubst"), ("${var.a}", "")]
)
def test_a_placeholder_in_a_label_needs_no_setting(label, language):
    reply = read(job().replace('job "web"', f'job "{label}"'))
    assert (reply.stand_ins.template, bool(errors(reply))) == (language, not language)
