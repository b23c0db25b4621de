"""Words replies and messages as the server does, wherever a reply came from."""

from meshplan_server.base.problems import has_errors
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import MASK, WORD, quote
from meshplan_server.render import render_audit, render_fleet, render_plan, render_refusal
from meshplan_server.render.diagnostics import SETTINGS_CHANGED, diagnostics_text, without_repeats
from meshplan_server.render.lines import inert
from meshplan_server.render.registrations import registrations_text
from meshplan_server.render.text import validation_text
from meshplan_server.render.words import plural, printable, severities
from meshplan_server.schema.paths import member

__all__ = [
    "MASK",
    "SETTINGS_CHANGED",
    "WORD",
    "diagnostics_text",
    "did_you_mean",
    "has_errors",
    "inert",
    "member",
    "plural",
    "printable",
    "quote",
    "registrations_text",
    "render_audit",
    "render_fleet",
    "render_plan",
    "render_refusal",
    "severities",
    "validation_text",
    "without_repeats",
]
