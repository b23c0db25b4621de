"""Where the real programs are: a conda prefix, named by MESHPLAN_TOOLS."""

import os
import socket
from pathlib import Path

PREFIX = Path(os.environ.get("MESHPLAN_TOOLS", ".tools")).absolute()
NOMAD = str(PREFIX / "bin" / "nomad")
CONSUL = str(PREFIX / "bin" / "consul")
VAULT = str(PREFIX / "bin" / "vault")
GRPCURL = str(PREFIX / "bin" / "grpcurl")
TRAEFIK = str(PREFIX / "bin" / "traefik")
# Other releases of Traefik, separated by colons. `.ci/run tools` installs one.
OLDER_TRAEFIKS = os.environ.get(
    "MESHPLAN_OLDER_TRAEFIKS", str(PREFIX / "traefik-2" / "bin" / "traefik")
).split(os.pathsep)
CNI_PLUGINS = str(PREFIX / "lib" / "cni")
# Docker's packages, as .ci/docker unpacks them.
DOCKER = Path(os.environ.get("MESHPLAN_DOCKER", PREFIX / "docker")).absolute()


def require_isolated_network():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit(
            "this needs a network namespace with only loopback: run a test with tests/real/run,"
            " and anything else with tests/lab/isolated"
        )
