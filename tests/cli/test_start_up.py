"""Imports are most of a small plan's time, so it must load nothing that it does not use."""

import subprocess
import sys

from tests.support import example

TEMPLATE = """template {
  destination = "local/app.env"
  env         = true
  data        = "{{ range service \\"cache\\" }}CACHE={{ .Address }}{{ end }}"
}
env {"""
LIBRARIES = """grpc pydantic msgspec httpx termcolor re2 yaml subprocess dataclasses inspect difflib
    urllib.parse ipaddress hashlib shutil tempfile importlib.metadata"""
OF_THE_SERVER = """audit fit fleet rpc cluster.records reader callers.graph callers.entries
    findings.mesh findings.placement findings.terraform reply.runbook reply.stale render.markdown
    render.sarif jobspec.from_json jobspec.to_json hcl.origins validation.message"""
OF_THE_COMMAND = "repository survey terraform"


def test_a_small_plan_imports_nothing_heavy(shell):
    old = example("upstream-port", "before").replace("env {", TEMPLATE)
    old = old.replace("ADDR_catalog", "ADDR_db").replace('n_name = "catalog"', 'n_name = "db"')
    config = '[[suppress]]\ncode = "service-gap"\nreason = "known"'
    shell.write(
        {"meshplan.toml": config, "old": old, "new": old.replace("catalog:3.2", "catalog:4")}
    )
    command = [sys.executable, "-X", "importtime", "-m", "meshplan_cli", "plan", "old", "new"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert {"tomllib", "meshplan_server.gotemplate", "meshplan_server.callers.lookups"} <= imported
    heavy = {
        *LIBRARIES.split(),
        *(f"meshplan_server.{name}" for name in OF_THE_SERVER.split()),
        *(f"meshplan_cli.{name}" for name in OF_THE_COMMAND.split()),
    }
    assert imported & heavy == set()
