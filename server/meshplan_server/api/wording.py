"""Words replies and messages as the server does, wherever a reply came from."""

from meshplan_server.base.problems import has_errors
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import MASK, WORD, first_few, plural, quote
from meshplan_server.render import render_audit, render_fleet, render_plan, render_refusal
from meshplan_server.render.conclusion import ConcludedReply
from meshplan_server.render.diagnostics import SETTINGS_CHANGED, diagnostics_text, without_repeats
from meshplan_server.render.lines import inert
from meshplan_server.render.registrations import registrations_text
from meshplan_server.render.text import not_checked_text, validation_text
from meshplan_server.render.words import printable, severities
from meshplan_server.schema.paths import member

__all__ = [
    "MASK",
    "SETTINGS_CHANGED",
    "WORD",
    "ConcludedReply",
    "diagnostics_text",
    "did_you_mean",
    "first_few",
    "has_errors",
    "inert",
    "member",
    "not_checked_text",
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
