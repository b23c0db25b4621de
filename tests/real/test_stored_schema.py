"""Every field of the JSON that a real Nomad stores is in the schema, and in what it prints."""

import json
import subprocess

from meshplan_server.schema import JOB, Kind
from meshplan_server.schema.table import all_blocks
from tests.differential import stored
from tests.differential.generator import ROUTES, Generator
from tests.differential.trial import Site
from tests.lab import tools
from tests.support import plan

# The community edition stores no job that has one of these.
_ENTERPRISE = {"MultiregionRegion", "Schedule", "ScheduleCron"}


def _blocks_in(block, members):
    yield block.name
    for key, value in members.items():
        field = block.by_name["ports"] if key == "DynamicPorts" else block.by_json.get(key.lower())
        if field and field.kind is Kind.BLOCK and value is not None:
            items = [value] if field.is_single else value.values() if field.is_map else value
            for item in filter(lambda item: item is not None, items):
                yield from _blocks_in(field.block, item)


def _actions_from_inspected(site, real):
    flags = (f"-address={site.address}", f"-namespace={real['Namespace']}")
    printed = subprocess.check_output(
        [site.binary, "job", "inspect", *flags, real["ID"]], text=True
    )
    return _actions(printed, real)


def _actions(current, real):
    return [group.action for group in plan(current, json.dumps(real)).groups]


def test_every_block_that_nomad_stores_has_only_known_fields():
    seen, unknown = set(), set()
    with Site(tools.NOMAD, consul_identities=True) as site:
        for number, route in enumerate(route for route in ROUTES if route[-1].kind is Kind.BLOCK):
            generator = Generator(number)
            inside = (*route, route[-1].block.unrecognized)
            job = site.submission(generator.write(generator.job(f"j{number}", [inside], growth=0)))
            site.register(job)
            real = site.job(job)
            if not seen.issuperset(_blocks_in(JOB, real)):
                assert _actions_from_inspected(site, real) == _actions(json.dumps(real), real)
            seen.update(_blocks_in(JOB, real))
            unknown.update(stored.differences(real, real))
    assert not unknown
    assert {block.name for block in all_blocks()} - seen == _ENTERPRISE
