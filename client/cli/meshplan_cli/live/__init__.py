"""Reads a live Nomad and Consul, or their saved replies. It only ever sends GET requests."""

from meshplan_cli.live.running import RunningJob, running_job

__all__ = ["RunningJob", "running_job"]
