"""A Nomad node with ACLs and a real Consul, whose tasks run under a Docker daemon of its own.

`.ci/container` fills the folder that DOCKER_LAB names: `base.tar` is a Debian with Python, and
`wheels/` has what the Dockerfile installs. Sidecars run envoy_stand_in.py.
"""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.lab import tools
from tests.lab.docker_daemon import DockerDaemon, driver_settings
from tests.lab.mesh_lab import NOMAD_URL, MeshLab
from tests.lab.polling import fetch, wait_for
from tests.support import replace_once

SUPPLIES = Path(os.environ["DOCKER_LAB"])
REPOSITORY = Path(__file__).parents[2]
IMAGE = "meshplan:lab"
NODE_ADDRESS = "192.0.2.10"

_BASE = """
FROM lab/debian:13
COPY . /wheels
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
"""
_SIDECAR = """
FROM lab/debian:13
COPY envoy_stand_in.py /
ENTRYPOINT ["python3", "/envoy_stand_in.py"]
"""
_META = 'meta {\n "connect.sidecar_image" = "lab/sidecar:1"\n}'


class DockerLab(MeshLab):
    """IMAGE is built from the Dockerfile. `shell` has Docker, and Nomad's management token."""

    def __init__(self):
        super().__init__(tools.NOMAD, tools.CNI_PLUGINS, tools.CONSUL)
        self._daemon = DockerDaemon(NOMAD_ADDR=NOMAD_URL)
        self.shell, self.docker = self._daemon.shell, self._daemon.run

    def __enter__(self):
        super().__enter__()
        self.api("DELETE", "/v1/acl/policy/anonymous")
        return self

    def api(self, method, path, body=None):
        headers = {"X-Nomad-Token": self.shell.variables.get("NOMAD_TOKEN", "")}
        reply = httpx.request(method, NOMAD_URL + path, headers=headers, json=body, trust_env=False)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return json.loads(reply.content or "null")

    @contextmanager
    def nomad_stopped(self):
        """The agent, which is both server and client, stops and leaves its tasks running."""
        agent = self._processes.pop()
        agent.terminate()
        agent.wait()
        try:
            yield
        finally:
            super()._spawn("nomad-again", *agent.args)
            self._wait_for_leader()

    def _config(self):
        config = super()._config() + "acl { enabled = true }\n"
        config = replace_once(config, '"raw_exec"\n', '"docker"\n')
        config = replace_once(config, 'meta { rack = "r1" }', _META)
        driver = driver_settings("lab/debian:13")
        return replace_once(config, f'endpoint = "unix://{self.root}/no-docker"', driver)

    def _spawn(self, name, *command):
        """Nomad needs Docker before it starts, and ACLs that let the mesh lab see it ready."""
        if name == "nomad":
            self._start_docker()
        super()._spawn(name, *command)
        if name == "nomad":
            self._bootstrap_acls()

    def _start_docker(self):
        self._daemon.start(self._spawn)
        sleeps = '--change=CMD ["sleep", "infinity"]'
        self.docker("import", sleeps, SUPPLIES / "base.tar", "lab/debian:13")
        self._build("lab/base:1", _BASE, SUPPLIES / "wheels")
        self._build("lab/sidecar:1", _SIDECAR, Path(__file__).parent)
        self.docker("build", "--build-arg=BASE=lab/base:1", f"--tag={IMAGE}", REPOSITORY)

    def _build(self, tag, dockerfile, context):
        (self.root / "Dockerfile").write_text(dockerfile)
        self.docker("build", f"--file={self.root}/Dockerfile", f"--tag={tag}", context)

    def _wait_for_leader(self):
        leader = f"{NOMAD_URL}/v1/status/leader"
        wait_for("Nomad's leader", lambda: b"4647" in fetch("GET", leader)[1], 60)

    def _bootstrap_acls(self):
        self._wait_for_leader()
        self.shell.variables["NOMAD_TOKEN"] = self.api("POST", "/v1/acl/bootstrap")["SecretID"]
        anonymous = {"Name": "anonymous", "Rules": 'node { policy = "read" }'}
        self.api("POST", "/v1/acl/policy/anonymous", anonymous)
