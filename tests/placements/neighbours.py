"""The other jobs of a case's cluster, which take all the room that the case does not leave."""

from collections import Counter

from tests.lab.nodes import node_id
from tests.lab.playing import holding_room
from tests.placements.scene import JOB

LEAST = {"cpu": 1, "memory": 10, "disk": 10}  # what a task must ask for


def neighbour(name, priority, amounts, node=None):
    """A job of one allocation, which has no deployment. `node` binds it to that node."""
    task = {"Name": "hold", "Driver": "raw_exec", "Config": {"command": "/bin/true"}}
    task["Resources"] = {"CPU": amounts["cpu"], "MemoryMB": amounts["memory"]}
    task["LogConfig"] = {"MaxFiles": 1, "MaxFileSizeMB": 1}
    group = {"Name": "hold", "Tasks": [task], "EphemeralDisk": {"SizeMB": amounts["disk"]}}
    group["Update"] = {"MaxParallel": 0}
    job = {"ID": name, "Priority": priority, "NodePool": "all", "TaskGroups": [group]}
    if node is not None:
        rule = {"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": node_id(node)}
        job["Constraints"] = [rule]
    return job


def use(allocation):
    """Tasks that never run together share their room."""
    resources, phases = allocation["AllocatedResources"], {}
    for name, task in resources["Tasks"].items():
        stage = resources["TaskLifecycles"].get(name) or {"Hook": "", "Sidecar": False}
        amounts = {"cpu": task["Cpu"]["CpuShares"], "memory": task["Memory"]["MemoryMB"]}
        during = {"prestart": ["before"], "poststop": ["after"]}.get(stage["Hook"], ["main"])
        for phase in {*during, *["main"] * stage["Sidecar"]}:
            phases.setdefault(phase, Counter()).update(amounts)
    most = {kind: max(phase[kind] for phase in phases.values()) for kind in ("cpu", "memory")}
    return most | {"disk": resources["Shared"]["DiskMB"]}


def free_room(case, node, allocations):
    """How much of the scarce resource these allocations leave on the node."""
    scarce, arguments = case["scarce"], case["nodes"][int(node["Name"].removeprefix("node-"))]
    whole = arguments.get(scarce) or node["NodeResources"]["Disk"]["DiskMB"]
    used = sum(use(one)[scarce] for one in allocations)
    return whole - arguments["reserved"].get(scarce, 0) - used


def _small_jobs(case, number):
    held = case["held"][number]
    for index, one in enumerate(held.get("smaller", ())):
        amounts = LEAST | {case["scarce"]: one["size"]}
        yield neighbour(f"small-{number}-{index}", one["priority"], amounts, number)
    if "holds_drain" in held:  # a drain lasts while a batch allocation runs on the node
        job = neighbour(f"report-{number}", 50, LEAST, number) | {"Type": "batch"}
        del job["TaskGroups"][0]["Update"]
        yield job


def _holder(case, number, node, allocations):
    """A job that takes all of one node's scarce resource but the room that is to be left."""
    held, scarce = case["held"][number], case["scarce"]
    here = [one for one in allocations if one["NodeID"] == node["ID"]]
    free = free_room(case, node, here)
    amounts = LEAST | {scarce: max(LEAST[scarce], free - case["room"][number])}
    job = neighbour(f"other-{number}", held["priority"], amounts, number)
    [group] = job["TaskGroups"]
    resources = group["Tasks"][0]["Resources"]
    if "cores" in held:
        del resources["CPU"]
        resources["Cores"] = held["cores"]
    if "device" in held:
        resources["Devices"] = [{"Name": "gpu", "Count": 1}]
    ports = [port for one in here for port in one["AllocatedResources"]["Shared"]["Ports"] or ()]
    if "port" in held and all(port["Value"] != held["port"] for port in ports):
        group["Networks"] = [{"ReservedPorts": [{"Label": "held", "Value": held["port"]}]}]
    if volumes := dict(_volumes(held)):
        group["Volumes"], job["Namespace"] = volumes, case["namespace"]
        if "disk" in volumes:
            job["Priority"] = 50  # so that it is not evicted with its claim
    elif "namesake" in held:
        job["ID"], job["Namespace"], group["Name"] = JOB, f"tenant-{number}", "web"
    return job


def _volumes(held):
    if "volume" in held:
        volume = {"Name": "disk", "Type": "csi", "Source": held["volume"]}
        yield "disk", volume | {"AccessMode": "single-node-writer", "AttachmentMode": "file-system"}
    if (read_only := held.get("store_read_only")) is not None:
        yield "store", {"Name": "store", "Type": "host", "Source": "store", "ReadOnly": read_only}


def _is_placed(lab, job):
    if namespace := job.get("Namespace"):
        lab.add_namespace(namespace)
    if failed := lab.register(job).get("FailedTGAllocs"):
        lab.stop(job, purge=True)  # or it would take the first room that is freed
    return not failed


def fill(lab, case, nodes):
    """Returns the jobs that hold most of each node, and that may be stopped.

    One with a CSI claim may not, since only a real client can give the claim back.
    """
    for number in range(len(nodes)):
        for job in _small_jobs(case, number):
            _is_placed(lab, job)
    allocations, holders = holding_room(lab), []
    for number, node in enumerate(nodes):
        if _is_placed(lab, holder := _holder(case, number, node, allocations)):
            if volume := case["held"][number].get("volume"):
                lab.claim_csi_volume(volume, lab.allocations(holder)[0], "single-node-writer")
            else:
                holders.append(holder)
    return holders
