"""Random one-line templates that call every function with good and bad constants.

Nothing here asks meshplan what is right. The signatures only steer the choice of arguments, so that
about half of the templates render.
"""

import json
import random

from meshplan_server.gotemplate.functions import disabled_by_default, functions_of

# What the task of each template sets, and the names that the cluster has data for.
_ENVIRONMENT = {"WORD": "gold", "NUMBER": "12", "PAIRS": "a=1,b=2", "EMPTY": ""}
_ASSIGNMENTS = "".join(f'{name} = "{text}"\n' for name, text in _ENVIRONMENT.items())
ENV_BLOCK = f"env {{\n{_ASSIGNMENTS}}}\n"
KEY, SERVICE, VARIABLE, SECRET = "app/size", "web", "nomad/jobs", "secret/app"

# These need the network or files, write to the client's log, or spend seconds on making a key.
_LEFT_OUT = """file spew_dump spew_printf sprig_getHostByName sprig_genPrivateKey
    sprig_derivePassword caLeaf caRoots partitions peerings exportedServices importedServices"""
# No argument is a huge number, since a loop over one would use up the client's memory.
_GIVE_HUGE_NUMBERS = ("sprig_adler32sum", "sprig_unixEpoch")
_TEXTS = [
    *["", "a", "web", "a b", "a,b,c", "0", "7", "-3", "+2", "1.5", "1e3", "0x1f", "1_000", "12ms"],
    *["true", "T", "yes", "é", "100%", "a=b", "%s-%d", "YWJj", "YQ", "a-b_", "YQ==", "1h30m", "2d"],
    *["4096", "1.2.3", "v1.2", "1.x", ">=1.2, <2", "latest", "2006-01-02"],
    *[
        "http://a:80/b",
        "http://a:b/",
        "10.0.0.1:80",
        "a: 1",
        "a: b: c",
        "- a\n- b",
        "[1, 2",
        "null",
    ],
    *['{"a": 1}', '{"a": {"b": [1, "c"]}}', "{a: 1}", '["a", "b"]', "[]", "'a'", "NaN"],
]
_PATTERNS = [
    *["a", "^a+$", "[a-z]*", r"\d{2,3}", "(?i)a|b", "(?P<n>a)", r"\pL", r"\p{Greek}", r"\Qa(\E"],
    *["*a", "(a", "a)", "[a", "(?=a)", "(?<!a)b", r"(a)\1", "a++", "a{2,1}", "a{1001}", "[z-a]"],
    *[r"a\Z", r"\h", "a\\", "(?>a)", "[[:word:]]", "[[:wrod:]]", "(?<n>a)", "a{,2}", "(?#a)"],
]
_EXPRESSIONS = [
    *[
        "GetPrivateIP",
        "GetPrivateIp",
        "GetAllInterfaces",
        'GetInterfaceIP "lo"',
        "GetInterfaceIP lo",
    ],
    *['GetAllInterfaces | include "type" "IPv4" | attr "address"', "GetAllInterfaces | first"],
    *["{{ GetPrivateIP }}", 'GetInterfaceIP "lo'],
]
_ENDINGS = [
    *[
        "@dc1",
        "|passing",
        "|any,warning",
        "|healthy",
        "?ns=a",
        "?namespace=a",
        "~_agent",
        "@global",
    ],
    *["@default", "@", ":80", " b", "?", "/", "@a@b", "%", "?version=1", ".", "@*"],
]
_NAMES = {
    **dict.fromkeys(("key", "keyExists", "keyOrDefault"), KEY),
    **dict.fromkeys(("ls", "safeLs", "tree", "safeTree"), "app"),
    **dict.fromkeys(("service", "connect", "nomadService", "node"), SERVICE),
    **dict.fromkeys(("services", "nodes", "nomadServices"), ""),
    **dict.fromkeys(("nomadVar", "nomadVarExists", "nomadVarList", "nomadVarListSafe"), VARIABLE),
    **dict.fromkeys(("secret", "pkiCert"), SECRET),
    "secrets": "secret",
}
_OF_KIND = {
    "BOOL": ["true", "false", f'(keyExists "{KEY}")'],
    "INT": ["0", "1", "2", "3", "5", "-1", "2.0", '(len "ab")', '(sprig_int "4")'],
    "INT64": ["(add 1 2)", '(parseInt "2")', f'(key "{KEY}" | parseInt)', "(sprig_add 1 1)"],
    "FLOAT": ["0.0", "1.5", '(parseFloat "2")'],
    "NOTHING": ["nil", ".Absent"],
    "LIST": ['(sprig_list "a" "b")', "(sprig_list 1 2 3)", "sprig_list", '(parseJSON "[1, 2]")'],
    "STRINGS": ['(split "," "a,b")', '(split "," "")', f'(key "{KEY}" | split ",")', "datacenters"],
    "INTS": ["(sprig_until 3)"],
    "DICT": ['(sprig_dict "a" 1)', "sprig_dict", '(parseJSON `{"a": {"b": 1}}`)'],
    "STRING_MAP": ['(sprig_split "," "a,b")'],
    "INSTANCES": [f'(service "{SERVICE}")'],
    "PAIRS": ['(ls "app")', '(tree "app")'],
    "TIME": ['(sprig_toDate "2006-01-02" "2024-05-06")'],
    "CERTIFICATE": ['(sprig_genCA "a" 1)'],
    "OTHER": [
        *[f'(nomadService "{SERVICE}")', "nodes", "services", "nomadVarList", '(secrets "secret")'],
        *[f'(nomadVar "{VARIABLE}")', f'(nomadVar "{VARIABLE}").size', "(loop 2)"],
        *[f'(secret "{SECRET}").Data', f'(secret "{SECRET}").Data.size'],
    ],
}
_READ_TEXTS = [*(f'(env "{name}")' for name in _ENVIRONMENT), f'(key "{KEY}")']
_FIELDS = [
    "a",
    "a.b",
    "size",
    "size.Value",
    "Address",
    "Port",
    "Tags",
    "Key",
    "Data.size",
    "Adress",
]
_USES = [
    *["{{ CALL }}"] * 8,
    "{{ range CALL }}{{ . }}{{ end }}",
    "{{ range CALL }}{{ .FIELD }}{{ end }}",
    "{{ with CALL }}{{ .FIELD }}{{ end }}",
    "{{ $all := CALL }}{{ index $all 0 }}",
    "{{ (CALL).FIELD }}",
    "{{ (sprig_first (CALL)).FIELD }}",
    f'{{{{ with nomadVar "{VARIABLE}" }}}}{{{{ CALL }}}}{{{{ end }}}}',
]


def one_liners(count, seed, version):
    """The functions come in turn. Sprig's come half as often as others."""
    chance, functions = random.Random(seed), functions_of(version)
    left_out = {*_LEFT_OUT.split(), *disabled_by_default(version)}
    names = [name for name in sorted(functions) if name not in left_out]
    names += [name for name in names if not name.startswith("sprig_")]
    maker = _Maker(chance, functions, [one for one in names if one not in _GIVE_HUGE_NUMBERS])
    order = [
        name for _ in range(count // len(names) + 1) for name in chance.sample(names, len(names))
    ]
    return [
        chance.choice(_USES)
        .replace("FIELD", chance.choice(_FIELDS))
        .replace("CALL", maker.call(name, depth=1))
        for name in order[:count]
    ]


class _Maker:
    def __init__(self, chance, functions, names):
        self._chance, self._functions, self._names = chance, functions, names

    def call(self, name, depth):
        chance, signature = self._chance, self._functions[name]
        kinds = [kind.name for kind in signature.required]
        if signature.repeated:
            kinds += [signature.repeated.name] * chance.choice((0, 1, 1, 1, 1, 2, 3))
        if chance.random() < 0.03:
            kinds = kinds[1:] if chance.random() < 0.5 else [*kinds, "STRING"]
        arguments = [self._argument(name, at, kind, depth) for at, kind in enumerate(kinds)]
        if arguments and chance.random() < 0.25:
            return f"{arguments.pop()} | {' '.join((name, *arguments))}"
        return " ".join((name, *arguments))

    def _argument(self, name, position, kind, depth):
        chance = self._chance
        if position == 0 and (texts := self._texts_for(name)) and chance.random() < 0.9:
            return json.dumps(chance.choice(texts), ensure_ascii=False)
        if depth and chance.random() < 0.15:
            fitting = [
                one for one in self._names if kind in ("ANY", self._functions[one].result.name)
            ]
            return f"({self.call(chance.choice(fitting or self._names), depth - 1)})"
        if kind not in (*_OF_KIND, "STRING") or chance.random() < 0.06:
            kind = chance.choice([*_OF_KIND, "STRING", "STRING", "INT", "INT", "LIST"])
        if kind != "STRING":
            return chance.choice(_OF_KIND[kind])
        if chance.random() < 0.2:
            return chance.choice(_READ_TEXTS)
        return json.dumps(chance.choice(_TEXTS), ensure_ascii=False)

    def _texts_for(self, name):
        if name in _NAMES:
            return [_NAMES[name], _NAMES[name] + self._chance.choice(_ENDINGS)]
        if "regex" in name.lower():
            return _PATTERNS
        return {"sockaddr": _EXPRESSIONS, "mustEnv": list(_ENVIRONMENT)}.get(name)
