"""Times `meshplan plan --against` on git repositories of many jobs, one or all edited.

    python -m benchmarks.fleet [JOBS ...]

Each job is the two-group Connect example, calls the job before it, and one in four reads a template
with file().
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = (Path(__file__).parents[1] / "examples/upstream-port/before.nomad.hcl").read_text()
TEMPLATE = """template {{
        data        = file("templates/{name}.tpl")
        destination = "local/settings"
      }}

      env {{"""


def job_text(index: int) -> str:
    text = JOB.replace('"shop"', f'"shop-{index}"').replace('"storefront"', f'"front-{index}"')
    text = text.replace(
        'destination_name = "catalog"', f'destination_name = "api{max(index - 1, 0)}"'
    )
    text = text.replace('"catalog"', f'"api{index}"')
    text = text.replace("ADDR_catalog", f"ADDR_api{max(index - 1, 0)}")
    return text if index % 4 else text.replace("env {", TEMPLATE.format(name=index))


def make_repository(root: Path, count: int, edited: int) -> None:
    for folder in ("jobs", "templates"):
        (root / folder).mkdir()
    for index in range(count):
        (root / f"jobs/{index}.nomad.hcl").write_text(job_text(index))
        (root / f"templates/{index}.tpl").write_text(f"shard = {index}\n")
    git = ["git", "-C", str(root), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add jobs", "--no-gpg-sign"]):
        subprocess.run([*git, *words], check=True)
    for index in range(edited):
        newer = job_text(index).replace("catalog:3.2", "catalog:3.3")
        (root / f"jobs/{index}.nomad.hcl").write_text(newer)


def measure(count: int, edited: int) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak MiB."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        make_repository(Path(folder), count, edited)
        command = [sys.executable, "-m", "meshplan_cli", "plan", "--against", "HEAD"]
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status or not output.readline().startswith(f"{count} jobs: {edited} changed ·"):
            sys.exit(f"the plan of {count} jobs is not the expected one")
    per_mib = 2**20 if sys.platform == "darwin" else 2**10
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 300, 1000], metavar="JOBS")
    counts = parser.parse_args().counts
    print("  jobs   edited   clock s   CPU s   peak MiB   CPU ms for each further job")
    for is_all in (False, True):
        previous = None
        for count in counts:
            edited = count if is_all else 1
            seconds, cpu, peak = measure(count, edited)
            further = (
                f"{1000 * (cpu - previous[1]) / (count - previous[0]):.2f}" if previous else ""
            )
            print(f"{count:6}   {edited:6}   {seconds:7.2f}   {cpu:5.2f}   {peak:8.0f}   {further}")
            previous = count, cpu


if __name__ == "__main__":
    main()
