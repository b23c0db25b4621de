"""Imports are most of a small plan's time, so it must load no heavy library or unused feature."""

import subprocess
import sys

from tests.support import example

TEMPLATE = """template {
  destination = "local/app.env"
  env         = true
  data        = "{{ range service \\"cache\\" }}CACHE={{ .Address }}{{ end }}"
}
env {"""
HEAVY_LIBRARIES = "cryptography grpc httpx prometheus_client pydantic re2 regex yaml"
FEATURES_OF_THE_SERVER = "audit fit reader rpc"
FEATURES_OF_THE_COMMAND = "repository init terraform"


def test_a_small_plan_imports_no_heavy_library_and_no_other_feature(shell):
    old = example("upstream-port", "before").replace("env {", TEMPLATE)
    new = old.replace("catalog:3.2", "catalog:4")
    config = '[target]\nnomad_version = "1.11.3"'
    shell.write({"meshplan.toml": config, "old": old, "new": new})
    command = [sys.executable, "-X", "importtime", "-m", "meshplan_cli", "plan", "old", "new"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert {"tomllib", "meshplan_server.gotemplate"} <= imported
    unwanted = {
        *HEAVY_LIBRARIES.split(),
        *(f"meshplan_server.{name}" for name in FEATURES_OF_THE_SERVER.split()),
        *(f"meshplan_cli.{name}" for name in FEATURES_OF_THE_COMMAND.split()),
    }
    assert imported & unwanted == set()
