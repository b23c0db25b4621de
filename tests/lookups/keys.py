"""Reads of Consul keys."""

from tests.lookups.draft import BLIND, Read
from tests.lookups.phrasing import PATH, write_path

# By what Consul holds, how its key goes on after the path that is read.
_ENDINGS = {
    "key": "",
    "empty_key": "",
    "longer_key": "s",
    "key_below": "/url",
    "key_far_below": "/eu/url",
}


def working_read(draft):
    path, value = f"settings/{draft.name}/port", draft.value()
    draft.store("keys", path, value)
    return Read(f'{{{{ key "{path}" }}}}', value, [path])


def random_read(draft):
    path, value = f"{draft.rng.choice(['config', 'apps/eu'])}/{draft.name}/db", draft.value()
    state = draft.trait(key=7, empty_key=1, no_key=2, longer_key=1, key_below=3, key_far_below=1)
    ending = _ENDINGS.get(state)
    if state == "empty_key":
        value = ""
    if ending is not None:
        draft.store("keys", path + ending, value)
    exists = ending == ""
    forms = {
        "key_lookup": ("{{ key PATH }}", value),
        "piped_key": ("{{ PATH | key | trimSpace }}", value),
        "keyOrDefault": ('{{ keyOrDefault PATH "usual" }}', value if state == "key" else "usual"),
        "keyExists": (
            "{{ if keyExists PATH }}{{ key PATH }}{{ else }}usual{{ end }}",
            value if exists else "usual",
        ),
        "not_keyExists": (
            "{{ if not (keyExists PATH) }}usual{{ else }}{{ key PATH }}{{ end }}",
            value if exists else "usual",
        ),
        "and_keyExists": (
            "{{ if and (keyExists PATH) (key PATH) }}set{{ else }}unset{{ end }}",
            "set" if state == "key" else "unset",
        ),
        **{
            function: (f"{{{{ range {function} PATH }}}}{{{{ end }}}}listed", "listed")
            for function in ("ls", "tree", "safeLs", "safeTree")
        },
    }
    text, wants = forms[draft.trait(**dict.fromkeys(forms, 1) | {"key_lookup": 6, "safeLs": 2})]
    read = Read(text.replace("PATH", PATH), wants, [path])
    spelling = draft.trait(plain_key=14, leading_slash=2, at_own_datacenter=2, at_no_datacenter=1)
    if spelling == "leading_slash":
        path = f"/{path}"
    elif spelling == "at_own_datacenter":
        path += "@dc1"
    elif spelling == "at_no_datacenter":
        path += "@west2"
        read.names.append("west2")
        read.absence_known_to.add(BLIND)
    write_path(draft, read, path)
    return read
