"""The ways to write a lookup's path, and the branches that a lookup can stand in."""

from tests.lookups.draft import ADMIN, LEAST, block, variable_rules

PATH = "<path>"  # where a read's text takes its path
_SKIPPED = "skipped"


def write_path(draft, read, path):
    """Puts into the read's text an expression that gives the path, or is meant to."""
    weights = {"literal": 22, "printf": 10, "joined": 2, "from_a_value": 2}
    way = draft.trait(**dict.fromkeys(_WAYS, 1) | weights)
    expression = _WAYS[way](draft, read, path)
    read.text = read.text.replace(PATH, expression)
    if way != "literal":  # A plan that does not work the path out must say that it does not.
        read.names.append(f'task "{draft.task}" looks up')


def _literal(draft, read, path):
    return f'"{path}"'


def _printf(draft, read, path):
    segments = path.split("/")
    sources = {
        draft.name: _job_name(draft, read) if draft.name in segments else "",
        draft.namespace: '(env "NOMAD_NAMESPACE")',
        draft.group: '(env "NOMAD_GROUP_NAME")',
        draft.task: '(env "NOMAD_TASK_NAME")',
    }
    verb = draft.rng.choice(["%s", "%s", "%v"])
    pattern = "/".join(verb if segment in sources else segment for segment in segments)
    arguments = (f" {sources[segment]}" for segment in segments if segment in sources)
    return f'(printf "{pattern}"{"".join(arguments)})'


def _joined(draft, read, path):
    return _around(draft, path, _job_name(draft, read))


def _replaced(draft, read, path):
    pattern = path.replace(draft.name, "Job")
    return f'("{pattern}" | replaceAll "Job" (toLower "{draft.name.upper()}"))'


def _own_env(draft, read, path):
    read.env["LOOKUP"] = path
    return '(env "LOOKUP")'


def _interpolated_env(draft, read, path):
    read.env["LOOKUP"] = path.replace(draft.name, "${NOMAD_META_app}")
    read.blocks.append(block("meta", f'app = "{draft.name}"'))
    return '(env "LOOKUP")'


def _meta(draft, read, path):
    """The job's `meta` has another name, which the task's or a dispatch's takes the place of."""
    draft.job_lines.append(block("meta", 'app = "unset"'))
    if draft.schedule == "parameterized":
        draft.dispatch_meta = {"app": draft.name}
        _make_unknown(draft, read)
    else:
        read.blocks.append(block("meta", f'app = "{draft.name}"'))
    return _around(draft, path, '(env "NOMAD_META_app")')


def _variable(draft, read, path):
    read.text = f'{{{{ $path := "{path}" }}}}{read.text}'
    return "$path"


def _reassigned(draft, read, path):
    """The first path does not exist, and is never read."""
    draft.store("keys", flag := f"moved/{draft.name}", "yes")
    is_known = draft.chance(0.5)
    condition = 'env "RELEASE"' if is_known else f'keyOrDefault "{flag}" ""'
    if not is_known:
        _make_unknown(draft, read)
    first = path.replace(draft.name, f"{draft.name}-before")
    assignment = f'{{{{ if {condition} }}}}{{{{ $path = "{path}" }}}}{{{{ end }}}}'
    read.text = f'{{{{ $path := "{first}" }}}}{assignment}{read.text}'
    return "$path"


def _looped(draft, read, path):
    read.text = f'{{{{ range $app := split "," "{draft.name}" }}}}{read.text}{{{{ end }}}}'
    return _around(draft, path, "$app")


def _from_a_value(draft, read, path):
    draft.store("keys", pointer := f"pointers/{draft.name}", draft.name)
    _make_unknown(draft, read)
    return _around(draft, path, f'(keyOrDefault "{pointer}" "none")')


_WAYS = {
    way.__name__.lstrip("_"): way
    for way in (
        _literal, _printf, _joined, _replaced, _own_env, _interpolated_env, _meta, _variable,
        _reassigned, _looped, _from_a_value,
    )
}  # fmt: skip


def _around(draft, path, job_name):
    head, _, tail = path.partition(draft.name)
    return f'(print "{head}" {job_name} "{tail}")'


def _job_name(draft, read):
    if draft.has_children:
        if draft.chance(0.7):
            return '(env "NOMAD_JOB_PARENT_ID")'
        _make_unknown(draft, read)  # a child's name has the time of its launch
    return '(env "NOMAD_JOB_NAME")'


def _make_unknown(draft, read):
    """No plan can name this read's path, so it is enough to name the task that makes it."""
    read.names.append(f'task "{draft.task}"')
    read.limit_to()


def put_in_a_branch(draft, read):
    """Makes the read depend on a condition, which holds or does not."""
    holds = draft.chance(0.5)
    draft.traits.add("condition_holds" if holds else "condition_fails")
    opening = _condition(draft, read, holds)
    shape = draft.trait(in_then=5, in_else=2, in_a_definition=1)
    body = read.text
    if shape == "in_a_definition":
        call = draft.rng.choice(["template", "executeTemplate"])
        read.text, body = f'{{{{ define "part" }}}}{body}{{{{ end }}}}', f'{{{{ {call} "part" }}}}'
    else:
        read.text = ""
    then, otherwise = (_SKIPPED, body) if shape == "in_else" else (body, _SKIPPED)
    read.text += f"{{{{ {opening} }}}}{then}{{{{ else }}}}{otherwise}{{{{ end }}}}"
    if holds == (shape == "in_else"):
        read.wants = _SKIPPED


def _condition(draft, read, holds):
    flag = f"flags/{draft.name}/on"
    kind = draft.trait(
        if_env=3, if_namespace=1, if_key_exists=3, if_variable_exists=2,
        if_unset_env=1, if_value=2, if_node=1, if_index=1, if_listed=1,
    )  # fmt: skip
    if kind == "if_env":
        read.env["STAGE"] = "live" if holds else "trial"
        return 'if eq (env "STAGE") "live"'
    if kind == "if_unset_env":  # the task would also see a variable of the client's environment
        read.limit_to()
        return 'if not (env "EXTRAS")' if holds else 'if env "EXTRAS"'
    if kind == "if_namespace":
        unwanted = draft.other_namespace if holds else draft.namespace
        return f'if ne (env "NOMAD_NAMESPACE") "{unwanted}"'
    if kind == "if_variable_exists":
        path = f"flags/{draft.name}"
        draft.add_job_policy(variable_rules(draft.namespace, {path: ["read"]}))
        if holds:
            draft.store("variables", f"{path}@{draft.namespace}", {"on": draft.value()})
        read.limit_to(ADMIN, LEAST)
        return f'if nomadVarExists "{path}"'
    if kind == "if_key_exists":
        if holds:
            draft.store("keys", flag, draft.value())
        read.limit_to(ADMIN, LEAST)
        return f'if keyExists "{flag}"'
    read.limit_to()
    if kind == "if_node":
        return f'if eq (env "meta.rack") "{"r1" if holds else "r2"}"'
    if kind == "if_index":
        return f'if eq (env "NOMAD_ALLOC_INDEX") "{0 if holds else 1}"'
    if kind == "if_value":
        draft.store("keys", flag, "yes" if holds else "no")
        return f'if eq (key "{flag}") "yes"'
    if holds:
        draft.store("keys", flag, draft.value())
    return f'range ls "flags/{draft.name}"'
