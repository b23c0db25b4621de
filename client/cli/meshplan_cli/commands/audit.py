"""meshplan audit: reads Nomad and Consul, and prints what has drifted between them."""

import argparse
import sys
from datetime import timedelta

from meshplan._files import display_name
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest, AuditRegistrationsResponse
from meshplan.v1.input_pb2 import Target
from meshplan.v1.live_pb2 import LiveAudit
from meshplan_cli import config, gates, inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import UsageError
from meshplan_cli.live_backend import LiveBackend, scope_from_environment
from meshplan_server.render import render_audit


def run(args: argparse.Namespace) -> int:
    if args.agent and args.consul_datacenter:
        raise UsageError("--consul-datacenter chooses a catalog, so it cannot go with --agent")
    places = (args.consul_datacenter, args.consul_namespace, args.consul_partition)
    if args.no_consul and (args.agent or args.consul_address or any(places)):
        raise UsageError("--no-consul cannot go with --agent or a --consul- flag")
    backend, configured = LiveBackend(args, Backend(args)), config.load(args)
    region = scope_from_environment(args.region, "NOMAD_REGION")
    request = AuditRegistrationsRequest(
        live=_what_to_read(args),
        target=Target(nomad_version=display_name(args.nomad_version), region=region),
        nomad_address=backend.nomad_address(),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, configured),
        gate=gates.gate(args, configured),
        suppressions=configured.suppressions,
    )
    reply: AuditRegistrationsResponse = backend.call("AuditRegistrations", request)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    else:
        output.diagnostics(reply.diagnostics)
        sys.stdout.write(render_audit(reply, output.render_options(args)))
    return gates.exit_code(reply)


def _what_to_read(args: argparse.Namespace) -> LiveAudit:
    live = LiveAudit(
        namespace=scope_from_environment(args.namespace, "NOMAD_NAMESPACE"),
        without_consul=args.no_consul,
        of_consul_agent=args.agent,
        consul_datacenter=display_name(args.consul_datacenter or ""),
        consul_namespace=scope_from_environment(args.consul_namespace, "CONSUL_NAMESPACE"),
        consul_partition=scope_from_environment(args.consul_partition, "CONSUL_PARTITION"),
    )
    if args.confirm_after is not None:
        live.confirm_after.FromTimedelta(timedelta(seconds=args.confirm_after))
    return live
