"""A case that is being drawn: a job's names, its reads, and the data that the lab must hold."""

import itertools
import json
from dataclasses import dataclass, field
from textwrap import indent

ADMIN, LEAST, BLIND = "admin", "least", "blind"
VALUE = "never-shown"  # every stored value starts with this
NAMESPACES = ("default", "staging")
_SCHEDULES = {
    "service": "",
    "system": 'type = "system"',
    "batch": 'type = "batch"',
    "periodic": 'type = "batch"\nperiodic { crons = ["0 0 29 2 *"] }',
    "parameterized": 'type = "batch"\nparameterized { meta_optional = ["app"] }',
}


@dataclass
class Read:
    """One line of a template, with what it needs of the job around it."""

    text: str
    wants: str  # what its author expects the line to become
    names: list[str]  # a plan that speaks of this read has one of these
    # The tokens that can tell for certain that it finds nothing or is refused, and those that can
    # tell that it gives the wrong text or fails on what it found.
    absence_known_to: set[str] = field(default_factory=lambda: {ADMIN, LEAST})
    content_known_to: set[str] = field(default_factory=lambda: {ADMIN, LEAST})
    blocks: list[str] = field(default_factory=list)  # of the task
    env: dict[str, str] = field(default_factory=dict)
    group_blocks: list[str] = field(default_factory=list)
    may_be_empty: bool = False  # its author expects that too
    is_in_a_block: bool = False  # a `secret` block makes it, whatever the template does

    def limit_to(self, *tokens):
        self.absence_known_to &= set(tokens)
        self.content_known_to &= set(tokens)


def block(header, *lines):
    body = "\n".join(line for line in lines if line)
    return f"{header} {{\n{indent(body, '  ')}\n}}" if body else f"{header} {{}}"


def task(name, command, *lines):
    """A task that runs a shell command. It keeps no logs, which saves the client a process."""
    config = block("config", 'command = "/bin/sh"', f"args = {json.dumps(['-c', command])}")
    return block(
        f'task "{name}"', 'driver = "raw_exec"', config, "logs { disabled = true }", *lines
    )


def variable_rules(namespace, rules, *lines):
    """A Nomad policy, from a dict of paths and their capabilities, and further lines."""
    paths = (
        block(f'path "{path}"', f"capabilities = {json.dumps(capabilities)}")
        for path, capabilities in rules.items()
    )
    return block(f'namespace "{namespace}"', *lines, block("variables", *paths))


class Draft:
    """Every path and policy of a case has its job's name, so that cases can share one lab."""

    def __init__(self, rng, name):
        self.rng, self.name = rng, name
        self.namespace = self.pick(default=3, staging=1)
        self.group = rng.choice(["web", "front", "main"])
        self.task = rng.choice(["server", "app", "worker"])
        self.schedule = self.pick(service=12, system=1, batch=1, periodic=2, parameterized=1)
        self.is_strict = self.chance(0.2)  # error_on_missing_key
        self._is_env, self._has_brackets = self.chance(0.25), self.chance(0.1)
        self.data = {"vault": []}
        self.job_lines, self.dispatch_meta = [], {}
        self.traits = {self.schedule}

    @property
    def has_children(self):
        return self.schedule in ("periodic", "parameterized")

    @property
    def other_namespace(self):
        return next(name for name in NAMESPACES if name != self.namespace)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, **weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def trait(self, **weights):
        """Picks a name, and notes it as something that the case has."""
        self.traits.add(name := self.pick(**weights))
        return name

    def value(self):
        return f"{VALUE}-{self.rng.randrange(10**6)}"

    def store(self, part, name, content):
        self.data.setdefault(part, {})[name] = content

    def add_job_policy(self, rules, **scope):
        """Attaches a Nomad policy to the job; `scope` narrows it, as in Group="web"."""
        name = f"{self.name}-{len(self.data.get('job_policies', ()))}"
        attached = {"Namespace": self.namespace, "JobID": self.name, **scope}
        self.store("job_policies", name, {"Rules": rules, "JobACL": attached})

    def job_text(self, reads, release=1, priority=50):
        """A new `release` replaces the allocation, and a new `priority` updates it in place."""
        lines = "\n".join(f"R{number}={read.text}" for number, read in enumerate(reads))
        settings = ['destination = "local/out"']
        if self._has_brackets:
            lines = lines.replace("{{", "[[").replace("}}", "]]")
            settings += ['left_delimiter = "[["', 'right_delimiter = "]]"']
        if self.is_strict:
            settings.append("error_on_missing_key = true")
        if self._is_env:
            settings.append("env = true")
        env = {"RELEASE": str(release)} | {k: v for read in reads for k, v in read.env.items()}
        reader = task(
            self.task,
            "exec sleep 3600",
            block("env", *(f'{name} = "{text}"' for name, text in env.items())),
            *(one for read in reads for one in read.blocks),
            block("template", *settings, f"data = <<-EOT\n{lines}\nEOT"),
        )
        group = block(
            f'group "{self.group}"', *(one for read in reads for one in read.group_blocks), reader
        )
        return block(
            f'job "{self.name}"',
            f'namespace = "{self.namespace}"',
            f"priority = {priority}",
            _SCHEDULES[self.schedule],
            *self.job_lines,
            group,
        )


def right_texts(reads):
    """Each text of the template that its author would call right."""
    choices = ([read.wants, ""] if read.may_be_empty else [read.wants] for read in reads)
    return [
        "".join(f"R{number}={line}\n" for number, line in enumerate(lines))
        for lines in itertools.product(*choices)
    ]
