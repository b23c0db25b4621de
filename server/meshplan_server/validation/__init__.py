"""Refuses what a Nomad server refuses."""

from meshplan_server.validation.job import validate
from meshplan_server.validation.message import validate_message
from meshplan_server.validation.update import validate_update

__all__ = ["validate", "validate_message", "validate_update"]
