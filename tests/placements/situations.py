"""What is going on in the cluster when the job is submitted. `events` acts it out."""

from copy import deepcopy

_ONCE_IN_FOUR_YEARS = "0 0 29 2 *"
_RESCHEDULING = (
    {"attempts": 0, "unlimited": False},
    {"attempts": 0, "unlimited": True, "delay": "1h", "delay_function": "constant"},
)


def launches_children(scene):
    """The job is periodic or parameterized, and a child of the old version may still run."""
    block = scene.rng.choice(
        (("periodic", {"crons": [_ONCE_IN_FOUR_YEARS]}), ("parameterized", {}))
    )
    for job in (scene.before, scene.after):
        job.add(*block)
    scene.child_runs = scene.rng.random() < 0.3


def namesake(scene):
    """Jobs of other namespaces have this job's name, and its first group's."""
    for held in [scene.held[0], *scene.some(scene.held, 0.5)]:
        held["namesake"] = True
    if scene.rng.random() < 0.5:
        for job in scene.jobs():
            job.add("constraint", {"operator": "distinct_hosts", "value": "true"})


def failed_allocation(scene):
    """One that is not rescheduled, or not yet."""
    if not scene.per_node:
        policy = scene.rng.choice(_RESCHEDULING)
        for group in scene.before.bodies("group") + scene.after.bodies("group"):
            group.set("reschedule", policy)
    scene.then("fail_allocation", pick=scene.rng.randrange(12))


def _start_deployment(scene, how_far):
    """Submits a version between the two. The last one may build on it, or go back."""
    rng, middle = scene.rng, deepcopy(scene.before)
    for group in middle.bodies("group"):
        group.block("task").set("config", {"image": "app:1.5"})
        if rng.random() < 0.3 and scene.size(group):
            scene.resize(group, 100)
    for group in scene.after.bodies("group") if rng.random() < 0.4 else ():
        if group.block("task").block("config").get("image") == "app:1":
            group.block("task").set("config", {"image": "app:1.5"})
    scene.then("start_deployment", text=scene.text(middle), how_far=how_far)


def canaries_wait(scene):
    for group in scene.before.bodies("group") + scene.after.bodies("group"):
        update = group.block("update")
        if not any(volume.get("per_alloc") for volume in group.bodies("volume")):
            update.set("max_parallel", update.get("max_parallel") or 1)
            update.set("canary", update.get("canary", 50 if scene.per_node else 1))
    _start_deployment(scene, "to the promotion")


def rolling(scene):
    """The first new allocations are not yet healthy, and the deployment may be paused or failed."""
    _start_deployment(scene, scene.rng.choice(("one pass", "one pass, and the old ones end")))
    if verb := scene.rng.choice((None, None, "pause", "fail")):
        scene.then("hold_deployment", verb=verb)


def draining(scene):
    """The drain has gone as far as it can, or waits for the first successors to be healthy."""
    rng = scene.rng
    node = rng.randrange(len(scene.nodes))
    scene.held[node]["holds_drain"] = True
    scene.held[node].pop("volume", None)  # only a real client can give a CSI claim back
    scene.then("drain", node=node, ignore_system=rng.random() < 0.3, at_rest=rng.random() < 0.5)


def job_waits(scene):
    """Another job has found no room, and takes the first that is freed if that is enough."""
    rng = scene.rng
    size = scene.size(rng.choice(scene.before.bodies("group")))
    scene.then(
        "add_waiting_job",
        size=max(100, size + rng.choice((-100, 0, 0, 100, 400))),
        priority=rng.choice((50, 50, 45, 55)),
    )


def neighbour_rolls(scene):
    scene.then("roll_neighbour", pick=scene.rng.randrange(12))


def neighbour_stops(scene):
    scene.then("stop_neighbour", pick=scene.rng.randrange(12))


def namespace_has_limits(scene):
    """The limits come after the old version, which they may forbid too."""
    rng = scene.rng
    kind, names = rng.choice(
        (("TaskDrivers", ("docker", "podman", "exec")), ("NetworkModes", ("host", "bridge")))
    )
    if kind == "NetworkModes" and rng.random() < 0.7:
        scene.groups([scene.after])[0].block("network")
    limits = {rng.choice(("Enabled", "Disabled")) + kind: rng.sample(names, len(names) - 1)}
    scene.then("limit_namespace", capabilities=limits)


def scheduling_is_paused(scene):
    scene.then("pause_scheduling")


# They are acted out in this order.
SITUATIONS = {
    launches_children: 2,
    namesake: 1.5,
    failed_allocation: 2,
    canaries_wait: 2,
    rolling: 4,
    draining: 3,
    job_waits: 3,
    neighbour_rolls: 1.5,
    neighbour_stops: 1,
    namespace_has_limits: 1.5,
    scheduling_is_paused: 0.3,
}
ONLY_FOR = {
    launches_children: ("batch", "sysbatch"),
    canaries_wait: ("service", "system"),
    rolling: ("service", "system"),
}
WITH_A_PAST = (failed_allocation, canaries_wait, rolling)
