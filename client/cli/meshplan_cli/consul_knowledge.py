"""Gathers what a plan is told of Consul: settings, files of config entries, and live entries."""

import argparse
import os

from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan.v1.fleet_pb2 import FleetOptions
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError


def is_asked_for(args: argparse.Namespace) -> bool:
    return bool(args.consul or args.consul_address)


def goes_with_nomad(args: argparse.Namespace) -> bool:
    """Whether a command that reads Nomad also reads Consul. No flag need ask for that."""
    if is_asked_for(args):
        return True
    if args.replies:
        return os.path.exists(os.path.join(args.replies, "consul", "config.proxy-defaults.json"))
    return bool(os.environ.get("CONSUL_HTTP_ADDR"))


def gather(args: argparse.Namespace, settings: Config) -> ConsulKnowledge:
    """What the settings say of Consul."""
    if is_asked_for(args) and len(args.environment or settings.environments) > 1:
        raise UsageError("one Consul serves one environment: choose it with --environment")
    return ConsulKnowledge(
        outside_services=settings.outside_services, dns_domains=settings.consul_domains
    )


def add_live_entries(args: argparse.Namespace, request: PlanUpdateRequest | FleetOptions) -> None:
    """Reads Consul for a plan that does not read Nomad, if a flag asks for that."""
    if not is_asked_for(args):
        return
    from meshplan_cli.cluster_reading import reader_settings
    from meshplan_server.reader.reading import read_consul

    with reader_settings(args, with_consul=True) as settings:
        reading = read_consul(settings)
    request.consul.MergeFrom(reading.consul)
    if reading.cluster.ByteSize():
        request.cluster.MergeFrom(reading.cluster)


def for_one_job(args: argparse.Namespace, settings: Config, disk: Disk) -> ConsulKnowledge:
    """What the settings say of Consul, with the files of config entries that they name."""
    known = gather(args, settings)
    if settings.consul_config_entries:
        from meshplan_cli.repository.config_entries import add_configured

        add_configured(settings, disk, known)
    return known
