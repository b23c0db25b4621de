"""Asks the latest release for its folder in recorded/: `python -m tests.released.record`."""

import base64
import json
import re
import shutil
import sys
import tempfile

from tests.released.commands import LINES, SAVING, promise_of
from tests.released.history import LATEST, RECORDED, export_release

COMMANDS = "plan validate parse registrations audit snapshot init explain serve"


def write(name, records):
    lines = (json.dumps(one, separators=(",", ":")) + "\n" for one in records)
    (RECORDED / LATEST / name).write_text("".join(lines))


def save_replies(site):
    for name, line in SAVING.items():
        site.run(line)
        shutil.rmtree(RECORDED / LATEST / name, ignore_errors=True)
        shutil.copytree(site.folder / name, RECORDED / LATEST / name)


def unused_flags(site, serve_flags):
    lines = [line for own in LINES.values() for line in own] + [f"meshplan serve {serve_flags}"]
    for command in COMMANDS.split():
        used = {word for line in lines if f"meshplan {command}" in line for word in line.split()}
        options = re.findall(r"(?m)^  (-.*?)(?:  |$)", site.run(f"meshplan {command} -h").stdout)
        offered = {one.split()[0] for option in options for one in option.split(", ")}
        yield from (f"{command} {flag}" for flag in offered - used - {"-h", "--help"})


def exchanges(site):
    """A request and its replies for each RPC that the release added or gave more fields."""
    from google.protobuf.json_format import MessageToDict

    from meshplan import Client, load_job
    from meshplan.v1 import audit_pb2 as audit
    from meshplan.v1 import plan_service_pb2 as api

    def saved(name):
        return (RECORDED / LATEST / "snapshot" / f"{name}.json").read_text()

    def stored(message):
        return {
            "type": message.DESCRIPTOR.full_name,
            "bytes": base64.b64encode(message.SerializeToString()).decode(),
            "json": MessageToDict(message, preserving_proto_field_name=True),
        }

    old, new = (load_job(site.folder / f"{name}.nomad.hcl") for name in ("old", "count"))
    old.file.name, new.file.name = "old.nomad.hcl", "count.nomad.hcl"
    running = {"file": {"name": "web.json", "text": saved("nomad/job.web")}}
    cluster = {
        "allocations_json": saved("nomad/allocations~running"),
        "nodes_json": f"[{saved('nomad/node.id-of-n1')},{saved('nomad/node.id-of-n2')}]",
        "scheduler_json": saved("nomad/operator.scheduler.configuration"),
        "whole_cluster": True,
    }
    intentions = {"name": "in Consul", "text": saved("consul/config.service-intentions")}
    requests = {
        "ParseJob": api.ParseJobRequest(job=old, suppressions=[{"code": "a-b", "reason": "c"}]),
        "PlanUpdate": api.PlanUpdateRequest(
            current=running,
            desired=new,
            cluster=cluster,
            consul={"live_entries": [intentions], "outside_services": ["db"]},
            submission={"check_index": 7, "file": "count.nomad.hcl"},
        ),
        "AuditRegistrations": audit.AuditRegistrationsRequest(
            jobs=[running],
            cluster={"allocations_json": cluster["allocations_json"]},
            nomad_services_json="[]",
        ),
        "PlanFleet": api.PlanFleetRequest(
            file={"current": old, "desired": new, "terraform": {"actions": ["update"]}}
        ),
        "ExplainFinding": api.ExplainFindingRequest(code="rollout-blocks"),
        "GetVersion": api.GetVersionRequest(),
    }
    with Client(site.addresses["server"]) as client:
        for method, request in requests.items():
            streams = method == "PlanFleet"
            replies = client.call(method, [request]) if streams else [client.call(method, request)]
            yield {
                "method": method,
                "request": stored(request),
                "replies": list(map(stored, replies)),
            }


def main():
    with tempfile.TemporaryDirectory() as folder:
        sys.path[:0] = paths = export_release(LATEST, folder)
        # The stand-ins import meshplan's messages, which from here on are the release's.
        from tests.released.setting import SERVE_FLAGS, Site

        command = [sys.executable, "-m", "meshplan_cli"]
        with Site(folder, command, PYTHONPATH=":".join(paths)) as site:
            if unused := sorted(unused_flags(site, SERVE_FLAGS)):
                sys.exit(f"no line in commands.py uses: {', '.join(unused)}")
            save_replies(site)
            write("commands.jsonl", (promise_of(line, site.run(line)) for line in LINES[LATEST]))
            write("messages.jsonl", exchanges(site))


if __name__ == "__main__":
    main()
