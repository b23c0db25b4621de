"""What a client and a task driver make of a task's `config`."""

from meshplan_server.task_start.drivers.checks import check_config, is_checked

__all__ = ["check_config", "is_checked"]
