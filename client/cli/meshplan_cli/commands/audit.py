"""meshplan audit"""

import argparse
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_cli import config, inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.cluster_reading import reader_settings
from meshplan_cli.exits import BAD_INPUT, GATE_TRIPPED, OK, UsageError
from meshplan_server.api.auditing import omission, verdict_of
from meshplan_server.reader.survey import AuditScope, surveying
from meshplan_server.render import render_audit

_EXIT_CODES = {pb.AUDIT_VERDICT_CLEAN: OK, pb.AUDIT_VERDICT_DRIFTED: GATE_TRIPPED}
_UNCONFIRMED = "differences that only the second look found, most likely changes under way"


def run(args: argparse.Namespace) -> int:
    if args.agent and args.consul_datacenter:
        raise UsageError("--consul-datacenter chooses a catalog, so it cannot go with --agent")
    if args.no_consul and _names_consul(args, {}):
        raise UsageError("--no-consul cannot go with --agent or a --consul- flag")
    backend, configured = Backend(args), config.load(args)
    masking = inputs.masking(args, configured)
    scope = AuditScope(
        nomad_version=args.nomad_version,
        may_lack_consul=not _names_consul(args, os.environ),
        of_agent=args.agent,
        consul_datacenter=args.consul_datacenter or "",
        consul_namespace=args.consul_namespace or "",
        consul_partition=args.consul_partition or "",
    )
    with (
        reader_settings(args, with_consul=_looks_for_consul(args)) as settings,
        surveying(settings, scope) as survey,
    ):

        def look() -> pb.AuditRegistrationsResponse:
            request = survey.look()
            request.show_secrets = args.show_secrets
            request.masking.CopyFrom(masking)
            request.suppressions.extend(configured.suppressions)
            settings.show_progress("comparing")
            found: pb.AuditRegistrationsResponse = backend.call("AuditRegistrations", request)
            found.gaps.extend(survey.gaps)
            return found

        reply = look()
        # Nomad and Consul cannot be read at one instant, and Consul follows Nomad with a delay.
        if reply.drifts and args.confirm_after and not args.replies:
            time.sleep(args.confirm_after)
            reply = _confirmed(reply, look())
    reply.verdict = verdict_of(reply)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    else:
        output.diagnostics(reply.diagnostics)
        sys.stdout.write(render_audit(reply, output.render_options(args)))
    code = _EXIT_CODES.get(reply.verdict, BAD_INPUT)
    return GATE_TRIPPED if code == OK and args.fail_on == "warning" and _warns(reply) else code


def _names_consul(args: argparse.Namespace, environ: Mapping[str, str]) -> bool:
    """Whether a flag or a variable says that there is a Consul to audit."""
    flags = (
        args.consul_address,
        args.consul_datacenter,
        args.consul_namespace,
        args.consul_partition,
    )
    is_set = any(value and name.startswith("CONSUL_") for name, value in environ.items())
    return args.agent or any(flags) or is_set


def _looks_for_consul(args: argparse.Namespace) -> bool:
    if args.replies and not _names_consul(args, {}) and not args.no_consul:
        return any(Path(args.replies, "consul").glob("*.json"))
    return not args.no_consul


def _warns(reply: pb.AuditRegistrationsResponse) -> bool:
    severities = (edit.finding.severity for edit in reply.stale_edits)
    return bool(reply.warnings) or SEVERITY_WARNING in severities


def _confirmed(
    first: pb.AuditRegistrationsResponse, second: pb.AuditRegistrationsResponse
) -> pb.AuditRegistrationsResponse:
    seen = set(map(_identity, first.drifts))
    lasting = [drift for drift in second.drifts if _identity(drift) in seen]
    if new := [d.id or d.expected.name for d in second.drifts if _identity(d) not in seen]:
        second.passed_over.append(omission("not-confirmed", _UNCONFIRMED, new))
    del second.drifts[:]
    second.drifts.extend(lasting)
    return second


def _identity(drift: pb.Drift) -> tuple[object, ...]:
    return drift.kind, drift.id, drift.allocation_id, drift.consul_node, drift.expected.name
