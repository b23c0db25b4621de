"""The jobspec's declarations, compiled from `protos/`, and the small types that go with them."""

from meshplan_server.schema.table import JOB, Block, Field, Kind, block_of

__all__ = ["JOB", "Block", "Field", "Kind", "block_of"]
