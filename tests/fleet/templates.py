"""Builds job files in each template language, and reads them without their values."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from meshplan.v1.plan_service_pb2 import ParseJobRequest, PlanUpdateRequest
from meshplan_server.api.methods import parse_job, plan_update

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
