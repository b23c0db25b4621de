"""The ways to write a lookup's path, and the branches that a lookup can stand in."""

from tests.lookups.draft import ADMIN, LEAST, variable_rules

PATH = "<path>"  # where a read's text takes its path
_SKIPPED = "skipped"


def write_path(draft, read, path):
    """Puts into the read's text an expression that gives the path, or is meant to."""
    way = draft.trait(literal=12, printf=5, joined=1, own_env=1, variable=1, from_a_value=1)
    if draft.name not in path:
        way = "literal"
    head, _, tail = path.partition(draft.name)
    job = '(env "NOMAD_JOB_NAME")'
    if draft.has_children and way in ("printf", "joined"):
        if draft.chance(0.7):
            job = '(env "NOMAD_JOB_PARENT_ID")'
        else:  # A child's name has the time of its launch.
            _make_unknown(draft, read)
    if way == "literal":
        expression = f'"{path}"'
    elif way == "printf":
        expression = _printf(draft, path, job)
    elif way == "joined":
        expression = f'(print "{head}" {job} "{tail}")'
    elif way == "own_env":
        read.env["LOOKUP"] = path
        expression = '(env "LOOKUP")'
    elif way == "variable":
        read.text = f'{{{{ $path := "{path}" }}}}{read.text}'
        expression = "$path"
    else:
        draft.store("keys", f"pointers/{draft.name}", draft.name)
        expression = f'(print "{head}" (keyOrDefault "pointers/{draft.name}" "none") "{tail}")'
        _make_unknown(draft, read)
    read.text = read.text.replace(PATH, expression)


def _make_unknown(draft, read):
    """No plan can name this read's path, so it is enough to name the task that makes it."""
    read.names.append(f'task "{draft.task}"')
    read.limit_to()


def _printf(draft, path, job):
    sources = {
        draft.name: job,
        draft.namespace: '(env "NOMAD_NAMESPACE")',
        draft.group: '(env "NOMAD_GROUP_NAME")',
        draft.task: '(env "NOMAD_TASK_NAME")',
    }
    segments = path.split("/")
    pattern = "/".join("%s" if segment in sources else segment for segment in segments)
    arguments = (f" {sources[segment]}" for segment in segments if segment in sources)
    return f'(printf "{pattern}"{"".join(arguments)})'


def put_in_a_branch(draft, read):
    """Makes the read depend on a condition, which holds or does not."""
    holds = draft.chance(0.5)
    draft.traits.add("condition_holds" if holds else "condition_fails")
    opening = _condition(draft, read, holds)
    shape = draft.trait(in_then=5, in_else=2, in_a_definition=1)
    body = read.text
    if shape == "in_a_definition":
        read.text, body = f'{{{{ define "part" }}}}{body}{{{{ end }}}}', '{{ template "part" }}'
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
        if_value=2, if_node=1, if_listed=1,
    )  # fmt: skip
    if kind == "if_env":
        read.env["STAGE"] = "live" if holds else "trial"
        return 'if eq (env "STAGE") "live"'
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
    if kind == "if_value":
        draft.store("keys", flag, "yes" if holds else "no")
        return f'if eq (key "{flag}") "yes"'
    if holds:
        draft.store("keys", flag, draft.value())
    return f'range ls "flags/{draft.name}"'
