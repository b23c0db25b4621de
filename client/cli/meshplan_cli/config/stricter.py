"""Holds a change to the stricter of the two sides' settings, so that it cannot loosen its gate."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.input_pb2 import Masking
from meshplan_cli import config
from meshplan_cli.config import Config
from meshplan_cli.inputs import JobLoader
from meshplan_server.api.reading import is_key_pattern
from meshplan_server.base.text import quote
from meshplan_server.render.diagnostics import SETTINGS_CHANGED


def apply(
    args: argparse.Namespace,
    loader: JobLoader,
    start: str = ".",
    *,
    former: Config | None = None,
    is_live: bool = False,
) -> list[Assumption]:
    """Makes the loader's settings as strict as those from before the change.

    Those are `former`, or else those of --settings-against. A live plan with neither still masks
    what HEAD's meshplan.toml masks. `start` is as for `config.load`. Returns what the plan says
    about the settings that the change edits.
    """
    settings, disks = loader.config, loader.disks
    if not former and args.settings_against is not None:
        from meshplan_cli.repository.against import base_revision

        former = base_revision(args, settings, start, disks).config
    gate_notes: list[str] = []
    if former:
        settings, gate_notes = _with_gate_of(args, settings, former)
    elif is_live:
        places = [args.config] if args.config else config.places(start)
        former = config.first_of(places, lambda place: disks.for_files(place).committed(place))
    loader.config, masking_notes = _with_masking_of(args, settings, former or settings)
    return list(map(_note, masking_notes + gate_notes))


def still_planned(paths: Iterable[str]) -> Iterator[Assumption]:
    """What the plan says of the jobs that only the old settings select."""
    for path in sorted(paths):
        cause = f"the change both edits {display_name(path)} and leaves it out"
        yield _note(f"{cause}, so it is planned once more, with the old settings")


def _note(message: str) -> Assumption:
    return Assumption(code=SETTINGS_CHANGED, message=f"{config.FILE_NAME}: {message}")


def _with_gate_of(args: argparse.Namespace, new: Config, old: Config) -> tuple[Config, list[str]]:
    settings, notes = replace(new, strict=new.strict or old.strict), []
    if old.fail_on != new.fail_on and not args.fail_on:
        settings.former_fail_on = old.fail_on
        gates = f"fail_on changes from {quote(old.fail_on)} to {quote(new.fail_on)}"
        notes.append(f"{gates}, so this run fails if either would")
    if old.strict and not new.strict and not args.strict:
        notes.append("the change turns strict off, so this run is still strict")
    lowered = {
        code: severity
        for code, severity in old.severities.items()
        if severity > new.severities.get(code, 0)
    }
    if lowered:
        settings.severities = {**new.severities, **lowered}
        notes.append(
            f"the change lowers the severity of {', '.join(lowered)}, so the old one counts"
        )
    if added := [one.code for one in new.suppressions if one not in old.suppressions]:
        notes.append(f"the change adds a suppression of {', '.join(dict.fromkeys(added))}")
    return settings, notes


def _with_masking_of(
    args: argparse.Namespace, new: Config, old: Config
) -> tuple[Config, list[str]]:
    if args.show_secrets or not (keys := list(_masking_keys_that_differ(new, old))):
        return new, []
    masking = Masking()
    masking.CopyFrom(new.masking)
    masking.all_env_and_templates |= old.masking.all_env_and_templates
    # A pattern that does not compile must not fail the change that mends it.
    dropped = [one for one in old.masking.key_patterns if one not in masking.key_patterns]
    masking.key_patterns.extend(filter(is_key_pattern, dropped))
    public_vars = [name for name in new.public_vars if name in old.public_vars]
    note = f"the change edits {' and '.join(keys)}, so what either side masks is masked here"
    return replace(new, masking=masking, public_vars=public_vars), [note]


def _masking_keys_that_differ(new: Config, old: Config) -> Iterator[str]:
    if new.masking.all_env_and_templates != old.masking.all_env_and_templates:
        yield "mask_all"
    if set(new.masking.key_patterns) != set(old.masking.key_patterns):
        yield "key_patterns"
    if set(new.public_vars) != set(old.public_vars):
        yield "public_vars"
