"""Writes the blocks of a job as HCL. One that takes `ns` repeats for each of those numbers."""

import json
from collections.abc import Iterable


def block(header: str, *parts: str | Iterable[str], **attributes: object) -> str:
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in attributes.items()]
    inner = [part if isinstance(part, str) else "".join(part) for part in parts]
    return f"{header} {{\n{''.join(lines + inner)}}}\n"


def pairs(header: str, items: Iterable[tuple[str, object]]) -> str:
    return block(header, **{key: str(value) for key, value in items})


def task(*parts, name="app", image="a:1", config="", driver="docker", **settings) -> str:
    config = block("config", config, image=image, **settings)
    return block(f'task "{name}"', config, *parts, driver=driver)


def group(*parts, name="g", ports=(), mode="bridge", **attributes) -> str:
    network = block("network", 'port "http" {}\n', ports, mode=mode)
    return block(f'group "{name}"', network, *parts, **attributes)


def port(label, **attributes) -> str:
    return block(f'port "{label}"', **attributes)


def service(name, *parts, port="http", **attributes) -> str:
    return block("service", *parts, name=name, port=port, **attributes)


def check(name, *parts, **attributes) -> str:
    usual = {"type": "http", "path": f"/{name}", "interval": "10s", "timeout": "2s"}
    return block("check", *parts, name=name, **usual | attributes)


def upstream(to, number) -> str:
    return block("upstreams", destination_name=to, local_bind_port=number)


def sidecar(name, *proxy, parts="", overlay="", **attributes) -> str:
    connect = block("connect", block("sidecar_service", block("proxy", *proxy)), overlay)
    return service(name, connect, parts, port="8080", **attributes)


def gateway(kind, *parts, name="gate") -> str:
    return service(name, block("connect", block("gateway", block(kind, *parts))))


def listener(number, names, protocol="tcp") -> str:
    services = (block("service", name=name) for name in names)
    return block("listener", services, port=number, protocol=protocol)


def template(data, name="t", **attributes) -> str:
    return block("template", data=data, destination=f"local/{name}", **attributes)


def lines(rows: Iterable[str]) -> str:
    return "".join(f"{row}\n" for row in rows)


def env(ns, value="x", key="K") -> str:
    return pairs("env", ((f"{key}{n}", f"{value}{n}") for n in ns))


def meta(ns, value="x") -> str:
    return pairs("meta", ((f"m{n}", f"{value}{n}") for n in ns))


def rules(kind, ns, value="x", **attributes) -> str:
    return "".join(block(kind, attribute=f"${{meta.c{n}}}", value=value, **attributes) for n in ns)


def volume(name, source, kind="host", **attributes) -> str:
    if kind == "csi":
        attributes |= {"access_mode": "single-node-writer", "attachment_mode": "file-system"}
    return block(f'volume "{name}"', type=kind, source=source, **attributes)


def mount(name, to="/v") -> str:
    return block("volume_mount", volume=name, destination=f"{to}/{name}")


def secret(name, path="p") -> str:
    return block(f'secret "{name}"', provider="nomad", path=path)


def address(n) -> str:
    return f"${{NOMAD_UPSTREAM_ADDR_u{n}}}"


def tasks(ns, *parts, **settings) -> str:
    return "".join(task(*parts, name=f"t{n}", **settings) for n in ns)


def groups(ns, *parts, **attributes) -> str:
    return "".join(group(*parts, name=f"g{n}", **attributes) for n in ns)


def ports(ns, **attributes) -> str:
    return "".join(port(f"p{n}", **attributes) for n in ns)


def upstreams(ns, v) -> str:
    return "".join(upstream(f"u{n}", 10000 + 2 * n + v) for n in ns)


def image(v) -> dict[str, str]:
    return {"image": f"a:{v}"}


def job(body: str, name: str = "j") -> str:
    return body if f'job "{name}" {{' in body else block(f'job "{name}"', body)


def routed(name, router, v=0, middleware="m", **attributes) -> str:
    """A service whose router and middleware Traefik reads differently in each version."""
    tags = [
        "traefik.enable=true",
        f"traefik.http.routers.{router}.rule=Host(`{name}.example.com`)",
        f"traefik.http.routers.{router}.middlewares={middleware}",
        f"traefik.http.middlewares.{middleware}.retry.attempts={v + 1}",
    ]
    return service(name, tags=tags, **attributes)
