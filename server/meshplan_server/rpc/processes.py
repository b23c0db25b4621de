"""What Linux tells of a process. Elsewhere, and of a process that has ended, all is 0."""

from prometheus_client import ProcessCollector


def resident_bytes(pid: int) -> float:
    return _measure(pid, "process_resident_memory_bytes")


def cpu_seconds(pid: int) -> float:
    return _measure(pid, "process_cpu_seconds")


def _measure(pid: int, name: str) -> float:
    families = ProcessCollector(pid=lambda: pid, registry=None).collect()
    return sum(one.samples[0].value for one in families if one.name == name)
