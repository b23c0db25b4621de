"""Writes cases: nodes, the jobs that fill them, what befell those jobs, and a change to the nodes.

Every delay is seconds, which the trial waits out.
"""

import math
import random
from copy import deepcopy

from tests.histories.generator import job_file, weighted
from tests.node_changes.needs import NEEDS, NEEDS_OF_SYSTEM_JOBS
from tests.node_changes.site import UPDATES, Site, resources

# The share of the scarce resource that the jobs ask for.
FULLNESS = {"roomy": (0.25, 0.5), "busy": (0.5, 0.75), "tight": (0.75, 0.95)}
# How many nodes are drained, and how many are lost.
_CHANGES = {(1, 0): 9, (0, 1): 7, (2, 0): 1.5, (0, 2): 1.5, (1, 1): 1}
_NAMES = ("api", "shop", "db", "queue", "search", "auth", "mail", "wiki", "media", "billing")
_PRIORITIES = (20, 30, 50, 50, 50, 70, 80)
_POOLS = ("default", "default", "default", "edge", "all")
_CORE_MHZ = 500
_NO_RESCHEDULING = {"attempts": 0, "unlimited": False}
_DISCONNECTS = [
    {"lost_after": "8s"},
    {"lost_after": "8s"},
    {"lost_after": "8s", "replace": False},
    {"replace": False},
    {"stop_on_client_after": "1s"},
]
# What may have befallen a job, by its type. `cluster` acts these out.
PASTS = {
    "service": {
        "canary": 3,
        "canary_starting": 2,
        "rolling": 2,
        "paused": 1.5,
        "deployment_failed": 1.5,
        "failed_for_good": 2,
        "just_failed": 1.5,
        "pending": 1.5,
        "waiting": 2,
        "stopping": 0.5,
    },
    "batch": {"partly_complete": 3, "failed_for_good": 1, "pending": 1, "waiting": 1},
    "system": {"rolling": 1, "paused": 1, "failed_for_good": 1},
    "sysbatch": {"partly_complete": 1},
}


def _rescheduling(delay):
    return {"attempts": 0, "unlimited": True, "delay": delay, "delay_function": "constant"}


def _divide_nodes(site):
    if site.chance(0.25, "datacenters"):
        for number, node in enumerate(site.nodes):
            node["datacenter"] = ("east", "west")[number % 2]
    if len(site.nodes) > 4 and site.chance(0.25, "pools"):
        for node in site.nodes[-site.rng.randint(2, len(site.nodes) // 2) :]:
            node["pool"] = "edge"


def _add_jobs(site, needs_batch):
    rng = site.rng
    services = rng.randint(2, min(len(_NAMES), len(site.nodes) + 2))
    for name in _NAMES[:services]:
        site.add_job(name, "service")
    for name, type_, share in (
        ("report", "batch", 1 if needs_batch else 0.15),
        ("logs", "system", 0.5),
        ("metrics", "system", 0.2),
        ("patch", "sysbatch", 0.06),
    ):
        if site.chance(share, type_):
            site.add_job(name, type_)
    if site.chance(0.12, "launched children"):
        job = site.add_job("backup", "batch")
        job.is_parent = True
        job.body.add(*rng.choice((("periodic", {"crons": ["@yearly"]}), ("parameterized", {}))))


def _assign_jobs(site, fullness):
    """Gives the jobs their namespaces, datacenters, pools and priorities."""
    rng = site.rng
    has_namespaces = site.chance(0.3, "namespaces")
    has_priorities = site.chance(fullness * 0.8, "priorities")  # they matter where room is short
    for job in site.jobs:
        if has_namespaces and site.chance(0.4):
            job.namespace = "team"
            job.body.add("namespace", job.namespace)
        if "pools" in site.features:
            job.body.add("node_pool", "all" if job.per_node else rng.choice(_POOLS))
        if "datacenters" in site.features and not job.per_node and site.chance(0.4):
            job.body.add("datacenters", [rng.choice(("east", "west"))])
        if has_priorities:
            job.body.add("priority", rng.choice(_PRIORITIES))
    if has_namespaces and site.jobs[0].namespace != site.jobs[1].namespace and site.chance(0.5):
        site.jobs[1].name = site.jobs[0].name


def _add_needs(site, job, group):
    how_many = weighted(site.rng, {0: 10, 1: 8, 2: 2})
    needs = NEEDS_OF_SYSTEM_JOBS if job.per_node else NEEDS
    for need in dict.fromkeys(weighted(site.rng, needs) for _ in range(how_many)):
        site.features.add(need.__name__)
        if (most := need(site, job, group)) and not job.per_node:
            group.set("count", min(most, group.get("count")))


def _add_settings(site, job, group):
    """How the group is moved, and how it is replaced."""
    rng = site.rng
    if job.type == "service" and site.chance(0.3, "migrate"):
        group.add("migrate", {"max_parallel": weighted(rng, {0: 1, 1: 3, 2: 6, 3: 2})})
    if job.type != "sysbatch" and site.chance(0.08, "disconnect"):
        disconnect = rng.choice(_DISCONNECTS)
        if not (job.per_node and "stop_on_client_after" in disconnect):
            group.add("disconnect", disconnect)
            group.block("task").add("kill_timeout", "2s")
    if job.per_node:
        return
    if job.past == "just_failed":
        group.add("reschedule", _rescheduling("8s"))
    elif job.past == "failed_for_good" or site.chance(0.08, "no rescheduling"):
        group.add("reschedule", _NO_RESCHEDULING)
    elif group.all("disconnect"):
        group.add("reschedule", _rescheduling("5s"))


def _add_update(site, job):
    rng, promotes = site.rng, job.past == "canary_starting" and site.chance(0.5, "auto_promote")
    for group in job.groups:
        update = {"max_parallel": rng.choice((1, 1, 2))}
        if job.past.startswith("canary") or (not job.per_node and site.chance(0.15)):
            update |= {"canary": rng.choice((1, 1, 1, 2)), "auto_promote": promotes}
        group.add("update", update)
    job.update = deepcopy(job.body)
    for group in site.some(job.update.bodies("group"), 0.7):
        group.block("task").set("config", {"image": "app:2"})
        if site.chance(0.3):
            memory = resources(group).get("memory")
            resources(group).set("memory", rng.choice((memory // 2, memory * 3 // 2)))


def _ask_for_too_much(site, group):
    """Raises the count above what the nodes were made for, unless a volume allows only one."""
    if all(one.get("access_mode") != "single-node-writer" for one in group.bodies("volume")):
        group.set("count", group.get("count") + len(site.nodes))


def _asked(site, name):
    """What each allocation asks for of one resource. That of system jobs is given apart."""
    moving, on_each_node = [], 0
    for job in site.jobs:
        for group in job.groups:
            asked = resources(group).get(name) or resources(group).get("cores") * _CORE_MHZ
            if group.all("service"):
                asked += {"cpu": 250, "memory": 128}[name]  # for the sidecar
            if job.per_node:
                on_each_node += asked
            else:
                moving += [asked] * group.get("count")
    return moving, on_each_node


def _size_nodes(site, fullness):
    """Makes the nodes just so big that the jobs fill that share of the scarce resource."""
    rng = site.rng
    scarce, has_two_sizes = weighted(rng, {"memory": 3, "cpu": 1}), site.chance(0.3, "two sizes")
    weights = [rng.choice((1, 2)) if has_two_sizes else 1 for _ in site.nodes]
    for name, step in (("memory", 128), ("cpu", _CORE_MHZ)):
        moving, on_each_node = _asked(site, name)
        share = fullness if name == scarce else fullness * 0.6
        whole = (sum(moving) + on_each_node * len(site.nodes)) / share
        for node, weight in zip(site.nodes, weights, strict=True):
            size = max(whole * weight / sum(weights), max(moving) + on_each_node)
            node[name] = step * math.ceil(size / step)
    for node in site.nodes:
        node["cores"] = node["cpu"] // _CORE_MHZ


def _scheduler(site):
    preempts = "priorities" in site.features and site.chance(0.7, "preemption")
    return {
        "SchedulerAlgorithm": "spread" if site.chance(0.3) else "binpack",
        "preemption": {
            "ServiceSchedulerEnabled": preempts,
            "BatchSchedulerEnabled": preempts and site.chance(0.5),
        },
    }


def _written(job):
    return {
        "ID": job.name,
        "Namespace": job.namespace,
        "text": job_file(job.name, job.body),
        "update": job.update and job_file(job.name, job.update),
        "past": job.past,
    }


def generate(seed, number):
    rng = random.Random(f"node changes/{seed}/{number}")
    site, kind = Site(rng), rng.choice(list(FULLNESS))
    fullness = rng.uniform(*FULLNESS[kind])
    has_draining_node = len(site.nodes) > 3 and site.chance(0.08, "a draining node")
    _divide_nodes(site)
    _add_jobs(site, has_draining_node)
    _assign_jobs(site, fullness)
    is_unsettled = site.chance(0.5)
    for job in site.jobs:
        if is_unsettled and not job.is_parent and site.chance(0.3):
            job.past = weighted(rng, PASTS[job.type])
            site.features.add(job.past)
        for group in job.groups:
            _add_needs(site, job, group)
            _add_settings(site, job, group)
    _size_nodes(site, fullness)
    for job in site.jobs:
        if job.past in UPDATES:
            _add_update(site, job)
        elif job.past == "waiting":
            _ask_for_too_much(site, job.groups[0])
    drained, lost = weighted(rng, _CHANGES)
    ignore_system = bool(drained) and site.chance(0.2, "ignore_system")
    case = {
        "id": f"{seed}/{number}",
        "kind": kind,
        "nodes": site.nodes,
        "csi_volumes": site.csi_volumes,
        "scheduler": _scheduler(site),
        # System jobs come first, as on a real cluster, and a job that is to wait comes last.
        "jobs": [
            _written(job)
            for job in sorted(site.jobs, key=lambda job: (not job.per_node, job.past == "waiting"))
        ],
        "has_ineligible_node": site.chance(0.12, "an ineligible node"),
        "has_draining_node": has_draining_node,
        "has_down_node": len(site.nodes) > 3 and site.chance(0.08, "a node that is down"),
        "children_are_read": site.chance(0.5),
        "drained": drained,
        "lost": lost,
        "ignore_system": ignore_system,
    }
    return case | {"features": sorted(site.features)}
