"""Reads of data that is not there when the job is planned, and that another task may write."""

import base64

from tests.lab.data_lab import vault_rule
from tests.lab.secured_lab import CONSUL_ROOT, CONSUL_URL
from tests.lookups.draft import Read, block, task, variable_rules

_WRITTEN = "written"
_PRESTART = block("lifecycle", 'hook = "prestart"')


def random_read(draft):
    store = draft.rng.choice([_key, _variable, _secret])
    read, command, needs = store(draft)
    read.limit_to()
    kind = draft.trait(prestart_writes=4, script_writes=2, sibling_writes=1, prestart_idles=1)
    if kind == "script_writes":  # as a program in an image would, with nothing to see in the job
        command = f"echo {base64.b64encode(command.encode()).decode()} | base64 -d | sh"
    elif kind == "prestart_idles":
        command = "true"
    # A read of Vault is tried only a few times, so a sibling that writes it may come too late.
    if kind == "sibling_writes" and store is not _secret:
        read.group_blocks.append(task("setup", f"{command} && exec sleep 3600", needs))
    else:
        read.group_blocks.append(task("setup", command, _PRESTART, needs))
    return read


def _key(draft):
    path = f"state/{draft.name}/ready"
    needs = block(
        "env", f'CONSUL_HTTP_ADDR = "{CONSUL_URL}"', f'CONSUL_HTTP_TOKEN = "{CONSUL_ROOT}"'
    )
    read = Read(f'{{{{ key "{path}" }}}}', _WRITTEN, [path])
    return read, f"consul kv put {path} {_WRITTEN}", needs


def _variable(draft):
    path = f"nomad/jobs/{draft.name}/{draft.group}"
    rules = variable_rules(draft.namespace, {path: ["read", "write"]})
    draft.add_job_policy(rules, Group=draft.group, Task="setup")
    read = Read(f'{{{{ with nomadVar "{path}" }}}}{{{{ .state }}}}{{{{ end }}}}', _WRITTEN, [path])
    command = f"nomad var put -force {path} state={_WRITTEN}"
    return read, command, block("identity", "env = true")


def _secret(draft):
    name, role = f"{draft.namespace}/{draft.name}/made", f"{draft.name}-writer"
    draft.store("vault_policies", role, vault_rule(f"secret/data/{name}", "create", "update"))
    draft.store("vault_roles", role, {"token_policies": [role]})
    text = f'{{{{ with secret "secret/data/{name}" }}}}{{{{ .Data.data.state }}}}{{{{ end }}}}'
    read = Read(text, _WRITTEN, [name], blocks=[block("vault")])
    command = f"vault kv put -address=http://127.0.0.1:8200 secret/{name} state={_WRITTEN}"
    return read, command, block("vault", f'role = "{role}"')
