"""Every rule, by its subject, in the order in which findings of one severity are given."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from meshplan.v1.plan_pb2 import Explanation
from meshplan_server.callers.graph import Mesh
from meshplan_server.findings import (
    addresses,
    calls,
    consul,
    cuts,
    data,
    drivers,
    inputs,
    known_bugs,
    mesh,
    needless,
    nomad_checks,
    not_in_effect,
    old_ports,
    repository,
    rollout,
    settings,
    templates,
    terraform,
    unsettled,
    upgrades,
    upstreams,
    variables,
)
from meshplan_server.findings.rules import Rule
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.terraform import Apply
from meshplan_server.startup.group import GroupStartup

if TYPE_CHECKING:
    from meshplan_server.findings.placement import Replayed
    from meshplan_server.findings.together import Rollout

# About how one group of one job is written. They run for `validate` too.
JOB_RULES: tuple[Rule[GroupStartup], ...] = (
    drivers.invalid_driver_config,
    drivers.driver_refuses_task,
    drivers.docker_conflict,
    drivers.command_in_secrets,
    variables.unknown_variable_reference,
    variables.unknown_upstream_variable,
    variables.invalid_interpolation,
    variables.unexpanded_variable,
    templates.invalid_template,
    templates.invalid_env_template,
    templates.unusable_template_path,
    templates.template_read_fails,
    templates.template_renders_wrongly,
    templates.vault_token_expires,
    templates.template_needs_permission,
    templates.template_not_checked,
    templates.unknown_signal,
    addresses.network_setup_fails,
    addresses.service_cannot_register,
    consul.consul_refuses_service,
    consul.duplicate_check,
    addresses.check_cannot_pass,
    addresses.wrong_service_port,
    addresses.ingress_listener_unmapped,
    settings.ignored_setting,
    settings.kill_timeout_capped,
    settings.cron_every_second,
    nomad_checks.shadowed_nomad_check,
)

# About what an update does to one group.
UPDATE_RULES: tuple[Rule[GroupAnalysis], ...] = (
    consul.never_reaches_consul,
    consul.expose_vanished,
    consul.config_entry_left_behind,
    known_bugs.known_nomad_bug,
    needless.needless_replacement,
    needless.line_endings_replace,
    needless.replaced_at_every_submission,
    rollout.unknown_verdict,
    rollout.group_renamed,
    rollout.service_gap,
    rollout.rollout_stalls,
    rollout.autoscaled_count_reset,
    rollout.finished_work_runs_again,
    unsettled.node_loses_system_allocation,
    unsettled.failed_allocation_stays,
    unsettled.deployment_blocks_rollout,
    unsettled.only_canaries_start,
    not_in_effect.stale_task_setting,
    not_in_effect.task_never_starts,
    not_in_effect.stale_allocation_setup,
    not_in_effect.stale_environment,
    not_in_effect.consul_not_updated,
    not_in_effect.stale_envoy_bootstrap,
    not_in_effect.proxy_identity_lost,
    not_in_effect.stale_native_setup,
    not_in_effect.stale_check_restart,
    old_ports.old_upstream_port,
    upstreams.stale_upstream_address,
    upstreams.missing_upstream_variable,
    upstreams.leftover_upstream_variable,
    templates.template_restarts_all,
    consul.ingress_protocol_changes,
    data.sticky_data_lost,
    data.single_writer_volume,
    settings.ignored_in_rollout,
    nomad_checks.stale_nomad_check,
    nomad_checks.check_restart_disarmed,
    nomad_checks.nomad_catalog_not_updated,
    upgrades.clients_must_report_cni,
    upgrades.consul_identity_lost,
    upgrades.system_count_zero,
)

# Those of them that report what an update in place leaves without effect.
STALE_RULES = tuple(rule for rule in UPDATE_RULES if inputs.versions in rule.inputs)

# About what jobs, and the groups of one job, do to each other.
MESH_RULES: tuple[Rule[Mesh], ...] = (
    cuts.upstream_cut,
    cuts.lookup_cut,
    calls.unanswered_call,
    calls.upstream_denied,
    calls.service_edit_restarts_task,
    mesh.gateway_entry_conflict,
    mesh.no_safe_order,
    mesh.submission_order,
    mesh.replaced_service_has_callers,
    repository.job_left_running,
)

# About what Terraform does to one job, beyond submitting it.
TERRAFORM_RULES: tuple[Rule[Apply], ...] = (
    terraform.terraform_stops_job,
    terraform.terraform_recreates_job,
    terraform.terraform_keeps_job,
    terraform.unknown_until_apply,
)
# The one warning of an audit that no rule gives, since it is about no job.
SHARED_CONSUL_AGENT = "shared-consul-agent"


def placement_rules() -> tuple[Rule[Replayed], ...]:
    """About one job on its cluster. They bring the replay, so a plan with no cluster skips this."""
    from meshplan_server.findings import placement

    return (
        placement.not_in_cluster,
        placement.rollout_blocks,
        placement.node_cannot_start_task,
        placement.fewer_nodes,
        placement.rollout_may_block,
        placement.preempts_other_jobs,
    )


def shared_room_rules() -> tuple[Rule[Sequence[Rollout]], ...]:
    """About several jobs on one cluster. They bring the replay too."""
    from meshplan_server.findings import together

    return (together.no_room_together,)


def all_rules() -> Iterator[Rule[Any]]:
    yield from JOB_RULES
    yield from UPDATE_RULES
    yield from placement_rules()
    yield from MESH_RULES
    yield from TERRAFORM_RULES
    yield from shared_room_rules()


def all_codes() -> list[str]:
    """The codes whose severity a gate may raise."""
    return [*(rule.code for rule in all_rules()), SHARED_CONSUL_AGENT]


def explanation(rule: Rule[Any]) -> Explanation:
    summary, _, details = inspect.cleandoc(rule.check.__doc__ or "").partition("\n\n")
    return Explanation(code=rule.code, severities=rule.severities, summary=summary, details=details)


def explanations() -> dict[str, Explanation]:
    return {rule.code: explanation(rule) for rule in sorted(all_rules(), key=lambda r: r.code)}
