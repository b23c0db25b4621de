"""Takes Envoy's place in a sidecar's container, as `envoy_stand_in.py -c BOOTSTRAP`.

The lab's bootstrap is the proxy's registration. Each port that it names is passed on to its local
port as plain TCP: there is no mutual TLS, no intention and no filter on an exposed path.
"""

import asyncio
import json
import signal
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path


async def copy(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


async def pass_on(local_port, from_caller, to_caller):
    with closing(to_caller), suppress(OSError):
        from_task, to_task = await asyncio.open_connection("127.0.0.1", local_port)
        await asyncio.gather(copy(from_caller, to_task), copy(from_task, to_caller))


async def serve(registration):
    proxy = registration["Proxy"]
    local_ports = {registration["Port"]: proxy["LocalServicePort"]}
    for path in proxy.get("Expose", {}).get("Paths", ()):
        local_ports[path["ListenerPort"]] = path["LocalPathPort"]
    for port, local_port in local_ports.items():
        await asyncio.start_server(partial(pass_on, local_port), "0.0.0.0", port)
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    await stopped.wait()


if __name__ == "__main__":
    bootstrap = Path(sys.argv[sys.argv.index("-c") + 1])
    asyncio.run(serve(json.loads(bootstrap.read_text())))
