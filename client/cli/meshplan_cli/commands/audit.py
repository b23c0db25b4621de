"""meshplan audit: reads Nomad and Consul, and prints what has drifted between them."""

import argparse
import os
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from meshplan.v1.audit_pb2 import AuditRegistrationsResponse, Drift
from meshplan_cli import config, gates, inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.cluster_reading import reader_settings
from meshplan_cli.exits import UsageError
from meshplan_server.reader.audit_reads import AuditScope, read_for_audit
from meshplan_server.render import render_audit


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

    def look(scope: AuditScope, first: Iterable[Drift] = ()) -> AuditRegistrationsResponse:
        with reader_settings(args, with_consul=not args.no_consul) as settings:
            request = read_for_audit(settings, scope)
            request.show_secrets = args.show_secrets
            request.masking.CopyFrom(masking)
            request.gate.CopyFrom(gates.gate(args, configured))
            request.suppressions.extend(configured.suppressions)
            request.first_look_drifts.extend(first)
            settings.show_progress("comparing")
            reply: AuditRegistrationsResponse = backend.call("AuditRegistrations", request)
        return reply

    reply = look(scope)
    # Nomad and Consul cannot be read at one instant, and Consul follows Nomad with a delay.
    if reply.drifts and args.confirm_after and not args.replies:
        time.sleep(args.confirm_after)
        # A Consul that was there at the first look must be there at the second.
        may_lack_consul = scope.may_lack_consul and reply.without_consul
        reply = look(replace(scope, may_lack_consul=may_lack_consul), reply.drifts)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    else:
        output.diagnostics(reply.diagnostics)
        sys.stdout.write(render_audit(reply, output.render_options(args)))
    return gates.exit_code(reply)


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
