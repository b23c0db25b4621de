"""The records of simulated clients, as a server takes them in Node.Register."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

Json = dict[str, Any]

DRIVERS = ("docker", "podman", "exec", "raw_exec", "java", "qemu")
CNI_PLUGINS = ("bridge", "firewall", "host-local", "loopback", "portmap", "consul-cni")
HOST_NETWORKS = {"default": "10.0", "public": "10.1", "private": "10.2"}
HOST_VOLUMES = ("data", "logs", "data[0]", "data[1]", "data[2]")
SIGNALS = "SIGHUP,SIGINT,SIGKILL,SIGQUIT,SIGTERM,SIGUSR1,SIGUSR2"
CSI_PLUGIN = "lab-csi"


def simulated_node(number: int, version: str) -> Json:
    """A ready Linux client with room for anything, in dc1 and the default pool."""
    addresses = {
        name: f"{prefix}.{number // 250}.{number % 250 + 1}"
        for name, prefix in HOST_NETWORKS.items()
    }
    name, cores = f"node-{number}", 64
    return {
        "ID": str(uuid.uuid4()),
        "SecretID": str(uuid.uuid4()),
        "Name": name,
        "Datacenter": "dc1",
        "Status": "ready",
        "Attributes": {
            "kernel.name": "linux",
            "cpu.arch": "amd64",
            "os.signals": SIGNALS,
            "unique.hostname": name,
            "nomad.version": version,
            "nomad.service_discovery": "true",
            "consul.version": "1.20.0",
            "consul.connect": "true",
            "consul.grpc": "8502",
            "consul.partition": "default",
            "vault.version": "1.18.0",
            **{f"driver.{d}": "1" for d in DRIVERS},
            **{f"plugins.cni.version.{p}": "1.6.0" for p in CNI_PLUGINS},
            **{f"plugins.secrets.{p}.version": "1.0.0" for p in ("nomad", "vault", "custom")},
        },
        "Meta": {"rack": f"r{number}"},
        "Drivers": {d: {"Detected": True, "Healthy": True} for d in DRIVERS},
        "HostVolumes": {v: {"Name": v, "Path": f"/srv/{v}"} for v in HOST_VOLUMES},
        "HostNetworks": {n: {"Name": n} for n in HOST_NETWORKS},
        "CSINodePlugins": {
            CSI_PLUGIN: {
                "PluginID": CSI_PLUGIN,
                "Healthy": True,
                "NodeInfo": {"ID": name, "MaxVolumes": 1_000_000},
            }
        },
        "ReservedResources": {},
        "NodeResources": {
            # The pre-1.7 CPU form; newer servers turn it into a topology.
            "Cpu": {
                "CpuShares": cores * 100_000,
                "TotalCpuCores": cores,
                "ReservableCpuCores": list(range(cores)),
            },
            "Memory": {"MemoryMB": 10_000_000},
            "Disk": {"DiskMB": 100_000_000},
            "MinDynamicPort": 20000,
            "MaxDynamicPort": 32000,
            "Devices": [
                {
                    "Vendor": "nvidia",
                    "Type": "gpu",
                    "Name": "t4",
                    "Instances": [{"ID": f"gpu-{i}", "Healthy": True} for i in range(32)],
                }
            ],
            "Networks": [
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "IP": addresses["default"],
                    "CIDR": addresses["default"] + "/32",
                    "MBits": 1_000_000,
                },
                *({"Mode": m} for m in ("bridge", "cni/lab", "cni/other")),
            ],
            "NodeNetworks": [
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "Speed": 1_000_000,
                    "Addresses": [
                        {"Family": "ipv4", "Alias": alias, "Address": address}
                        for alias, address in addresses.items()
                    ],
                },
                *({"Mode": m} for m in ("bridge", "cni/lab", "cni/other")),
            ],
        },
    }


def node_id(number: int) -> str:
    """The ID of the `custom_node` of this number."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"node-{number}"))


def custom_node(
    number: int,
    version: str,
    *,
    datacenter: str = "dc1",
    pool: str = "default",
    node_class: str = "",
    status: str = "ready",
    attributes: Mapping[str, str | None] | None = None,
    meta: Mapping[str, str] | None = None,
    drivers: Mapping[str, bool] | None = None,
    cpu: int = 4000,
    cores: int = 2,
    memory: int = 4096,
    disk: int = 20000,
    reserved: Mapping[str, Any] | None = None,
    dynamic_ports: Sequence[int] = (20000, 32000),
    modes: Sequence[str] = ("bridge",),
    host_networks: Mapping[str, Sequence[str]] | None = None,
    network_reserved_ports: Mapping[str, str] | None = None,
    host_volumes: Mapping[str, bool] | None = None,
    dynamic_volumes: Sequence[Json] = (),
    devices: Sequence[Json] = (),
    csi: Json | None = None,
    max_allocs: int = 0,
) -> Json:
    """A small Linux client that has only what is asked for.

    attributes     laid over the usual ones; None removes one
    drivers        name -> healthy (default: docker and raw_exec)
    cpu            MHz in all, split evenly between `cores`
    reserved       any of cpu, memory, disk, cores (a list of IDs), ports ("22,80-90")
    modes          network modes besides host; bridge brings the CNI attributes
    host_networks  alias -> addresses, besides (or instead of) "default"
    host_volumes   name -> read-only
    dynamic_volumes  records from host_volumes.dynamic_volume
    devices        each {"name": "nvidia/gpu/t4", "count": 2}, optionally with
                   "unhealthy" (how many of them) and "attributes" in Nomad's form
    csi            gives the node the lab's plugin; optionally "healthy", "max_volumes"
    """
    name, address = f"node-{number}", f"10.0.{number // 250}.{number % 250 + 1}"
    drivers = {"docker": True, "raw_exec": True} if drivers is None else drivers
    reserved = reserved or {}
    aliases = {"default": [address], **(host_networks or {})}
    usual = {
        "kernel.name": "linux",
        "cpu.arch": "amd64",
        "unique.hostname": name,
        "nomad.version": version,
        "nomad.service_discovery": "true",
        "consul.version": "1.20.0",
        "consul.grpc": "8502",
        **{f"driver.{d}": "1" for d in drivers},
        **{f"plugins.cni.version.{p}": "v1.6.0" for p in CNI_PLUGINS[:5] if "bridge" in modes},
    }
    held_cores = list(reserved.get("cores", ()))
    processors: Json = {
        "Cpu": {
            "CpuShares": cpu,
            "TotalCpuCores": cores,
            "ReservableCpuCores": [i for i in range(cores) if i not in held_cores],
        },
        "Processors": {  # read by 1.7 and later
            "Topology": {
                "Nodes": b"\0",
                "Cores": [
                    {"ID": i, "BaseSpeed": cpu // cores, "Disable": i in held_cores}
                    for i in range(cores)
                ],
                "OverrideWitholdCompute": reserved.get("cpu", 0),
            }
        },
    }
    return {
        "ID": node_id(number),
        "SecretID": str(uuid.uuid5(uuid.NAMESPACE_OID, name)),
        "Name": name,
        "Datacenter": datacenter,
        "NodePool": pool,
        "NodeClass": node_class,
        "Status": status,
        "NodeMaxAllocs": max_allocs,
        "Attributes": {k: v for k, v in {**usual, **(attributes or {})}.items() if v is not None},
        "Meta": dict(meta or {}),
        "Drivers": {d: {"Detected": True, "Healthy": ok} for d, ok in drivers.items()},
        "HostVolumes": {
            v: {"Name": v, "Path": f"/srv/{v}", "ReadOnly": read_only}
            for v, read_only in (host_volumes or {}).items()
        }
        | {
            v["Name"]: {"Name": v["Name"], "Path": v["HostPath"], "ID": v["ID"]}
            for v in dynamic_volumes
        },
        "HostNetworks": {alias: {"Name": alias} for alias in host_networks or {}},
        "CSINodePlugins": {}
        if csi is None
        else {
            CSI_PLUGIN: {
                "PluginID": CSI_PLUGIN,
                "Healthy": csi.get("healthy", True),
                "NodeInfo": {"ID": name, "MaxVolumes": csi.get("max_volumes", 100)},
            }
        },
        "ReservedResources": {
            "Cpu": {"CpuShares": reserved.get("cpu", 0), "ReservedCpuCores": held_cores or None},
            "Memory": {"MemoryMB": reserved.get("memory", 0)},
            "Disk": {"DiskMB": reserved.get("disk", 0)},
            "Networks": {"ReservedHostPorts": reserved.get("ports", "")},
        },
        "NodeResources": {
            **processors,
            "Memory": {"MemoryMB": memory},
            "Disk": {"DiskMB": disk},
            "MinDynamicPort": dynamic_ports[0],
            "MaxDynamicPort": dynamic_ports[1],
            "Devices": [
                {
                    **dict(zip(("Vendor", "Type", "Name"), d["name"].split("/"), strict=True)),
                    "Attributes": d.get("attributes"),
                    "Instances": [
                        {"ID": f"dev-{n}-{i}", "Healthy": i >= d.get("unhealthy", 0)}
                        for i in range(d["count"])
                    ],
                }
                for n, d in enumerate(devices)
            ],
            "Networks": [
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "IP": address,
                    "CIDR": address + "/32",
                    "MBits": 1000,
                },
                *({"Mode": m} for m in modes),
            ],
            "NodeNetworks": [
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "Speed": 1000,
                    "Addresses": [
                        {
                            "Family": "ipv4",
                            "Alias": alias,
                            "Address": one,
                            "ReservedPorts": (network_reserved_ports or {}).get(alias, ""),
                        }
                        for alias, addresses in aliases.items()
                        for one in addresses
                    ],
                },
                *({"Mode": m} for m in modes),
            ],
        },
    }
