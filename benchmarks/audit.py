"""Times `meshplan audit` on saved replies for 1,000 and 10,000 allocations.

    python -m benchmarks.audit [ALLOCATIONS ...]

Each allocation has two services, a sidecar and three checks. There is a job for every 10 and a
node for every 20, and one in 100 has a leak. The whole command is timed, in a process of its own:
start-up, reading and validating the replies, the audit, and the output.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PER_JOB, PER_NODE, PER_LEAK = 10, 20, 100
EVENTS = [
    {"Type": kind, "Time": 1798171652558875061, "DisplayMessage": kind, "Details": {}}
    for kind in ("Received", "Task Setup", "Driver", "Started")
]


def save_cluster(size: int, folder: Path) -> None:
    """Writes the replies whole, as a user would with `curl`."""
    from tests.audit.world import WEB, World, stored

    names = [f"n{number}" for number in range(max(size // PER_NODE, 1))]
    world, job = World(*names), stored(WEB)
    for first in range(0, size, PER_JOB):
        world.jobs.append(job | {"ID": f"web-{first}", "Name": f"web-{first}"})
        numbers = range(first, min(first + PER_JOB, size))
        world.start(world.jobs[-1], [names[number % len(names)] for number in numbers])
    for allocation in world.allocations:
        for state in allocation["TaskStates"].values():
            state["Events"] = EVENTS
    for allocation in world.allocations[::PER_LEAK]:
        leak = f"_nomad-task-{allocation['ID']}-group-web-old-http-sidecar-proxy"
        world.plant(leak, on=allocation["NodeID"].removeprefix("id-of-"))
    for product, replies in world.replies().items():
        (folder / product).mkdir()
        for path, body in replies.items():
            name = path.removeprefix("/v1/").replace("/", ".")
            (folder / product / f"{name}.json").write_text(json.dumps(body, separators=(",", ":")))


def measure(size: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        # Apart, because a child's peak memory starts from its parent's.
        save = [sys.executable, "-m", "benchmarks.audit", "--save", str(size), folder]
        subprocess.run(save, check=True)
        command = [sys.executable, "-m", "meshplan_cli", "audit", "--format=json"]
        start = time.perf_counter()
        audit = subprocess.Popen(
            [*command, "--replies", folder],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
        )
        assert audit.stdout
        reply = json.load(audit.stdout)
        usage = os.wait4(audit.pid, 0)[2]
        wall = time.perf_counter() - start
    assert reply["verdict"] == "AUDIT_VERDICT_DRIFTED", reply.get("gaps")
    assert reply["audited"]["allocations"] == size
    assert len(reply["drifts"]) == len(range(0, size, PER_LEAK))
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return wall, usage.ru_utime + usage.ru_stime, peak


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--save"]:
        save_cluster(int(arguments[1]), Path(arguments[2]))
        return
    print(f"{'allocations':>11} {'wall s':>7} {'CPU s':>7} {'peak MiB':>9} {'CPU ms each':>12}")
    for size in map(int, arguments or (1_000, 10_000)):
        wall, cpu, peak = measure(size)
        print(f"{size:>11} {wall:>7.2f} {cpu:>7.2f} {peak:>9.0f} {1000 * cpu / size:>12.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
