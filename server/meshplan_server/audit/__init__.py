"""Compares what jobs and allocations call for with what Consul holds."""

from meshplan_server.audit.run import audit_registrations

__all__ = ["audit_registrations"]
