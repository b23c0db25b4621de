"""What one plan costs, and how that grows with the job.

    python -m benchmarks.plan [--nomad PATH] [--start-up]

With --nomad, the whole command is also timed beside `nomad job run -output`, which only parses.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_server.api import methods
from meshplan_server.api.process import collect_rarely

GROUP = """
  group "NAME" {
    count = 2
    network {
      mode = "bridge"
      port "http" { to = 8080 }
      port "metrics" {}
    }
    service {
      name = "NAME"
      port = "8080"
      tags = ["http", "build-BUILD"]
      meta { metrics_port = "${NOMAD_HOST_PORT_metrics}" }
      check {
        type     = "http"
        port     = "http"
        path     = "/ready"
        interval = "10s"
        timeout  = "2s"
      }
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "db"
              local_bind_port  = 5432
            }
          }
        }
      }
    }
    task "app" {
      driver = "docker"
      config {
        image = "example/NAME:1.4"
        args  = ["serve", "--port", "8080"]
      }
      env { DB = "postgres://${NOMAD_UPSTREAM_ADDR_db}/NAME" }
      resources { memory = 256 }
    }
  }
"""

# For the whole command: it brings in the template's parser, its checks and the search for calls.
TEMPLATE = """
      template {
        destination = "local/app.env"
        env         = true
        data        = <<EOT
{{ range service "cache" }}CACHE={{ .Address }}:{{ .Port }}{{ end }}
LEVEL={{ keyOrDefault "app/level" "info" }}
EOT
      }
"""

CONFIG = """\
[target]
nomad_version = "1.11.3"

[[jobs]]
files = ["*.nomad.hcl"]
nodes = 3

[[suppress]]
code = "group-renamed"
reason = "groups are renamed only in staging"
"""


def job_text(groups: int, round_: int, build: int) -> str:
    """Names differ in every round, so that nothing is seen twice."""
    group = GROUP.replace("BUILD", str(build))
    body = "".join(group.replace("NAME", f"r{round_}-{n}") for n in range(groups))
    return f'job "shop" {{{body}}}\n'


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def plan_once(groups: int, round_: int) -> float:
    request = PlanUpdateRequest()
    request.current.file.text = job_text(groups, round_, 1)
    request.desired.file.text = job_text(groups, round_, 2)
    start = time.process_time()
    reply = methods.plan_update(request)
    taken = time.process_time() - start
    assert sum(group.first_pass.in_place for group in reply.groups) == 2 * groups
    return taken * 1000


def measure(groups: int, rounds: int) -> tuple[float, float, float]:
    """The median CPU time, and the process's peak memory before and after."""
    collect_rarely()  # as the command and the server do
    plan_once(1, rounds)
    idle = peak_mib()
    return statistics.median(plan_once(groups, n) for n in range(rounds)), idle, peak_mib()


def in_a_fresh_process(groups: int, rounds: int) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, groups, rounds).result()


def wall_ms(commands: dict[str, list[str]], rounds: int = 21) -> dict[str, float]:
    # An installed command has its bytecode, which the first round writes.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(taken) for name, taken in times.items()}


def start_up(template: str, nomad: str | None) -> str:
    """The edit is a new image and a new tag."""
    with tempfile.TemporaryDirectory() as folder:
        old, new = (Path(folder, f"{build}.nomad.hcl") for build in (1, 2))
        for build, file in enumerate((old, new), 1):
            text = job_text(1, 0, build).replace(":1.4", f":1.{build}")
            file.write_text(text.replace("      resources {", f"{template}      resources {{"))
        (config := Path(folder, "meshplan.toml")).write_text(CONFIG)
        meshplan = str(Path(sys.executable).with_name("meshplan"))
        commands = {"meshplan": [meshplan, "plan", f"--config={config}", str(old), str(new)]}
        if nomad:
            commands["nomad"] = [nomad, "job", "run", "-output", str(new)]
        wall = wall_ms(commands)
    line = f"{wall['meshplan']:.0f} ms"
    if nomad:
        line += f", {wall['meshplan'] / wall['nomad']:.1f} times Nomad's {wall['nomad']:.0f} ms"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nomad", metavar="PATH")
    parser.add_argument("--start-up", action="store_true", help="time only the whole command")
    args = parser.parse_args()

    for name, template in (("", ""), (" and a template", TEMPLATE)):
        print(f"the whole command, for one group with a meshplan.toml{name}: ", end="")
        print(start_up(template, args.nomad))
    if args.start_up:
        return
    print(f"3 groups, from two HCL files: {in_a_fresh_process(3, 200)[0]:.1f} ms of CPU")
    last = None
    for groups, rounds in ((10, 100), (100, 15), (1000, 5)):
        cpu, idle, peak = in_a_fresh_process(groups, rounds)
        growth = f" ({cpu / last[0]:.1f} and {peak / last[1]:.1f} times the last)" if last else ""
        print(f"{groups} groups: {cpu:.0f} ms, peak {peak:.0f} MiB from {idle:.0f} idle{growth}")
        last = cpu, peak


if __name__ == "__main__":
    main()
