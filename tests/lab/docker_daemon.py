"""A real Docker daemon that only one lab uses. It has no network, so nothing can be pulled.

It mounts over /run, /etc and /opt, so it needs the namespaces that tests/lab/isolated makes. That
also hides the machine's own Docker socket. It leaves empty cgroups named docker-lab behind.
"""

import subprocess

from tests.lab import tools
from tests.lab.polling import wait_for
from tests.lab.shell import Shell

SOCKET = "unix:///run/lab/docker.sock"

_PRIVATE_FOLDERS = """
mount -t tmpfs lab /run
for folder in /etc /opt; do
  mkdir -p /run/lab/upper$folder /run/lab/work$folder
  mount -t overlay lab $folder \
    -o lowerdir=$folder,upperdir=/run/lab/upper$folder,workdir=/run/lab/work$folder
done
rm -f /etc/resolv.conf
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo {} >/run/lab/daemon.json
"""
_FLAGS = (
    f"--host={SOCKET}",
    "--config-file=/run/lab/daemon.json",
    "--data-root=/run/lab/data",
    "--iptables=false",
    "--ip6tables=false",
    "--cgroup-parent=docker-lab",
)


class DockerDaemon:
    """In `shell`, which also has the given variables, the `docker` command calls this daemon."""

    def __init__(self, **variables):
        shell = Shell(DOCKER_HOST=SOCKET, DOCKER_CONFIG="/run/lab/cli", **variables)
        programs = f"{tools.DOCKER}/usr/bin:{tools.DOCKER}/usr/sbin"
        self.shell = shell.having(PATH=f"{programs}:{shell.variables['PATH']}")

    def start(self, spawn):
        """`spawn` is the lab's way to start a process that ends with the lab."""
        assert tools.DOCKER.is_dir(), f"there is no {tools.DOCKER}: run .ci/docker"
        subprocess.run(["sh", "-ec", _PRIVATE_FOLDERS], check=True)
        spawn("dockerd", "env", f"PATH={self.shell.variables['PATH']}", "dockerd", *_FLAGS)
        wait_for("Docker", lambda: not self.shell.run("docker", "info", check=False).returncode, 60)

    def run(self, *arguments):
        return self.shell.run("docker", *arguments).stdout.strip()


def driver_settings(infra_image):
    """What Nomad's docker plugin needs in order to use the daemon."""
    return f"""
    endpoint = "{SOCKET}"
    infra_image = "{infra_image}"
    disable_log_collection = true
    gc {{ image = false }}
    """
