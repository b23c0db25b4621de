"""Builds a case's cluster on a real server."""

from tests.lab.host_volumes import with_volumes
from tests.lab.nodes import custom_node
from tests.lab.nomad_lab import require_placed
from tests.lab.playing import play
from tests.placements.events import Events
from tests.placements.neighbours import fill
from tests.placements.scene import JOB


def build(lab, empty, case):
    """Starts from the saved state `empty`. Raises NomadError if the old version does not fit."""
    volumes = [one for fields in case["nodes"] for one in fields.get("dynamic_volumes", ())]
    lab.restore(with_volumes(empty, volumes))
    job = {"ID": JOB, "Namespace": case["namespace"]}
    lab.add_namespace(case["namespace"])
    nodes = [custom_node(n, lab.version, **fields) for n, fields in enumerate(case["nodes"])]
    for node in nodes:
        lab.put_node(node)
    for volume in case["volumes"]:
        lab.add_csi_volume(volume["id"], volume["mode"], case["namespace"])
    if case["before"]:
        lab.run(before := lab.parse(case["before"]))
        if case["child_runs"]:
            require_placed(lab.launch_child(before))
    holders = fill(lab, case, nodes)
    for number, (fields, later) in enumerate(zip(case["nodes"], case["later"], strict=True)):
        if changed := {name: value for name, value in later.items() if name != "eligible"}:
            lab.put_node(custom_node(number, lab.version, **(fields | changed)))
        if not later.get("eligible", True):
            lab.set_eligible(nodes[number]["ID"], False)
    if case["preemption"]:
        lab.configure_scheduler(case["preemption"])
    play(lab, job)
    Events(lab, case, job, holders).act()
