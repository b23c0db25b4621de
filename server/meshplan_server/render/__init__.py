"""Turns replies into text for people. It reads nothing but the replies.

Markdown, and the text of fleets, nodes and audits, are imported on first use.
"""

from collections.abc import Iterable

from meshplan.v1.audit_pb2 import AuditRegistrationsResponse
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE
from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetSummary
from meshplan.v1.nodes_pb2 import PlanNodesResponse
from meshplan.v1.plan_service_pb2 import FleetJob, PlanFleetResponse, PlanUpdateResponse
from meshplan.v1.report_pb2 import (
    RENDER_FORMAT_MARKDOWN,
    RENDER_FORMAT_TEXT,
    RenderFormat,
    RenderOptions,
)
from meshplan_server.base.problems import bad_input
from meshplan_server.render.lines import written
from meshplan_server.render.text import plan_lines

_DEFAULT_BYTES, _FEWEST_BYTES = 65_000, 1_000


def check_options(options: RenderOptions) -> None:
    if options.format not in RenderFormat.values():
        raise bad_input("render", "invalid-value", "this server does not know the format")
    if 0 < options.max_bytes < _FEWEST_BYTES:
        raise bad_input("render", "invalid-value", f"max_bytes is less than {_FEWEST_BYTES:,}")


def render_plan(plan: PlanUpdateResponse, options: RenderOptions) -> str:
    if options.format == RENDER_FORMAT_MARKDOWN:
        from meshplan_server.render.markdown import plan_markdown

        return plan_markdown(plan, options.max_bytes or _DEFAULT_BYTES, options.verbose)
    if options.format == RENDER_FORMAT_TEXT:
        return written(plan_lines(plan, options.verbose), options.color)
    return ""


def render_nodes(reply: PlanNodesResponse, options: RenderOptions) -> str:
    from meshplan_server.render.markdown import nodes_markdown
    from meshplan_server.render.nodes import nodes_lines

    if options.format == RENDER_FORMAT_MARKDOWN:
        return nodes_markdown(reply, options.max_bytes or _DEFAULT_BYTES, options.verbose)
    return written(nodes_lines(reply, options.verbose), options.color) if options.format else ""


def render_audit(audit: AuditRegistrationsResponse, options: RenderOptions) -> str:
    from meshplan_server.render.audit import audit_lines
    from meshplan_server.render.markdown import audit_markdown

    if options.format == RENDER_FORMAT_MARKDOWN:
        return audit_markdown(audit, options.max_bytes or _DEFAULT_BYTES, options.verbose)
    return written(audit_lines(audit, options.verbose), options.color) if options.format else ""


def render_refusal(diagnostics: Iterable[Diagnostic], options: RenderOptions) -> str:
    """What is shown in place of a plan if the input was refused, or the command failed."""
    job = FleetJob(status=FLEET_JOB_STATUS_INVALID, diagnostics=diagnostics)
    job.desired_file = next((one.range.file for one in job.diagnostics), "")
    fleet = PlanFleetResponse(
        jobs=[job], summary=FleetSummary(invalid=1), conclusion=CONCLUSION_INCOMPLETE
    )
    return render_fleet(fleet, options)


def render_fleet(
    fleet: PlanFleetResponse, options: RenderOptions, *, with_errors: bool = True
) -> str:
    """The plan of many jobs, from PlanFleet's replies merged into one.

    Without `with_errors`, the text leaves out why a job could not be planned.
    """
    from meshplan_server.render.fleet import fleet_lines
    from meshplan_server.render.markdown import fleet_markdown

    if options.format == RENDER_FORMAT_MARKDOWN:
        return fleet_markdown(fleet, options.max_bytes or _DEFAULT_BYTES, options.verbose)
    return written(fleet_lines(fleet, with_errors, options.verbose), options.color)
