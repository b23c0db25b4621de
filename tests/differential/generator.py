"""Draws jobs and edits. A route is the fields that lead from the job to one field."""

import copy
import json
import random
from itertools import pairwise

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan_server.jobspec.empties import EMPTY_FIELDS
from meshplan_server.schema import JOB, Kind
from tests import support
from tests.differential import spelling
from tests.differential.vocabulary import BLOCKS, BY_KIND, DRAWN_TOGETHER, MAP_KEYS, VALUES, ZEROS

JOB_TYPES = ("service", "service", "service", "system", "system", "batch", "sysbatch")
_GATEWAY_KINDS = ("ingress", "terminating", "mesh")
_FIELDS_A_THEME = 8


def _routes(block, so_far=()):
    for field in block.fields:
        if field.name == EMPTY_FIELDS:
            continue  # it is reached by writing the block's lists empty
        yield (*so_far, field)
        if field.kind is Kind.BLOCK:
            yield from _routes(field.block, (*so_far, field))


def _themes():
    """Every route, in batches that lie in one block."""
    by_block = {}
    for route in ROUTES:
        by_block.setdefault(route[:-1], []).append(route)
    return [
        routes[start : start + _FIELDS_A_THEME]
        for routes in by_block.values()
        for start in range(0, len(routes), _FIELDS_A_THEME)
    ]


def route_of(text):
    return _BY_TEXT[text]


def text_of(route):
    return ".".join(field.name for field in route)


ROUTES = list(_routes(JOB))
THEMES = _themes()
_BY_TEXT = {text_of(route): route for route in ROUTES}
# What a verdict turns on most, and so is edited more often than its share.
_FAVOURITES = [
    route_of(text)
    for text in """groups groups.count groups.count groups.update.canary groups.update.max_parallel
        update.canary update.max_parallel groups.tasks groups.tasks.config groups.tasks.env meta
        groups.meta groups.tasks.meta groups.services groups.services.connect datacenters
        groups.services.checks.expose groups.networks.ports groups.tasks.templates""".split()  # noqa: SIM905
]


class Generator:
    """Drafts for one form of file and one version of Nomad."""

    def __init__(self, seed, version=""):
        self.rng = random.Random(seed)
        self.form = self.rng.choice(("hcl", "hcl", "json"))
        self._version = version

    def write(self, draft, form=None):
        writer = spelling.as_hcl if (form or self.form) == "hcl" else spelling.as_json
        return writer(draft, self.rng)

    def accepts(self, draft):
        diagnostics = support.parse(self.write(draft), self._version).diagnostics
        return all(diagnostic.severity != SEVERITY_ERROR for diagnostic in diagnostics)

    def job(self, job_id, theme=(), growth=10):
        """A job that meshplan accepts, with the theme's block in it if that can be had."""
        if not all(field.hcl for route in theme for field in route):
            self.form = "json"
        if not all(field.json or field.name == "ports" for route in theme for field in route[:-1]):
            self.form = "hcl"
        for _ in range(12):
            draft = self._plain_job(job_id)
            self._reach(draft, theme[0] if theme else ROUTES[0])
            if self.accepts(draft):
                break
        else:
            draft = self._plain_job(job_id)
        for _ in range(self.rng.randint(0, growth)):
            grown = copy.deepcopy(draft)
            self.change(grown, self.any_route(theme))
            if self.accepts(grown):
                draft = grown
        return draft

    def any_route(self, theme=()):
        return self.rng.choice(self.rng.choice((ROUTES, _FAVOURITES, theme or ROUTES)))

    def edited(self, draft, route):
        """A copy with the route's field changed, and at times others. Some must be refused."""
        rng = self.rng
        for _ in range(4):
            edited = copy.deepcopy(draft)
            if rng.random() < 0.15:
                for _ in range(rng.randint(1, 3)):
                    self.change(edited, self.any_route())
            self.change(edited, route)
            if rng.random() < 0.25 or self.accepts(edited):
                break
        return edited

    def shuffled(self, draft):
        """A copy with one of its lists in another order."""
        edited = copy.deepcopy(draft)
        if lists := [items for items in _lists_in(edited) if len(items) > 1]:
            items = self.rng.choice(lists)
            items.append(items.pop(0))
        return edited

    def change(self, draft, route):
        owner, field = self._reach(draft, route), route[-1]
        was = json.dumps(owner)
        for _ in range(4):
            if field.full_name == "Job.id":
                return  # another ID is another job
            if field.full_name in DRAWN_TOGETHER:
                owner.clear()
                owner.update(self._new_block(route[-2], []))
            elif field.name in owner and self.rng.random() < 0.2:
                del owner[field.name]
            else:
                owner[field.name] = self._another(field, owner.get(field.name))
            if json.dumps(owner) != was:
                break
        if self.rng.random() < 0.9:
            _furnish(draft)

    def _plain_job(self, job_id):
        rng, kind = self.rng, self.rng.choice(JOB_TYPES)
        groups = copy.deepcopy(BLOCKS["Group"][: rng.choice((1, 1, 2))])
        for group in groups:
            group["count"] = 1 if kind == "system" else rng.randint(1, 3)
            if kind in ("service", "system") and rng.random() < 0.3:
                canary = rng.choice((0, 1, 2, 50 if kind == "system" else 3))
                group["update"] = {"max_parallel": rng.randint(1, 3), "canary": canary}
        return {"id": job_id, "type": kind, "datacenters": ["dc1"], "groups": groups}

    def _reach(self, draft, route):
        """The block that holds the route's field, with whatever is missing on the way added."""
        here, added = draft, False
        for field, onward in pairwise(route):
            if field.name not in here or not (field.is_single and not here[field.name]):
                here[field.name], added = self._another(field, None, may_be_empty=False), True
                fresh = True
            else:
                fresh = False
            here = here[field.name]
            if not field.is_single:
                items = list(here.values()) if field.is_map else here
                having = [item for item in items if onward.name in item]
                here = self.rng.choice(having if having and self.rng.random() < 0.8 else items)
            is_role = field.name == "connect" and onward.name in ("sidecar_service", "gateway")
            if fresh and (is_role or (field.name == "gateway" and onward.name in _GATEWAY_KINDS)):
                here.clear()  # the route names the one role that it may have
        if added:
            _furnish(draft)
        return here

    def _another(self, field, old, may_be_empty=True):
        rng = self.rng
        if field.is_single:
            if field.kind is Kind.BLOCK:
                return {} if may_be_empty and rng.random() < 0.2 else self._new_block(field, [])
            if rng.random() < 0.15:
                return ZEROS[field.kind]
            if field.default is not None and field.kind is not Kind.DURATION and rng.random() < 0.2:
                return field.default
            return self._item(field, [])
        if may_be_empty and rng.random() < 0.12:
            return [] if field.is_list else {}
        if field.is_map:
            entries = dict(old or {})
            if entries and rng.random() < 0.25:
                del entries[rng.choice(sorted(entries))]
                return entries
            item = self._item(field, list(entries.values()))
            label = field.kind is Kind.BLOCK and field.block.label
            return entries | {item[label.name] if label else rng.choice(MAP_KEYS): item}
        items, chance = list(old or []), rng.random()
        if len(items) > 1 and chance < 0.3:
            return items[::-1]
        if items and chance < 0.45:
            del items[rng.randrange(len(items))]
        elif items and chance < 0.55:
            items.append(copy.deepcopy(rng.choice(items)))
        else:
            for _ in range(1 if field.name in ("networks", "groups") else rng.randint(1, 2)):
                items.insert(rng.randint(0, len(items)), self._item(field, items))
        return items

    def _item(self, field, siblings):
        if field.kind is Kind.BLOCK:
            return self._new_block(field, siblings)
        kind = BY_KIND[field.kind]
        choices = VALUES.get(field.full_name) or VALUES.get(field.name) or kind
        if field.kind is Kind.STRING and field.is_map:
            choices = [*choices, ""]
        return copy.deepcopy(self.rng.choice(choices))

    def _new_block(self, field, siblings):
        forms = BLOCKS.get(field.full_name) or BLOCKS.get(field.block.name) or [{}]
        name = field.block.identity[0] if field.block.identity else None
        taken = [sibling.get(name) for sibling in siblings]
        unused = [form for form in forms if form.get(name) not in taken]
        return copy.deepcopy(self.rng.choice(unused or forms))


def _lists_in(value):
    if isinstance(value, list):
        yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lists_in(item)


def _furnish(draft):
    """Adds what the job's blocks refer to, as its author would."""
    for group in draft.get("groups", []):
        tasks, own = group.get("tasks", []), group.get("services", [])
        services = own + [service for task in tasks for service in task.get("services", [])]
        if services and not group.get("networks"):
            group["networks"] = [{"ports": [{"label": "http"}, {"label": "admin"}]}]
        if any("sidecar_service" in service.get("connect", {}) for service in own):
            group["networks"][0].setdefault("mode", "bridge")
        for service in own:
            if any(check.get("expose") for check in service.get("checks", [])):
                service.setdefault("connect", {"sidecar_service": {}})
                group["networks"][0].setdefault("mode", "bridge")
                if service.get("port") == "http":
                    service["port"] = "9090"
            if "gateway" in service.get("connect", {}):
                group["networks"][0].setdefault("mode", "bridge")
        overlays = [service.get("connect", {}).get("sidecar_task", {}) for service in own]
        if any(task.get("volume_mounts") for task in tasks + overlays):
            group.setdefault("volumes", {"data": dict(BLOCKS["Volume"][0])})
