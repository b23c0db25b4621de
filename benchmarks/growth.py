"""What ten times the job costs, for each shape of `shapes.py`.

    python -m benchmarks.growth [--size N] [--steps] [PATTERN]

A run plans the edit, writes the plan in every format, plans the job as a new one, validates it and
lists its registrations. With --steps it counts lines of Python in place of CPU time: that is the
same on any machine, but blind to what C code does.
"""

import argparse
import gc
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial

from google.protobuf.json_format import MessageToDict

from benchmarks.blocks import job
from benchmarks.shapes import FLEETS, INVALID, SHAPES
from meshplan import InvalidInputError, Planner
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.api import methods
from meshplan_server.api.process import collect_rarely
from meshplan_server.render import render_fleet, render_plan
from meshplan_server.render.diagnostics import diagnostics_text
from meshplan_server.render.registrations import registrations_text
from meshplan_server.render.sarif import SarifLog
from meshplan_server.render.text import validation_text

NAMES = [*SHAPES, *INVALID, *FLEETS]
FORMATS = [RenderOptions(format=one) for one in (RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN)]


def file(text: str, name: str = "job") -> JobInput:
    return JobInput(file=JobFile(name=f"{name}.nomad.hcl", text=text))


def write(reply, render, add_to_log) -> None:
    for options in FORMATS:
        render(reply, options)
    json.dumps(MessageToDict(reply))
    add_to_log(log := SarifLog(lambda at, _: at), reply)
    json.dumps(log.as_json("0"))


def use(old: JobInput, new: JobInput) -> None:
    for current in (old, None):
        plan = methods.plan_update(api.PlanUpdateRequest(current=current, desired=new))
        write(plan, render_plan, SarifLog.add_plan)
    validation_text("job", methods.parse_job(api.ParseJobRequest(job=new)))
    registrations_text(methods.list_registrations(api.ListRegistrationsRequest(job=new)))


def refuse(old: JobInput, new: JobInput) -> None:
    try:
        methods.plan_update(api.PlanUpdateRequest(current=old, desired=new))
    except InvalidInputError as error:
        diagnostics_text(error.diagnostics)
    else:
        raise AssertionError("the job was not refused")


def use_together(files: list[FleetFile]) -> None:
    whole = api.PlanFleetResponse()
    for reply in Planner().plan_fleet(files):
        whole.MergeFrom(reply)
    assert not whole.summary.invalid
    write(whole, render_fleet, SarifLog.add_fleet)


def workload(name: str, size: int) -> Callable[[], None]:
    if text_of := FLEETS.get(name):
        sides = ([file(text_of(n, size, v), f"j{n}") for v in (0, 1)] for n in range(size))
        return partial(use_together, [FleetFile(current=old, desired=new) for old, new in sides])
    old, new = (file(job((SHAPES | INVALID)[name](range(size), v))) for v in (0, 1))
    return partial(refuse if name in INVALID else use, old, new)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def steps(work: Callable[[], object]) -> int:
    """The lines that are run, each as often as it is."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1
        return note

    earlier = sys.gettrace()
    gc.disable()  # a collection runs callbacks, such as that of Hypothesis, whose lines would count
    sys.settrace(note)
    try:
        work()
    finally:
        sys.settrace(earlier)
        gc.enable()
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--steps", action="store_true")
    args = parser.parse_args()

    collect_rarely()  # as the command and the server do
    measure, ratios = steps if args.steps else seconds, {}
    for name in filter(re.compile(args.pattern).search, NAMES):
        workload(name, 2)()  # for what is imported on first use
        small = min(measure(workload(name, args.size)) for _ in range(1 if args.steps else 2))
        large = measure(workload(name, 10 * args.size))
        ratios[name] = large / small
        print(f"{name:32}{small:12,.2f}{large:14,.2f}{ratios[name]:6.1f} times", flush=True)
    worst = max(ratios, key=ratios.__getitem__)
    print(f"{len(ratios)} shapes; the worst is {worst}, {ratios[worst]:.1f} times")


if __name__ == "__main__":
    main()
