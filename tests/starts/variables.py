"""The names that a task is given, and right and wrong ways to refer to them."""

import re

from tests.starts.slips import misremembered, typo, words
from tests.starts.tree import Body, strings

_ALWAYS = words("""
    ALLOC_DIR TASK_DIR SECRETS_DIR ALLOC_ID SHORT_ALLOC_ID ALLOC_NAME ALLOC_INDEX TASK_NAME
    GROUP_NAME JOB_ID JOB_NAME DC REGION NAMESPACE CPU_LIMIT MEMORY_LIMIT
""")
_SOMETIMES = words("""
    MEMORY_MAX_LIMIT CPU_CORES JOB_PARENT_ID TOKEN TOKEN_api UNIX_ADDR PARENT_CGROUP NODE_NAME
    NODE_ID DATACENTER ADDR IP PORT HOST_IP LOCAL_DIR
""")
_OF_A_PORT = words("PORT IP ADDR HOST_PORT HOST_IP HOST_ADDR ALLOC_PORT")
_SOMETIMES_OF_A_PORT = words("IPv4 IPv6 ALLOC_IP ALLOC_ADDR ALLOC_INTERFACE")
_OF_THE_NODE = words("""
    node.unique.name node.unique.id node.datacenter node.region node.class node.pool
    attr.kernel.name attr.cpu.arch attr.unique.network.ip-address meta.rack
""")
_FOREIGN = words("""
    HOME PATH USER HOSTNAME PORT DB_PASSWORD CONSUL_HTTP_ADDR VAULT_TOKEN node.name
    node.unique.hostname attr.platform.aws.placement.availability-zone meta.zone var.image
    local.tag env.HOME
""")
ENV_KEYS = ("MODE", "LOG_LEVEL", "db_host", "APP_NAME", "Region2", "app.profile", "X-TRACE")
META_KEYS = ("owner", "version", "Tier", "git-sha", "build_id", "team.name")
_ENV_LINE = re.compile(r"^(?:export )?(\w+)=", re.MULTILINE)


def _plain(name):
    return name.replace("-", "_")


def right_name(draft):
    """One that `config` can use."""
    metas = [entry.name for meta in draft.metas for entry in meta if "." not in entry.name]
    upstreams = [_plain(one.get("destination_name")) for one in draft.upstreams]
    own = [entry.name for env in draft.task.bodies("env") for entry in env]
    own = [name for name in own if "-" not in name]
    for template in draft.task.bodies("template"):
        own += _ENV_LINE.findall(template.get("data", "")) if template.get("env") else []
    families = [
        [f"NOMAD_{name}" for name in _ALWAYS],
        [f"NOMAD_{kind}_{_plain(label)}" for kind in _OF_A_PORT for label in draft.labels],
        [f"NOMAD_META_{_plain(form)}" for key in metas for form in (key, key.upper())],
        [f"NOMAD_UPSTREAM_{kind}_{name}" for kind in ("ADDR", "IP", "PORT") for name in upstreams],
        own,
        _OF_THE_NODE,
    ]
    return draft.pick(*draft.pick(*filter(None, families)))


def doubtful_name(draft):
    """One that a person might believe in. Some of them exist."""
    label = draft.pick(*draft.labels, *draft.labels, "http")
    task = draft.pick(*draft.group.all("task")).label
    meta = draft.pick(*[entry.name for meta in draft.metas for entry in meta] or META_KEYS)
    upstream = draft.pick(*[one.get("destination_name") for one in draft.upstreams] or ["db"])
    service = draft.pick(*[one.get("name", "web") for one in draft.services] or ["web"])
    of_a_port = draft.pick(*_OF_A_PORT, *_SOMETIMES_OF_A_PORT)
    guesses = [
        misremembered(draft.rng, right_name(draft)),
        misremembered(draft.rng, right_name(draft)),
        misremembered(draft.rng, right_name(draft)),
        f"NOMAD_{draft.pick(*_SOMETIMES)}",
        f"NOMAD_{of_a_port}_{draft.pick(label, label.upper(), label.lower(), _plain(label))}",
        f"NOMAD_{of_a_port}_{draft.pick(f'{task}_{label}', _plain(f'connect-proxy-{service}'))}",
        draft.pick("NOMAD_META_", "NOMAD_META_", "meta.", "NOMAD_meta_", "") + meta,
        f"NOMAD_UPSTREAM_{draft.pick('ADDR', 'PORT', 'HOST')}_"
        + draft.pick(upstream, upstream.upper(), _plain(upstream)),
        draft.pick(*_FOREIGN),
        draft.pick(*ENV_KEYS),
    ]
    return draft.pick(*guesses)


def any_name(draft):
    return right_name(draft) if draft.chance(0.45) else doubtful_name(draft)


def reference(draft):
    name = any_name(draft)
    if draft.chance(0.6):
        return f"${{{name}}}"
    return draft.pick(
        f'${{env["{name}"]}}',
        f'${{env["{name}"]}}',
        f"${{env.{name}}}",
        f"$${{{name}}}",
        f"$${{{name}}}",
        f"$$${{{name}}}",
        f"${{ {name} }}",
        f"${name}",
        f"$({name})",
        f"${{{name}:-default}}",
        f"$${{{name}:-default}}",
        f"%{{{name}}}",
        f"%%{{{name}}}",
        f"{{{{ {name} }}}}",
        f"${{upper({name})}}",
        f"$${{upper({name})}}",
        typo(draft.rng, f"${{{name}}}", "${} "),
    )


def _mention(draft):
    return (
        draft.pick("", "", "--to=", "http://", "a ") + reference(draft) + draft.pick("", "", "/x")
    )


def refer_in_config(draft):
    config = draft.task.block("config")
    place = draft.pick("args", "args", "args", "labels", "hostname", "command", "logging")
    if place == "args" or not draft.is_docker:
        old = config.get("args")
        kept = (
            [item.value for item in old] if type(old) is not Body and isinstance(old, list) else []
        )
        config.set("args", [*kept, _mention(draft)])
    elif place == "labels":
        config.set("labels", {"note": _mention(draft)})
    elif place == "logging":
        config.set("logging", {"type": "json-file", "config": {"tag": _mention(draft)}})
    else:
        config.set(place, reference(draft))


def refer_elsewhere(draft):
    places = [draft.task.block("env"), draft.pick(draft.job, draft.group, draft.task).block("meta")]
    place = draft.pick(*places, *draft.services)
    if any(place is one for one in places):
        place.set(draft.pick("target", "MODE", "owner"), _mention(draft))
    elif draft.chance(0.6):
        place.set("tags", ["web", _mention(draft)])
    elif draft.chance(0.5):
        place.set("meta", {"target": _mention(draft)})
    else:
        place.set("name", "web-" + reference(draft))


def move_into_variable(draft):
    """Harmless, as long as the name is right and the variable reaches `config`."""
    found = strings(draft.task.block("config"))
    found = [entry for entry in found if draft.is_docker and "$" not in entry.value]
    if not found:
        return False
    entry, key = draft.pick(*found), draft.pick("value", "Setting", "my-value", "MY_VALUE", "a.b")
    place = draft.pick("env", "meta", "template")
    if place == "template":
        data = f"{key}={entry.value}\n"
        draft.task.add("template", {"destination": "local/moved.env", "env": True, "data": data})
    else:
        level = draft.task if place == "env" else draft.pick(draft.job, draft.group, draft.task)
        level.block(place).set(key, entry.value)
    name = draft.pick(key, key, _plain(key), _plain(key).upper())
    entry.value = f"${{{'NOMAD_META_' if place == 'meta' else ''}{name}}}"
    return True


def change_declaration(draft):
    """Renames or removes a variable, and leaves what refers to it."""
    bodies = [body for body in draft.metas + draft.task.bodies("env") if body]
    if not bodies:
        return False
    body = draft.pick(*bodies)
    entry = draft.pick(*body)
    if draft.chance(0.4):
        body.remove(entry)
    else:
        entry.name = misremembered(draft.rng, entry.name)
    return True


def misspell_reference(draft):
    pattern = re.compile(r"(?<=\$\{)[\w.-]+")
    found = [entry for entry in strings(draft.group) if pattern.search(entry.value)]
    if not found:
        return False
    entry = draft.pick(*found)
    entry.value = pattern.sub(lambda name: misremembered(draft.rng, name[0]), entry.value, 1)
    return True


def change_provision(draft):
    """Toggles a setting that brings a variable with it, and may use that variable."""
    block, settings, name = draft.pick(
        ("resources", {"cpu": 20, "memory": 16, "memory_max": 32}, "MEMORY_MAX_LIMIT"),
        ("resources", {"cpu": 20, "memory": 16}, "MEMORY_MAX_LIMIT"),
        ("identity", {"env": draft.chance(0.6), "file": draft.chance(0.5)}, "TOKEN"),
        ("identity", {"name": "api", "aud": ["api"], "env": draft.chance(0.6)}, "TOKEN_api"),
    )
    draft.task.set(block, settings)
    if draft.chance(0.8):
        draft.task.block("config").set("args", [f"${{NOMAD_{name}}}"])


MUTATIONS = {
    refer_in_config: 13,
    refer_elsewhere: 5,
    move_into_variable: 4,
    change_declaration: 2,
    misspell_reference: 2,
    change_provision: 2,
}
