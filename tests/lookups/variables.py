"""Reads of Nomad variables, and the policies that let a task make them or do not."""

from tests.lookups.draft import ADMIN, LEAST, Read, block, variable_rules
from tests.lookups.phrasing import PATH, write_path


def working_read(draft):
    path, value = f"nomad/jobs/{draft.name}", draft.value()
    draft.store("variables", f"{path}@{draft.namespace}", {"user": value})
    return Read(f'{{{{ with nomadVar "{path}" }}}}{{{{ .user }}}}{{{{ end }}}}', value, [path])


def random_read(draft):
    path, is_own = _path(draft)
    namespace = draft.namespace
    scope = draft.trait(no_namespace=8, at_own_namespace=1, at_other_namespace=2)
    if scope == "at_other_namespace":
        namespace, is_own = draft.other_namespace, False
    if draft.chance(0.3 if is_own else 0.9):
        for _ in range(draft.rng.choice([1, 1, 2])):
            _add_policy(draft, namespace, path)
    items = {"user": draft.value(), "password": draft.value()}
    exists = _store(draft, path, namespace, items)
    function = draft.trait(
        nomadVar=10, nomadVarExists=3, nomadVarList=1, nomadVarListSafe=2, variable_block=3
    )
    # Only a management token sees the policies of a job.
    read = Read("", "", [path], {ADMIN} if exists else {ADMIN, LEAST}, content_known_to=set())
    if function == "variable_block":
        _write_block(draft, read, path, namespace, items)
        return read
    if function == "nomadVar":
        _write_item(draft, read, items)
    elif function == "nomadVarExists":
        read.text = (
            f"{{{{ if nomadVarExists {PATH} }}}}{{{{ with nomadVar {PATH} }}}}{{{{ .user }}}}"
            "{{ end }}{{ else }}guest{{ end }}"
        )
        read.wants = items["user"] if exists else "guest"
        read.absence_known_to = {ADMIN}
    else:
        read.text = f"{{{{ if {function} {PATH} }}}}some{{{{ else }}}}none{{{{ end }}}}"
        is_listed = any(
            name.startswith(path) and name.endswith(f"@{namespace}")
            for name in draft.data.get("variables", ())
        )
        read.wants = "some" if is_listed else "none"
        read.content_known_to = {ADMIN}
        read.absence_known_to = {ADMIN} if is_listed else {ADMIN, LEAST}
    write_path(draft, read, path if scope == "no_namespace" else f"{path}@{namespace}")
    return read


def _path(draft):
    """A path, and whether the task may read it with no policy."""
    job = f"nomad/jobs/{draft.name}"
    own = {
        "job_path": job,
        "group_path": f"{job}/{draft.group}",
        "task_path": f"{job}/{draft.group}/{draft.task}",
    }
    others = {
        "sibling_path": f"{job}/{draft.group}/backup",
        "path_without_group": f"{job}/{draft.task}",
        "neighbour_path": f"{job}-db",
        "shared_path": f"shared/{draft.name}/db",
    }
    kind = draft.trait(**dict.fromkeys(own | others, 1) | {"job_path": 3, "shared_path": 4})
    return (own | others)[kind], kind in own


def _store(draft, path, namespace, items):
    state = draft.trait(variable=14, no_variable=1, longer_variable=2, variable_elsewhere=1)
    if state == "longer_variable":
        path += draft.rng.choice(["s", "/old"])
    elif state == "variable_elsewhere":
        namespace = draft.other_namespace if namespace == draft.namespace else draft.namespace
    if state != "no_variable":
        draft.store("variables", f"{path}@{namespace}", items)
    return state == "variable"


def patterns_near(rng, path):
    """Patterns of Nomad's policies, most of which match the path."""
    parent, _, last = path.rpartition("/")
    first = path.partition("/")[0]
    cut = rng.randrange(1, len(path))
    return [
        path, path, "*", f"{parent}/*", f"{first}/*", f"{path}*", f"{path[:cut]}*",
        f"*{path[cut:]}", f"{first}/*/{last}", f"{path}/*", parent,
    ]  # fmt: skip


def _add_policy(draft, namespace, path):
    rng = draft.rng
    rules = {rng.choice(patterns_near(rng, path)): rng.choice([["read"], ["list", "read"]])}
    while draft.chance(0.35):
        capability = draft.pick(deny=4, read=2, list=1, write=1)
        draft.traits.add(f"variable_rule_{capability}")
        rules[rng.choice(patterns_near(rng, path))] = [capability]
    scopes = {
        "job_policy": {},
        "group_policy": {"Group": draft.group},
        "task_policy": {"Group": draft.group, "Task": draft.task},
        "policy_of_another_group": {"Group": "other"},
        "policy_of_another_task": {"Group": draft.group, "Task": "backup"},
        "policy_in_another_namespace": {"Namespace": draft.other_namespace},
    }
    scope = draft.trait(
        **dict.fromkeys(scopes, 1) | {"job_policy": 10, "group_policy": 5, "task_policy": 5}
    )
    pattern = rng.choice([*[namespace] * 6, "*", "*", f"{namespace[:3]}*", draft.namespace])
    draft.add_job_policy(variable_rules(pattern, rules), **scopes[scope])


def _write_item(draft, read, items):
    item = "user" if draft.chance(0.85) else "login"
    forms = {
        "item": "{{ with nomadVar PATH }}{{ .ITEM }}{{ end }}",
        "item_value": "{{ with nomadVar PATH }}{{ .ITEM.Value }}{{ end }}",
        "item_by_index": '{{ with nomadVar PATH }}{{ index . "ITEM" }}{{ end }}',
        "item_of_a_variable": "{{ with $v := nomadVar PATH }}{{ $v.ITEM }}{{ end }}",
        "item_with_else": "{{ with nomadVar PATH }}{{ .ITEM }}{{ else }}guest{{ end }}",
        "every_item": (
            '{{ with nomadVar PATH }}{{ range .Tuples }}{{ if eq .K "user" }}{{ .V }}{{ end }}'
            "{{ end }}{{ end }}"
        ),
        "piped_path": "{{ with PATH | nomadVar }}{{ .ITEM }}{{ end }}",
    }
    form = forms[draft.trait(**dict.fromkeys(forms, 1) | {"item": 4})]
    read.text, read.wants = form.replace("PATH", PATH).replace("ITEM", item), items["user"]


def _write_block(draft, read, path, namespace, items):
    config = block("config", f'namespace = "{namespace}"') if namespace != draft.namespace else ""
    item = "user" if draft.chance(0.85) else "login"
    use_block(read, item, 'provider = "nomad"', f'path = "{path}"', config)
    read.wants = items["user"]


def use_block(read, item, *lines):
    """Has the read take an item through a `secret` block with these lines."""
    read.blocks.append(block('secret "db"', *lines))
    read.env["FROM_BLOCK"] = f"${{secret.db.{item}}}"
    read.text, read.is_in_a_block = '{{ env "FROM_BLOCK" }}', True
    read.names.append(f"secret.db.{item}")
