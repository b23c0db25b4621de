"""A real Consul with no ACLs, by itself."""

import subprocess
from contextlib import contextmanager

from tests.lab import tools
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.polling import fetch, wait_for


@contextmanager
def plain_consul():
    # Consul holds a watch open after its caller has gone, and a test may start many callers.
    settings = "disable_update_check = true\nlimits { http_max_conns_per_client = 10000 }"
    flags = ["-dev", "-bind=127.0.0.1", "-http-port=18500", f"-hcl={settings}"]
    with subprocess.Popen([tools.CONSUL, "agent", *flags], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for(
                "Consul", lambda: b":" in fetch("GET", f"{REAL_CONSUL_URL}/v1/status/leader")[1]
            )
            yield
        finally:
            agent.terminate()
