"""Nomad's own bugs that a job edit can set off, each with the releases that have it.

Every row is confirmed by the commit that fixed it. Releases are written as in `versions.py`.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE
from meshplan_server.findings import bug_triggers as when
from meshplan_server.findings import hazards
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import Version
from meshplan_server.plan.analysis import GroupAnalysis


class Bug(NamedTuple):
    issue: int
    releases: str
    trigger: Callable[[GroupAnalysis], At | None]
    outcome: str
    # Empty: replacing the allocations cures it. A function words it for the group.
    workaround: str | Callable[[GroupAnalysis], Fix] = ""
    enterprise_backports: str = ""  # releases in which only Enterprise has the fix


def _own_job(group: GroupAnalysis) -> Fix:
    if obstacle := hazards.against_a_second(group.update.side):
        return Fix(f"accept the replacement; moving the group to another job is unsafe: {obstacle}")
    return Fix("move the group into a job of its own")


def _into_a_task(group: GroupAnalysis) -> Fix:
    if any(service.HasField("connect") for service in group.update.side.group.services):
        return Fix("move the check to a service of its task; a Connect service cannot move")
    return Fix("move the service into its task")


def _cure(bug: Bug, group: GroupAnalysis) -> Fix:
    if callable(bug.workaround):
        return bug.workaround(group)
    return Fix(bug.workaround) if bug.workaround else refreshing.refresh(group, ACTION_REPLACE)


_LEFT_IN_PLACE = "Nomad will update in place instead of replacing, and "
BUGS = (
    Bug(8754, "-1.0.8 1.1.0-1.1.2", when.upstreams_change, "Consul will keep the old upstreams"),
    Bug(6459, "-1.0.0", when.only_connect_replaces, _LEFT_IN_PLACE + "the proxy will not change"),
    Bug(
        10077,
        "1.0.0-1.0.4",
        when.gateway_or_native_stays,
        "Nomad will replace this group too, because it has a Connect service with no sidecar",
        _own_job,
    ),
    Bug(
        9360,
        "-1.0.2",
        when.system_job_loses_a_service,
        "the removed service will stay in Consul, even after the job stops",
        refreshing.replace_now,
    ),
    Bug(
        15871,
        "-1.3.10 1.4.0-1.4.5",
        when.expose_goes_through_json,
        "the expose block is lost if the job is started or submitted from the server's JSON",
        "submit the job from its HCL file, not from the web interface",
    ),
    Bug(
        9735,
        "-1.0.4",
        when.ports_are_updated_in_place,
        "the allocations will lose the record of their group's ports",
    ),
    Bug(
        9707,
        "-1.0.2",
        when.task_gains_first_service,
        "the task's first service will not be registered",
    ),
    Bug(
        9937,
        "-1.0.4",
        when.only_port_mapping_replaces,
        _LEFT_IN_PLACE + "the old port mapping will stay",
    ),
    Bug(
        10403,
        "-1.0.6",
        when.task_gains_first_script_check,
        "the task's first script check will never run",
    ),
    Bug(
        10764,
        "-1.0.8 1.1.0-1.1.2",
        when.group_check_threshold_is_set,
        "the thresholds of a group service's check are dropped",
        _into_a_task,
    ),
    Bug(
        10864,
        "-1.0.9 1.1.0-1.1.3",
        when.datacenter_is_left,
        "the allocations will stay in the datacenter that the job leaves",
    ),
    Bug(
        12774,
        "-1.1.13 1.2.0-1.2.7",
        when.only_csi_plugin_replaces,
        _LEFT_IN_PLACE + "the plugin will keep its old settings",
    ),
    Bug(
        13008,
        "-1.1.15 1.2.0-1.2.9 1.3.0-1.3.2",
        when.only_volumes_replace,
        _LEFT_IN_PLACE + "the mounts will not change",
    ),
    Bug(
        23764, "1.8.2-1.8.3", when.only_cni_changes, _LEFT_IN_PLACE + "the network will not change"
    ),
    Bug(
        16815,
        "1.0.0-1.3.14 1.4.0-1.4.9 1.5.0-1.5.4",
        when.default_sidecar_is_updated_in_place,
        "after this update in place, the sidecar's next restart will fail",
    ),
    Bug(
        25373,
        "1.6.3-1.10.0",
        when.nomad_check_with_variables_is_updated,
        "the variables in a Nomad service's checks will no longer be filled in",
        enterprise_backports="1.8.12-1.9.0 1.9.8-1.10.0",
    ),
    Bug(
        10099,
        "-1.1.0",
        when.exposed_check_has_no_port,
        "Nomad will replace this group at every submission, for the exposed check's random port",
        "give the check a port of its own",
    ),
    Bug(
        16362,
        "1.5.0-1.5.1",
        when.system_job_has_wildcard,
        "Nomad will replace this group instead of updating it, because of the wildcard datacenter",
        "list the datacenters by name",
    ),
    Bug(
        25070,
        "-1.10.0",
        when.only_preferences_replace,
        "this affinity or spread edit replaces the group, where later releases update in place",
        "make the edit together with one that needs a replacement",
    ),
    Bug(
        10872,
        "-1.1.3",
        when.sidecar_is_deregistered,
        "the service is removed before its sidecar, so Consul will log errors",
        "ignore those errors",
    ),
    Bug(
        16616,
        "1.3.12-1.3.14 1.4.7-1.4.9 1.5.2-1.5.6",
        when.group_services_stop,
        "an allocation that has ever been restarted will leave its services in Consul",
        "run `meshplan audit` afterwards",
    ),
    Bug(
        16402,
        "1.4.5-1.4.6 1.5.0-1.5.1",
        when.deployment_has_variable_names,
        "the deployment will not become healthy, because a service or check name has a variable",
        'set health_check = "task_states" in the update block',
    ),
    Bug(
        22228,
        "1.7.3-1.8.1",
        when.config_entry_has_partition,
        "the config entry will be written to the server's Consul partition, not the group's",
        "write the entry to the right partition with `consul config write`",
        enterprise_backports="1.7.9-1.8.0",
    ),
    Bug(
        27453,
        "-1.11.2",
        when.group_script_check_reads_task_variable,
        "the script check will report to another ID than it is registered with, and stay critical",
        _into_a_task,
        enterprise_backports="1.8.20-1.9.0 1.10.8-1.11.0",
    ),
    Bug(
        28212,
        "1.11.0-2.0.5",
        when.secret_in_tags_or_check,
        "${secret...} is not filled in within tags, or a check's headers and arguments",
        "set it in the task's env, and refer to that variable",
        enterprise_backports="1.11.9-2.0.0",
    ),
)


@functools.lru_cache(maxsize=64)
def _bugs_of(version: Version, enterprise: bool) -> list[tuple[Bug, str]]:
    """Each with the first later release that is free of it."""
    return [
        (bug, next(r for r in bug.releases.split() if version.within(r)).partition("-")[2])
        for bug in BUGS
        if version.within(bug.releases)
        and not (enterprise and version.within(bug.enterprise_backports))
    ]


@rule("known-nomad-bug", SEVERITY_WARNING)
def known_nomad_bug(group: GroupAnalysis) -> Iterator[Concern]:
    """The update sets off a bug of the target's Nomad version.

    The finding names the issue or pull request in hashicorp/nomad, what will happen, and the first
    release that fixes it. On a fixed version nothing is said.
    """
    target = group.job.target
    for bug, fixed_in in _bugs_of(target.version, target.enterprise):
        if at := bug.trigger(group):
            cure = _cure(bug, group)
            detail = f"this is Nomad issue {bug.issue}, first fixed in {fixed_in}"
            yield Concern(at, bug.outcome, cure.after(refreshing.UNLESS_UPGRADING), [detail])
