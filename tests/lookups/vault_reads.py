"""Reads of Vault: secrets in both versions of KV, lists of them, and certificates."""

from tests.lookups.draft import ADMIN, Read, block
from tests.lookups.phrasing import PATH, write_path
from tests.lookups.variables import use_block
from tests.lookups.vault_access import add_role

# By mount, its version of KV. The lab has the first two from the start.
KV_MOUNTS = {"secret": 2, "kv1": 1, "teams/blue/kv": 2, "teams/old": 1}
_NO_MOUNT = "archive"


def prepare_mounts(lab):
    for mount, version in list(KV_MOUNTS.items())[2:]:
        lab.mount(mount, "kv", version=str(version))
    lab.mount("pki", "pki")
    authority = {"common_name": "lab", "key_type": "ec", "ttl": "700h"}
    role = {"allow_any_name": True, "key_type": "ec", "ttl": "100h"}
    lab.vault_api("POST", "/v1/pki/root/generate/internal", authority)
    lab.vault_api("POST", "/v1/pki/roles/web", role)


def working_read(draft):
    path, value = f"secret/data/{draft.namespace}/{draft.name}", draft.value()
    draft.data["vault"].append(["POST", path, {"data": {"token": value}}])
    text = f'{{{{ with secret "{path}" }}}}{{{{ .Data.data.token }}}}{{{{ end }}}}'
    return Read(text, value, [path], blocks=[block("vault")])


def random_read(draft):
    function = draft.trait(secret=14, secret_block=3, secrets=1, certificate=2)
    if function == "certificate":
        return _certificate(draft)
    mount = draft.rng.choices([*KV_MOUNTS, _NO_MOUNT], [10, 3, 4, 2, 0.7])[0]
    version = KV_MOUNTS.get(mount, 2)
    draft.traits.add(f"mount {mount}")
    has_default_role = mount == "secret" and draft.chance(0.35)
    # Two of these start like the segments that KV v2 has for itself.
    top = draft.rng.choice(["apps", "apps", "apps", "database", "metadata-store", "my/data"])
    folder = f"{draft.namespace if has_default_role else top}/{draft.name}"
    if has_default_role and draft.chance(0.15):
        folder += "-old"
    name = f"{folder}/db"
    read = Read("", "", [folder if function == "secrets" else name])
    fields = {"user": draft.value(), "db": {"host": draft.value()}}
    if function == "secret_block" and draft.chance(0.1):
        draft.traits.add("field_with_a_dash")
        fields["read-only"] = draft.value()
    query = ""
    if mount == _NO_MOUNT:
        read.names.append(mount)
        read.limit_to(ADMIN)
    elif version == 2:
        query = _store_versions(draft, mount, name, fields)
    else:
        read.content_known_to = set()  # KV v1 gives no field's name without its value
        if draft.trait(v1_secret=5, no_v1_secret=1) == "v1_secret":
            draft.data["vault"].append(["POST", f"{mount}/{name}", fields])
    granted, needed = f"{mount}/data/{name}" if version == 2 else f"{mount}/{name}", "read"
    has_data = draft.chance(0.65 if version == 2 else 0.06)
    path = f"{mount}/data/{name}{query}" if has_data else f"{mount}/{name}{query}"
    draft.traits.add(f"v{version}_{'with' if has_data else 'without'}_data")
    if function == "secrets":
        granted, needed = (
            f"{mount}/metadata/{folder}" if version == 2 else f"{mount}/{folder}",
            "list",
        )
        read.text, read.wants = f"{{{{ if secrets {PATH} }}}}{{{{ end }}}}listed", "listed"
        write_path(draft, read, f"{mount}/{folder}/")
    elif function == "secret_block":
        _write_block(draft, read, path, version, fields)
    else:
        _write_field(draft, read, version, fields)
        write_path(draft, read, path)
    if not has_default_role:
        add_role(draft, read, granted, needed)
    elif function == "secret_block" or draft.trait(default_role=12, no_vault=1) == "default_role":
        read.blocks.append(block("vault"))
    else:
        read.names.append("`vault`")
    return read


def _store_versions(draft, mount, name, fields):
    """Gives a KV v2 secret a history, and returns the query by which it is read."""

    def send(verb, body, path=name):
        draft.data["vault"].append(["POST", f"{mount}/{verb}/{path}", body])

    history = draft.trait(
        one_version=16, no_secret=1, longer_secret=1, metadata_alone=0.5, expiring=1,
        two_versions=3, deleted=1.5, destroyed=1.5, undeleted=1,
    )  # fmt: skip
    if history == "longer_secret":
        send("data", {"data": fields}, f"{name}s")
    if history in ("metadata_alone", "expiring"):
        send("metadata", {"delete_version_after": "100h"})
    if history in ("no_secret", "longer_secret", "metadata_alone"):
        return ""
    if history in ("one_version", "expiring"):
        send("data", {"data": fields})
        return "?version=1" if draft.chance(0.1) else ""
    other = fields if history != "two_versions" else {"login": draft.value()}
    for content in draft.rng.sample([fields, other], 2):
        send("data", {"data": content})
    lost = {"versions": [draft.rng.choice([1, 2, 2])]}
    verbs = {"deleted": ["delete"], "destroyed": ["destroy"], "undeleted": ["delete", "undelete"]}
    for verb in verbs.get(history, ()):
        send(verb, lost)
    number = draft.rng.choice([None, None, None, 1, 1, 2, 3])
    return f"?version={number}" if number else ""


def _write_field(draft, read, version, fields):
    is_nested = (version == 2) == draft.chance(0.92)
    field = "user" if draft.chance(0.8) else "username"
    user, host, is_there = fields["user"], fields["db"]["host"], field == "user"
    forms = {
        "field": ("{{ .DATA.FIELD }}", user),
        "field_by_index": ('{{ index .DATA "FIELD" }}', user),
        "nested_field": ("{{ .DATA.db.host }}" if is_there else "{{ .DATA.dbs.host }}", host),
        "absent_nested_field": ("{{ .DATA.db.hostname }}", host),
        "field_inside_with": ("{{ with .DATA }}{{ .FIELD }}{{ end }}", user),
        "field_of_a_variable": ("{{ $data := .DATA }}{{ $data.FIELD }}", user),
        "piped_field": ('{{ .DATA.FIELD | printf "%v" }}', user),
        "optional_field": ('{{ or .DATA.FIELD "" }}', user),
        "tested_field": ("{{ if .DATA.FIELD }}{{ .DATA.FIELD }}{{ end }}", user),
        "every_field": (
            '{{ range $k, $v := .DATA }}{{ if eq $k "user" }}{{ $v }}{{ end }}{{ end }}',
            user,
        ),
    }
    form = draft.trait(**dict.fromkeys(forms, 1) | {"field": 7, "absent_nested_field": 0.4})
    body, read.wants = forms[form]
    if form in ("optional_field", "tested_field", "every_field"):
        # These can do without the field, so their text would not show the wrong shape.
        is_nested, read.may_be_empty = version == 2, True
    draft.traits.add(f"v{version}_read_as_v{2 if is_nested else 1}")
    body = body.replace("DATA", "Data.data" if is_nested else "Data").replace("FIELD", field)
    if form == "field" and draft.trait(inside_with=5, assigned_secret=1) == "assigned_secret":
        read.text = f"{{{{ $s := secret {PATH} }}}}{body.replace('.Data', '$s.Data', 1)}"
    else:
        read.text = f"{{{{ with secret {PATH} }}}}{body}{{{{ end }}}}"


def _write_block(draft, read, path, version, fields):
    is_second_engine = (version == 2) == draft.chance(0.85)
    config = block("config", 'engine = "kv_v2"') if is_second_engine else ""
    field = "user" if draft.chance(0.8) else "username"
    use_block(read, field, 'provider = "vault"', f'path = "{path}"', config)
    read.wants = fields["user"]


def _certificate(draft):
    arguments = f'"pki/issue/web" "common_name={draft.name}.example"'
    forms = {
        "pki_secret": f"{{{{ with secret {arguments} }}}}{{{{ if .Data.certificate }}}}",
        "pkiCert": f"{{{{ with pkiCert {arguments} }}}}{{{{ if .Cert }}}}",
        "pki_authority": '{{ with secret "pki/cert/ca" }}{{ if .Data.certificate }}',
    }
    form = draft.trait(**dict.fromkeys(forms, 2) | {"pki_authority": 1})
    read = Read(forms[form] + "issued{{ end }}{{ end }}", "issued", ["pki/"])
    if form != "pki_authority":
        add_role(draft, read, "pki/issue/web", draft.pick(update=5, read=1, create=1))
    elif draft.chance(0.5):
        read.blocks.append(block("vault"))
    return read
