"""Every rule, in the order in which findings of one severity are given."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from meshplan.v1.plan_pb2 import Explanation
from meshplan_server.findings import (
    addresses,
    consul,
    data,
    drivers,
    known_bugs,
    needless,
    nomad_checks,
    not_in_effect,
    old_ports,
    rollout,
    settings,
    templates,
    unsettled,
    upgrades,
    upstreams,
    variables,
)
from meshplan_server.findings.rules import Concern, Rule
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.startup.group import GroupStartup

if TYPE_CHECKING:
    from meshplan_server.findings.mesh_words import MeshCheck
    from meshplan_server.findings.placement import Replayed

# About how one group of one job is written. They run for `validate` too.
JOB_RULES: tuple[Rule[Callable[[GroupStartup], Iterator[Concern]]], ...] = (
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
UPDATE_RULES: tuple[Rule[Callable[[GroupAnalysis], Iterator[Concern]]], ...] = (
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


def mesh_rules() -> tuple[Rule[MeshCheck], ...]:
    """About what jobs do to each other. A plan of one job does not load them."""
    from meshplan_server.findings import mesh, repository

    return (*mesh.RULES, *repository.RULES)


def placement_rules() -> tuple[Rule[Callable[[Replayed], Iterator[Concern]]], ...]:
    """About a job on its cluster. A plan with no nodes given does not load them."""
    from meshplan_server.findings import placement

    return placement.RULES


def all_rules() -> Iterator[Rule[Any]]:
    yield from JOB_RULES
    yield from UPDATE_RULES
    yield from placement_rules()
    yield from mesh_rules()
    from meshplan_server.findings import terraform, together

    yield from terraform.RULES
    yield from together.RULES


def explanation(rule: Rule[Any]) -> Explanation:
    import inspect

    summary, _, details = inspect.cleandoc(rule.check.__doc__).partition("\n\n")
    return Explanation(code=rule.code, severities=rule.severities, summary=summary, details=details)


def explanations() -> dict[str, Explanation]:
    return {rule.code: explanation(rule) for rule in sorted(all_rules(), key=lambda r: r.code)}
