"""Writes cases: nodes, a job, an edit to it, and how little room other jobs are to leave."""

import random

from tests.histories.generator import weighted
from tests.placements.scene import MAX_COUNT, TYPES, Scene
from tests.placements.situations import ONLY_FOR, SITUATIONS, WITH_A_PAST
from tests.placements.themes import THEMES


def _group(scene):
    return scene.rng.choice(scene.after.bodies("group"))


def image(scene):
    for group in scene.after.bodies("group"):
        group.block("task").set("config", {"image": "app:2"})


def grow(scene):
    scene.resize(_group(scene), scene.rng.choice((1, 100, 300)))


def shrink(scene):
    scene.resize(_group(scene), -100)


def trade(scene):
    groups = scene.after.bodies("group")
    scene.resize(groups[0], -100)
    scene.resize(groups[-1], 200)


def _can_scale(scene):
    has_one_writer = any(volume["mode"] == "single-node-writer" for volume in scene.volumes)
    return not (scene.per_node or has_one_writer)


def scale(scene):
    if _can_scale(scene):
        group = _group(scene)
        group.set("count", max(1, group.get("count") + scene.rng.choice((-1, 1, 1, 2))))


def scale_to_the_limit(scene):
    """The groups together have as many allocations as the servers allow, or one more."""
    if _can_scale(scene):
        first, *others = scene.after.bodies("group")
        left = MAX_COUNT - sum(group.get("count") for group in others)
        first.set("count", left + scene.rng.choice((0, 1, 1)))


def keep_apart(scene):
    owner = scene.rng.choice((scene.after, _group(scene), _group(scene)))
    owner.add("constraint", {"operator": "distinct_hosts", "value": "true"})


def in_place(scene):
    scene.after.set("priority", 51)


def add_group(scene):
    scene.add_group(scene.after, "extra")


def rename_group(scene):
    scene.after.all("group")[0].label = "front"


def new(scene):
    """The job does not run yet."""


EDITS = {
    image: 5,
    grow: 6,
    shrink: 1.5,
    trade: 1,
    scale: 4,
    scale_to_the_limit: 0.4,
    keep_apart: 1,
    in_place: 3,
    add_group: 0.5,
    rename_group: 0.5,
    new: 2.5,
}


def _keep_valid(scene):
    """Nomad refuses `ignore_collision` outside host mode, which two themes together can ask for."""
    for group in scene.before.bodies("group") + scene.after.bodies("group"):
        for network in group.bodies("network"):
            for port in network.bodies("port") if network.get("mode") else ():
                port.drop("ignore_collision")


def _distinct(rng, weights, how_many):
    return list(dict.fromkeys(weighted(rng, weights) for _ in range(how_many)))


def _room(scene):
    """For each node, mostly just enough or one too little for a successor or a newcomer."""
    rng, need = scene.rng, max(scene.size(group) for group in scene.after.bodies("group"))
    growth = max(1, need - max(scene.size(group) for group in scene.before.bodies("group")))
    amounts = [0, growth - 1, growth, need - 1, need, need, need + growth, 2 * need, 3 * need]
    if scene.is_full:
        amounts = [0, 0, 0, growth - 1, need - 1, need]
    elif rng.random() < 0.3:  # so that something other than room decides
        amounts = [2 * need, 4 * need, 6 * need]
    return [rng.choice(amounts) for _ in scene.nodes]


def generate(seed, number, attempt=0):
    """Another attempt has the same themes and edits, for when the first version does not fit."""
    rng = random.Random(f"placements/{seed}/{number}")
    themes = _distinct(rng, THEMES, rng.choice((0, 1, 1, 1, 1, 2, 2)))
    edits = _distinct(rng, EDITS, rng.choice((1, 1, 2)))
    situations, types = [], list(TYPES)
    for situation in _distinct(rng, SITUATIONS, rng.choice((0, 0, 1, 1, 1, 2))):
        suited = [name for name in types if name in ONLY_FOR.get(situation, TYPES)]
        if suited and not (new in edits and situation in WITH_A_PAST):
            situations, types = [*situations, situation], suited
    situations.sort(key=list(SITUATIONS).index)
    scene = Scene(random.Random(f"placements/{seed}/{number}/{attempt}"), types)
    if rng.random() < 0.25:
        scene.move_to("team")
    for change in (*themes, *edits):
        change(scene)
    _keep_valid(scene)
    before, after = (sorted(scene.text(job).splitlines()) for job in (scene.before, scene.after))
    if before == after:  # an edit that changes nothing may still move a line
        image(scene)
    for situation in situations:
        situation(scene)
    features = [change.__name__ for change in (*themes, *edits, *situations)]
    return {
        "id": f"{seed}/{number}",
        "title": f"{scene.type}, {', '.join(features)}, short of {scene.scarce}",
        "features": features,
        "before": None if new in edits else scene.text(scene.before),
        "after": scene.text(scene.after),
        "nodes": scene.nodes,
        "later": scene.later,
        "held": scene.held,
        "scarce": scene.scarce,
        "room": _room(scene),
        "volumes": scene.volumes,
        "preemption": scene.preemption,
        "namespace": scene.namespace,
        "child_runs": scene.child_runs,
        "events": scene.events,
    }
