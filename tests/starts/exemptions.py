"""Which failures need the cluster's data or a client's settings to be foreseen.

This reads only Nomad's words and the job as the generator spells it, never meshplan's answer.
"""

import json
import re

NODE = "a node's attributes or meta"
CLIENT_ENVIRONMENT = "the client's own environment"
CLIENT_FILES = "the client's own files"
LOOKUP = "what a template looks up"
_BY_WORDS = {
    "volumes are not enabled; cannot ": "host volumes",
    "privileged mode is disabled": "privileged",
    'requested runtime "[^"]+" is not allowed': "allowed runtimes",
    # Only the real ones that the generator asks for: no client can allow a misspelt one.
    "following capabilities: ((net_admin|net_raw|sys_admin|, )+$|audit_control, audit_read)": (
        "allowed capabilities"
    ),
    "function is disabled$": "disabled template functions",
    "template (source|destination) path escapes": "the template sandbox",
}
IMAGE = "the image"
DOCKERS_NODE = "the node's kernel, devices, networks or Docker settings"
DOCKERS_RELEASE = "Docker's release"
_BY_DOCKERS_WORDS = {
    IMAGE: (
        "[Uu]nable to find (user|group) [^:]",
        r'to rootfs at "/(tmp|run|bin|etc/passwd)/?".*not a directory',
    ),
    DOCKERS_NODE: (
        r"network .* not found|No such container|Unknown runtime|error looking up logging plugin",
        "does not belong to any of this network's subnets|no configured subnet|already in use",
        r'/volume" to rootfs .*not a directory',  # a host volume may be a file
        "gathering device information|is not a shared (or slave )?mount|--storage-opt",
        r"cfs quota can ?not be less|cannot use isolation mode \"(process|hyperv)",
        r"opening seccomp profile \(.+\) failed",
        "exec /secrets/\\S+ permission denied",
        # The daemon's own options for logging may have what the task leaves out.
        "gelf-address is a required|max-buffer-size option is only|compress(ion)? cannot be",
    ),
    # Of Docker 20.10 and 29, only one refuses each of these.
    DOCKERS_RELEASE: (
        "conflicting options: mac-address|ReadOnly mode when using anonymous volumes",
        "unknown log opt '(env|env-regex|labels|tag)' for log driver local",
        'invalid (PID|UTS) mode: (?!container:$)|in add-host: "( [0-9.]+|[0-9.]+ )"',
        "network container:.* (network-scoped aliases|user-specified IP address)",
    ),
}
_OF_THE_NODE = ("attr.", "meta.", "node.attr.", "node.meta.")
_NAMED_AFTER_NODE = re.compile(r' name = "[a-z-]+\$?\$\{ ?(attr|meta)\.[\w.-]+ ?\}"')
_ASKS = r'\b(key|keyExists|keyOrDefault|ls|service|nomadService|nomadVar\w*)\b|"(attr|meta|node)\.'
_OPENING, _CLOSING = r"\{\{|\[\[|<%", r"\}\}|\]\]|%>"
_GUARD = re.compile(rf"\b(if|range|with)\b(?:(?!{_CLOSING}).)*?({_ASKS})")
_WRITES_A_TEXT = re.compile(rf"({_OPENING})[- ]*\.(Address|Value)[- ]*({_CLOSING})")


def exemption(record):
    """Why nothing in the job file settles its failure, or None."""
    if record["outcome"] == "waits":
        return "missing keys or variables"
    if record["outcome"] == "unplaced":
        return "no node fits"
    words, task = record["nomad_says"], _task(record)
    for pattern, reason in _BY_WORDS.items():
        if re.search(pattern, words):
            return reason
    if record.get("docker") and (reason := _of_real_docker(words, task)):
        return reason
    if "failed to parse config" in words:
        reasons = [_unknown_name(problem, task) for problem in words.split(" * ")[2:]]
        return reasons[0] if reasons and all(reasons) else None
    if re.search("fork/exec .*no such file", words) and re.search('work_dir = "/.+"', task):
        return CLIENT_FILES
    if "Service name must be valid" in words and _NAMED_AFTER_NODE.search(task):
        return NODE
    return LOOKUP if _follows_from_lookup(words, task) else None


def _of_real_docker(words, task):
    for reason, patterns in _BY_DOCKERS_WORDS.items():
        if re.search("|".join(patterns), words):
            return reason
    if found := re.search(r'exec: "(.*?)": ', words):
        # Only an entrypoint is surely run, and only the task's own files are known.
        is_own = re.match("/(local|alloc|secrets)|$", found[1]) and " entrypoint = " in task
        return None if is_own else IMAGE
    # A daemon without the right to raise limits cannot give these. No daemon can lift the limit
    # on open files, which is of type 7, altogether.
    if re.search(r"rlimit type \d+: operation not permitted", words):
        return None if re.search(r'(?i) nofile = "(.*:)?-1"', task) else DOCKERS_NODE
    if re.search(r"open /proc/sys/net/\S+ (no such|permission denied)", words):
        return DOCKERS_NODE if " sysctl " in task else None
    if "final child's PID" in words and " oom_score_adj = -" in task:
        return DOCKERS_NODE
    return None


def _blocks(text, header):
    """The generator indents evenly, and no line of a template is an indented brace."""
    pattern = rf"^( +){header} \{{\n.*?^\1\}}$"
    return [found[0] for found in re.finditer(pattern, text, re.MULTILINE | re.DOTALL)]


def _task(record):
    name = record["task"]
    header = (
        "sidecar_task"
        if name.startswith("connect-proxy-")
        else f"task {re.escape(json.dumps(name))}"
    )
    return "".join(_blocks(record["job"], header))


def _templates(task, only_env=False):
    """The lines of each."""
    for block in _blocks(task, "template"):
        found = re.search(r'data = (?:<<EOT\n(.*?)^EOT$|("[^\n]*")$)', block, re.M | re.DOTALL)
        if found and ("env = true" in block or not only_env):
            yield (json.loads(found[2]) if found[2] else found[1]).split("\n")


def _unknown_name(problem, task):
    config = "".join(_blocks(task, "config"))
    if found := re.match(r'Unsupported attribute: .* named "([^"]+)"', problem):
        paths = re.findall(r"\$\{ *([\w.-]+)", config)
        names = [path for path in paths if found[1] in path.split(".")[1:]]
        if names and all(name.startswith(_OF_THE_NODE) for name in names):
            return NODE
    elif found := re.match(r'(Unknown variable|Missing map element): [^"]*"([^"]+)"', problem):
        names = [found[2]]
    elif problem.startswith("Invalid index"):
        names = re.findall(r'\$\{env\["([^"]+)"\]', config)
    else:
        return None
    if names == ["NOMAD_MEMORY_MAX_LIMIT"] and "memory_max" in task:
        return "memory oversubscription"
    if not names or any(name.startswith(("NOMAD_", "node.")) for name in names):
        return None
    if 'driver = "raw_exec"' in task:
        return CLIENT_ENVIRONMENT
    lines = [line for template in _templates(task, only_env=True) for line in template]
    return LOOKUP if any(map(_GUARD.search, lines)) else None


def _follows_from_lookup(words, task):
    """Whether the cluster's answer chose the branch that failed, or gave the text that did."""
    if found := re.search(r"execute: template: :(\d+):(\d+):", words):
        row, column = int(found[1]) - 1, int(found[2])
        starts = [lines[row][:column] for lines in _templates(task) if row < len(lines)]
        return any(map(_inside_guard, starts))
    if found := re.search(r"parsing env template .* on line (\d+):", words):
        row = int(found[1]) - 1
        rows = [lines[row] for lines in _templates(task, only_env=True) if row < len(lines)]
        # Another answer can do better only if a branch has an "=", or writes what was looked up.
        return any(
            _GUARD.search(line) and (re.search("(?<!:)=", line) or _WRITES_A_TEXT.search(line))
            for line in rows
        )
    return False


def _inside_guard(start):
    """Whether this start of a line leaves open a block that a lookup controls."""
    for guard in _GUARD.finditer(start):
        rest = start[guard.start() :]
        opened = re.findall(r"(?<!else )\b(?:if|range|with)\b", rest)
        past_condition = re.search(_CLOSING, rest)
        if past_condition and len(opened) > len(re.findall(r"\bend\b", rest)):
            return True
    return False
