"""Templates that render, drawn from a small grammar, and the ways in which people break them."""

import re

from tests.starts import variables
from tests.starts.slips import misremembered, typo, words
from tests.starts.tree import Heredoc

# By the type of the result: a function and its arguments, where capitals stand for types.
_CALLS = {
    "TEXT": [
        "env NAME",
        "env NAME",
        "envOrDefault NAME TEXT",
        'keyOrDefault "app/mode" WORD',
        "or TEXT TEXT",
        "toUpper TEXT",
        "toLower TEXT",
        "toTitle TEXT",
        "trimSpace TEXT",
        "trimPrefix WORD TEXT",
        "sha256Hex TEXT",
        "base64Encode TEXT",
        "replaceAll WORD WORD TEXT",
        'regexReplaceAll "[^a-z]+" WORD TEXT',
        'printf "%s-%d" TEXT NUMBER',
        "print TEXT NUMBER",
        'join "," LIST',
        "sprig_default WORD TEXT",
        "sprig_trunc 8 TEXT",
        "sprig_lower TEXT",
        "sprig_ternary TEXT TEXT TEST",
    ],
    "NUMBER": [
        "add NUMBER NUMBER",
        "multiply NUMBER NUMBER",
        "subtract 1 NUMBER",
        "modulo 3 NUMBER",
        'parseInt "42"',
        'parseInt (env "NOMAD_ALLOC_INDEX")',
        "len LIST",
    ],
    "TEST": [
        "eq TEXT TEXT",
        "ne TEXT WORD",
        "gt NUMBER 1",
        "not TEST",
        "and TEST TEST",
        'keyExists "app/debug"',
        'regexMatch "^a" TEXT',
        'parseBool "true"',
        "in LIST WORD",
    ],
    "LIST": ['split "," TEXT', 'split "," "a,b,c"', 'sprig_splitList "," "x,y"'],
}
_LINES = [
    "name = {{ TEXT }}",
    "name = {{ TEXT }}",
    "workers = {{NUMBER}}",
    "{{ if TEST }}on{{ else }}off{{ end }}",
    "{{- if TEST }}a{{ else if TEST }}{{ TEXT }}{{ end -}}",
    "{{ range LIST }}- {{ . }}\n{{ end }}",
    "{{ range $i, $item := LIST }}{{ if $i }},{{ end }}{{ $item }}{{ end }}",
    "{{ range loop 3 }}{{ if eq . 2 }}{{ break }}{{ end }}{{ . }}{{ end }}",
    "{{ with TEXT }}{{ . }}{{ else }}none{{ end }}",
    "{{ $name := TEXT }}{{ $name = TEXT }}{{ $name | toUpper }}",
    '{{ define "row" }}[{{ . }}]{{ end }}{{ template "row" WORD }}',
    '{{ range nomadService "db" }}server {{ .Address }}:{{ .Port }};{{ end }}',
    '{{ range service "cache" }}{{ .Address }}{{ else }}none{{ end }}',
    '{{ range ls "app/flags" }}{{ .Key }}: {{ .Value }}{{ end }}',
    (
        '{{ if nomadVarExists "nomad/jobs" }}'
        '{{ with nomadVar "nomad/jobs" }}{{ .a }}{{ end }}{{ end }}'
    ),
    '{{ with parseJSON `{"a": 1}` }}{{ .a }}{{ end }}',
    "{{ LIST | toJSON }}",
    "{{/* managed by Nomad */}}",
    'literal = {{ "{{" }} .Name {{ "}}" }}',
    "listen 8080;",
]
_ENV_VALUES = ["live", '"two words"', "'one'", "{{ TEXT }}", '"{{ TEXT }}"', "{{ TEXT | toJSON }}"]
_ENV_PIECES = [*_ENV_VALUES, "it's", '"', "a b", " # note", "\\", '"a\\qb"', '"a\\n"', "=", "é", ""]
_PASTED = [
    "summary: {{ $labels.WORD }} is down",
    "value: {{ $value | humanize }}",
    "legend: {{WORD}}",
    "title: {{ .CommonLabels.WORD }}",
    "replicas: {{ .Values.WORD | default 1 }}",
    '{{ template "slack.WORD" . }}',
    "{% if WORD %}yes{% endif %}",
    "format: '{{.Name}}/{{.ID}}'",
    "rule = {{`{{ WORD }}`}}",
    "[[WORD]]\nurl = 1",
    "if [[ -f WORD ]]; then exit; fi",
    '{"WORD":{"b":1}}',
    'log_format "%{WORD}i"',
    'pattern "%%{WORD}"',
]
_NEEDING_THE_CLUSTER = [
    '{{ key "app/mode" }}',
    '{{ with nomadVar "nomad/jobs" }}{{ .password }}{{ end }}',
    '{{ plugin "true" }}',
    '{{ (index (nomadService "db") 0).Port }}',  # this one fails even where "db" has instances
]
_OTHER_WORDS = words("""
    default quote upper lower trim b64enc toJson toYaml int list dict replace contains getenv
    sprig_quote sprig_upper toYAML timestamp end else endif elseif if range with . .Name $x $ nil
    true 1 1.5 "a" 'a' 'ab' == | ( ) := , -
""")
_DELIMITERS = [("[[", "]]"), ("[[", "]]"), ("<%", "%>"), ("{{{", "}}}"), ("((", "))")]
_ACTION = re.compile(r"(?<=\{\{).+?(?=\}\})")
_TOKEN = re.compile(r'"[^"]*"|[$.\w]+|:=|\S')
_SLOT = re.compile(r"\b(TEXT|NUMBER|TEST|LIST|WORD|NAME)\b")


def _word(draft):
    return draft.pick("live", "web", "job", "instance", "a")


def _operand(draft, kind, depth):
    if kind == "NAME":
        return f'"{variables.right_name(draft)}"'
    if kind != "WORD" and (kind == "LIST" or draft.chance(0.4 / depth)):
        return f"({_pipeline(draft, kind, depth)})"
    return {"NUMBER": str(draft.pick(1, 2, 10)), "TEST": "true"}.get(kind, f'"{_word(draft)}"')


def _pipeline(draft, kind, depth=0):
    call, source = draft.pick(*_CALLS[kind]), ""
    head, _, last = call.rpartition(" ")
    if last in _CALLS and draft.chance(0.4 / (depth + 1)):
        call, source = head, f"{_pipeline(draft, last, depth + 1)} | "
    return source + _SLOT.sub(lambda slot: _operand(draft, slot[0], depth + 1), call)


def _filled(draft, line):
    def fill(slot):
        return _pipeline(draft, slot[0]) if slot[0] in _CALLS else _operand(draft, slot[0], 1)

    return _SLOT.sub(fill, line)


def add_template(draft, env=None):
    env = draft.chance(0.35) if env is None else env
    if env:
        keys = draft.rng.sample(["DB_URL", "TOKEN", "workers", "CACHE_1"], draft.pick(1, 2))
        lines = [f"{key}={draft.pick(*_ENV_VALUES)}" for key in keys]
    else:
        lines = draft.rng.sample(_LINES, draft.pick(1, 1, 2, 3))
    data = "".join(_filled(draft, line) + "\n" for line in lines)
    name = f"{draft.pick('local', 'secrets')}/file{len(draft.task.all('template'))}"
    template = {"destination": name, "data": Heredoc(data) if draft.chance(0.8) else data}
    return draft.task.add("template", template | ({"env": True} if env else {})).value


def _template(draft, env=None):
    found = [one for one in draft.task.bodies("template") if one.get("data")]
    found = [one for one in found if env is None or one.get("env", False) == env]
    return draft.pick(*found) if found else add_template(draft, env)


def _rewrite(template, text):
    [data] = template.all("data")
    data.value = type(data.value)(text)


def _add_line(draft, template, line):
    lines = template.get("data").splitlines(keepends=True)
    lines.insert(draft.pick(0, len(lines)), line + "\n")
    _rewrite(template, "".join(lines))


def _replace_one(draft, template, pattern, change):
    text = template.get("data")
    if found := list(pattern.finditer(text)):
        one = draft.pick(*found)
        _rewrite(template, text[: one.start()] + change(one[0]) + text[one.end() :])
    return bool(found)


def change_token(draft):
    """Drops, adds or alters one word of an action: a function, an argument or a keyword."""

    def change(action):
        if not (tokens := list(_TOKEN.finditer(action))):
            return action
        token = draft.pick(*tokens)
        word, other = token[0], draft.pick(*_OTHER_WORDS)
        function = draft.pick(*_CALLS[draft.pick(*_CALLS)]).split()[0]
        new = draft.pick(
            "",
            f"{word} {word}",
            f"{word} {other}",
            f"{word} | {draft.pick(other, function)}",
            f"({word})",
            other,
            function if word[0].isalpha() else f'"{word}"'.replace('""', ""),
            misremembered(draft.rng, word),
        )
        return action[: token.start()] + new + action[token.end() :]

    return _replace_one(draft, _template(draft), _ACTION, change)


def mistype_template(draft):
    def change(stretch):
        return typo(draft.rng, stretch, "{}\"'-$.|() \n")

    return _replace_one(draft, _template(draft), re.compile(r".?\{\{.*?\}\}.?|.+"), change)


def change_action(draft):
    """Its spacing, its being there, or the branch that it is in."""

    def change(action):
        inside = action[2:-2].strip("- ")
        left, right = draft.pick("", " ", "- ", "-", "\n"), draft.pick("", " ", " -", "-", "\n")
        return draft.pick(
            *["{{" + left + inside + right + "}}"] * 3,
            "",
            action * 2,
            "{{" + draft.pick("", "", " ", "- ") + f"/* {inside} */" + "}}",
            "{{ if " + draft.pick("false", "true", '(env "UNSET")') + " }}" + action + "{{ end }}",
        )

    return _replace_one(draft, _template(draft), re.compile(r"\{\{.+?\}\}"), change)


def paste_text(draft):
    """Another program's syntax, or a variable."""
    line = draft.pick(
        *[draft.pick(*_PASTED).replace("WORD", _word(draft))] * 4,
        *[f"to = {variables.reference(draft)}"] * 2,
        *[f'to = {{{{ env "{variables.doubtful_name(draft)}" }}}}'] * 2,
        draft.pick(*_NEEDING_THE_CLUSTER),
    )
    _add_line(draft, _template(draft, env=False), line)


def change_delimiters(draft):
    template, (left, right) = _template(draft), draft.pick(*_DELIMITERS)
    if draft.chance(0.75):
        _rewrite(template, template.get("data").replace("{{", left).replace("}}", right))
    for name, value in (("left_delimiter", left), ("right_delimiter", right)):
        if draft.chance(0.9):
            template.set(name, value)
    if draft.chance(0.5) and not template.get("env"):
        _add_line(draft, template, draft.pick(*_PASTED).replace("WORD", _word(draft)))


def add_env_line(draft):
    key = draft.pick(*variables.ENV_KEYS, "EXTRA", "EXTRA", "2FA", "_x", "a/b", "")
    value = "".join(draft.pick(*_ENV_PIECES) for _ in range(draft.pick(1, 1, 2)))
    start = draft.pick(*[""] * 6, "export ", "  ", "# ", "set ")
    sign = draft.pick(*["="] * 8, " = ", ": ", " ")
    _add_line(draft, _template(draft, env=True), _filled(draft, start + key + sign + value))


def change_template_setting(draft):
    template = _template(draft)
    folder = draft.pick("local", "${NOMAD_TASK_DIR}", "${NOMAD_ALLOC_DIR}", "/etc", "..", "../..")
    name, value = draft.pick(
        ("env", not template.get("env")),
        ("env", not template.get("env")),
        ("destination", f"{folder}/out.conf"),
        ("destination", draft.pick("local", "local/", "out.conf", "${NOMAD_SECRET_DIR}/a")),
        ("source", draft.pick("local/in.tpl", "in.tpl", "/no/such/in.tpl", "local/file0")),
        ("perms", draft.pick("600", "0644", "999", "rw")),
        ("change_mode", draft.pick("noop", "restart", "signal")),
        ("error_on_missing_key", True),
    )
    template.set(name, value)
    if name == "source" and draft.chance(0.85):
        template.drop("data")


MUTATIONS = {
    add_template: 2,
    change_token: 9,
    mistype_template: 4,
    change_action: 4,
    paste_text: 5,
    change_delimiters: 3,
    add_env_line: 5,
    change_template_setting: 4,
}
