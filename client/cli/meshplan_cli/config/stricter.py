"""Holds a change to the stricter of the two sides' settings, so that it cannot loosen its gate."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.input_pb2 import Masking
from meshplan_cli import config
from meshplan_cli.config import Config
from meshplan_cli.disk import Disks
from meshplan_server.api.reading import is_key_pattern
from meshplan_server.api.wording import SETTINGS_CHANGED, quote

if TYPE_CHECKING:
    from meshplan_cli.repository.comparison import Base


def of_both_sides(
    args: argparse.Namespace, new: Config, old: Config
) -> tuple[Config, list[Assumption]]:
    """The new settings with the old side's gate and masking, and what the plan says about that."""
    settings, said = _with_masking_of(args, new, old)
    if old.fail_on != new.fail_on and not args.fail_on:
        settings = replace(settings, former_fail_on=old.fail_on)
        gates = f"fail_on changes from {quote(old.fail_on)} to {quote(new.fail_on)}"
        said.append(_note(f"{gates}, so this run fails if either would"))
    if added := [one.code for one in new.suppressions if one not in old.suppressions]:
        said.append(_note(f"the change adds a suppression of {', '.join(dict.fromkeys(added))}"))
    return settings, said


def named_base(args: argparse.Namespace, new: Config, start: str, disks: Disks) -> "Base | None":
    """The revision of --settings-against, if it is given. `start` is as for `config.load`."""
    if args.settings_against is None:
        return None
    from meshplan_cli.repository.against import base_revision

    return base_revision(args, new, start, disks)


def of_base_or_head(
    args: argparse.Namespace, new: Config, base: "Base | None", start: str, disks: Disks
) -> tuple[Config, list[Assumption]]:
    """As `of_both_sides`, with the base's settings. With no base, only HEAD's masking is added."""
    if base:
        return of_both_sides(args, new, base.config)
    places = [args.config] if args.config else config.places(start)
    at_head = config.first_of(places, lambda place: disks.for_files(place).committed(place))
    return _with_masking_of(args, new, at_head or new)


def still_planned(paths: Iterable[str]) -> Iterator[Assumption]:
    """What the plan says of the jobs that only the old settings select."""
    for path in sorted(paths):
        cause = f"the change both edits {display_name(path)} and leaves it out"
        yield _note(f"{cause}, so it is planned once more, with the old settings")


def _note(message: str) -> Assumption:
    return Assumption(code=SETTINGS_CHANGED, message=f"{config.FILE_NAME}: {message}")


def _with_masking_of(
    args: argparse.Namespace, new: Config, old: Config
) -> tuple[Config, list[Assumption]]:
    if args.show_secrets or not (keys := list(_masking_keys_that_differ(new, old))):
        return new, []
    masking = Masking()
    masking.CopyFrom(new.masking)
    masking.all_env_and_templates |= old.masking.all_env_and_templates
    # A pattern that does not compile must not fail the change that mends it.
    dropped = [one for one in old.masking.key_patterns if one not in masking.key_patterns]
    masking.key_patterns.extend(filter(is_key_pattern, dropped))
    public_vars = [name for name in new.public_vars if name in old.public_vars]
    said = f"the change edits {' and '.join(keys)}, so what either side masks is masked here"
    return replace(new, masking=masking, public_vars=public_vars), [_note(said)]


def _masking_keys_that_differ(new: Config, old: Config) -> Iterator[str]:
    if new.masking.all_env_and_templates != old.masking.all_env_and_templates:
        yield "mask_all"
    if set(new.masking.key_patterns) != set(old.masking.key_patterns):
        yield "key_patterns"
    if set(new.public_vars) != set(old.public_vars):
        yield "public_vars"
