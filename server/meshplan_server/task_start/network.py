"""Why a client cannot set up a group's network, although the server took the job."""

from collections.abc import Iterator

from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.declared import Fault

# They share a network that Nomad makes, and only one that Docker makes can have a hostname.
_DRIVERS_WITHOUT_HOSTNAME = ("exec", "raw_exec", "java", "qemu")


def network_faults(side: GroupVersion) -> Iterator[Fault]:
    if not side.group.networks:
        return
    network, at = side.group.networks[0], side.at.child("networks", 0)
    if network.mode == "none" and side.target.has(Trait.NETWORK_MODE_NONE_FAILS):
        cause = f'a client of Nomad {side.target.version} fails to set up mode "none"'
        fix = 'remove the network block; a docker task can set network_mode = "none" instead'
        yield Fault(at.child("mode"), cause, fix)
    if not network.hostname:
        return
    if network.mode in ("", "host"):
        cause = 'its network has a "hostname", which needs a bridge or CNI network'
        fix = 'remove it; a docker task can set "hostname" in its config instead'
        yield Fault(at.child("hostname"), cause, fix)
    elif task := next((t for t in side.group.tasks if t.driver in _DRIVERS_WITHOUT_HOSTNAME), None):
        cause = (
            f'its network has a "hostname", which the {task.driver} driver of task '
            f"{quote(task.name)} does not support"
        )
        yield Fault(at.child("hostname"), cause, 'remove "hostname"')
