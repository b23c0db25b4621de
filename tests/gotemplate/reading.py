"""Shorthands for the tests of templates."""

import pytest

from meshplan_server import gotemplate
from meshplan_server.gotemplate import analyses
from meshplan_server.nomad.versions import Version

ANALYSES = (
    lambda template: template.trace.calls,
    analyses.failures,
    lambda template: template.trace.fields_of_nothing,
    gotemplate.reads,
    lambda template: template.trace.texts,
    analyses.written_actions,
    analyses.written_interpolations,
)


def parse(text, nomad="1.11.3", left="", right=""):
    return gotemplate.parse(text, Version.parse(nomad), left, right)


def refusal(text, **settings):
    with pytest.raises(gotemplate.TemplateError) as raised:
        parse(text, **settings)
    return raised.value


def marked(text):
    """The text without its "^", and the offset at which that stood."""
    return text.replace("^", "", 1), text.index("^")
